"""Damage and Ctrl-C raise one exception, and leave no reads or writes pending."""

import gc
import signal
from contextlib import closing

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from jax.sharding import make_single_device_sharding

from uraft_jax.errors import UraftError
from uraft_jax.training.checkpoints import CheckpointStore

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


def create_layers(width):
    """Create 20 arrays. Large ones are stored outside the checkpoint's index, as a real network's are."""
    return {f"layer{i}": jax.device_put(np.random.default_rng(i).random(width, np.float32)) for i in range(20)}


def get_restore_error(directory, abstract_state):
    with closing(CheckpointStore(directory)) as checkpoints:
        try:
            return checkpoints.restore(abstract_state, make_single_device_sharding(jax.devices()[0]))
        except UraftError as error:
            message = str(error)
    gc.collect()  # abandoned reads raise when they are collected
    return message


@pytest.fixture
def checkpoint_directory(tmp_path):
    with closing(CheckpointStore(tmp_path)) as checkpoints:
        checkpoints.save(4, create_layers(2000), best_step=0)
    return tmp_path


@pytest.mark.parametrize("pattern", ["d/*", "ocdbt.process_0/d/*", "manifest.ocdbt", "_METADATA"])
def test_a_truncated_file_is_reported(checkpoint_directory, pattern):
    for path in checkpoint_directory.glob(f"4/default/{pattern}"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "checkpoint 4 is truncated" in get_restore_error(checkpoint_directory, create_layers(2000))


def test_a_shape_mismatch_names_the_array(checkpoint_directory):
    assert "layer0 has shape (2000,), but the model needs (3,)" in get_restore_error(
        checkpoint_directory, create_layers(3)
    )


def test_arrays_and_random_keys_are_restored_unchanged(tmp_path):
    state = {"weights": jax.device_put(np.float32([1, 2, 3])), "key": jax.random.key(7)}
    with closing(CheckpointStore(tmp_path)) as checkpoints:
        checkpoints.save(4, state, best_step=0)
    with closing(CheckpointStore(tmp_path)) as checkpoints:
        restored = checkpoints.restore(state, make_single_device_sharding(jax.devices()[0]))
    assert restored["weights"].tolist() == [1, 2, 3]
    assert restored["key"] == jax.random.key(7)


@pytest.mark.parametrize(("interrupt_count", "expected_names"), [(1, ["4"]), (2, [])])
def test_ctrl_c_lets_a_save_finish_unless_it_is_pressed_again(
    tmp_path, monkeypatch, request, interrupt_count, expected_names
):
    previous_handler, save = signal.signal(signal.SIGINT, signal.default_int_handler), ocp.CheckpointManager.save
    request.addfinalizer(
        lambda: signal.signal(signal.SIGINT, previous_handler)
    )  # a background job ignores the signal

    def save_with_interrupts(*arguments, **keywords):
        for _ in range(interrupt_count):
            signal.raise_signal(signal.SIGINT)
        return save(*arguments, **keywords)

    monkeypatch.setattr(ocp.CheckpointManager, "save", save_with_interrupts)
    with pytest.raises(KeyboardInterrupt), closing(CheckpointStore(tmp_path)) as checkpoints:
        checkpoints.save(4, create_layers(3), best_step=0)
    assert [path.name for path in tmp_path.iterdir()] == expected_names
