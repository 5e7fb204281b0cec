from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy import ndimage

import uraft_jax
from uraft_jax.cli.main import main
from uraft_jax.config.tables import Registry
from uraft_jax.models.compact.network import Compact
from uraft_jax.models.registry import NETWORKS
from uraft_jax.models.weights import load_weights, save_weights

FRAME_SHAPE, DISPLACEMENT = (100, 60), (0.6, -0.3)
SMALL_OVERRIDES = ["data.size=32", "train.validation_samples=8", "train.steps=60", "optimizer.learning_rate=0.01"]
SMALL_OVERRIDES += ["data.flow={max_displacement=1, gradient=[0.005, 0.02]}"]  # the small network has no search


def generate_pair_with_row_noise(seed):
    rng = np.random.default_rng(seed)
    image = ndimage.gaussian_filter(1.0 * (rng.random(FRAME_SHAPE) < 0.08), 1) * 4
    frames = [ndimage.shift(image, np.multiply(DISPLACEMENT[::-1], time), mode="mirror") for time in (-0.5, 0.5)]
    return np.float32(frames + rng.normal(0, 0.02, (2, *FRAME_SHAPE)) + rng.normal(0, 0.3, (2, FRAME_SHAPE[0], 1)))


def write_recording(directory, pair_count):
    directory.mkdir()
    for index in range(pair_count):
        for letter, frame in zip("ab", generate_pair_with_row_noise(index), strict=True):
            np.save(directory / f"{index}{letter}.npy", frame)
    return directory


@pytest.fixture(scope="module")
def untrained_weights(tmp_path_factory):
    """A network with small random weights, whose solver fits the noise."""
    network = Compact(width=8, search=0, track_iterations=(0, 0), fit_iterations=1, uncertainty=False)
    shapes = jax.eval_shape(network.init, jax.random.key(0), *np.zeros((2, 1, 32, 32, 1), np.float32))
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda leaf: np.float32(rng.normal(0, 0.03, leaf.shape)), shapes["params"])
    path = tmp_path_factory.mktemp("weights") / "untrained.safetensors"
    save_weights(path, params, Registry(NETWORKS).describe(network))
    return path


def compute_endpoint_error(model):
    field = uraft_jax.estimate(*generate_pair_with_row_noise(99), model)
    return np.nanmean(np.hypot(field.u - DISPLACEMENT[0], field.v - DISPLACEMENT[1]))


@pytest.mark.slow
def test_finetuning_lowers_the_error_on_an_unseen_pair(tmp_path, untrained_weights):
    tuned_weights = tmp_path / "tuned.safetensors"
    options = [f"--set={override}" for override in SMALL_OVERRIDES]
    recording = write_recording(tmp_path / "frames", 4)
    command = ["finetune", str(recording), "-o", str(tuned_weights), "--model", str(untrained_weights)]
    assert main([*command, *options]) == 0
    assert compute_endpoint_error(tuned_weights) < 0.75 * compute_endpoint_error(untrained_weights)


@pytest.mark.slow
def test_original_weights_are_kept_if_the_error_rises_on_a_single_pair(tmp_path, untrained_weights, monkeypatch):
    """Training is replaced by a stub that returns worse weights. Validation uses a strip of the only pair."""
    original, worse_path = load_weights(untrained_weights), tmp_path / "worse.safetensors"

    def train_stub(config, *_):
        initial = load_weights(config.train.init_from)
        save_weights(worse_path, jax.tree.map(np.ones_like, initial.params), initial.model_config)
        return SimpleNamespace(weights=worse_path)

    monkeypatch.setattr("uraft_jax.tasks.finetune.train", train_stub)
    output = tmp_path / "tuned.safetensors"
    result = uraft_jax.finetune(
        write_recording(tmp_path / "frames", 1), output, untrained_weights, overrides=SMALL_OVERRIDES
    )
    assert result.after > result.before
    jax.tree.map(np.testing.assert_array_equal, load_weights(output).params, original.params)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent -o new.safetensors", "absent"),
        ("frames -o existing.safetensors", "already exists"),
        (
            "frames -o new.safetensors --set model.width=8",
            "overrides must not set model.*, which the weights file defines; got {'width': 8}",
        ),
        ("frames -o new.safetensors --model cross-correlation", "no such weights"),
    ],
)
def test_invalid_arguments_are_rejected_before_training(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_recording(tmp_path / "frames", 2)
    (tmp_path / "existing.safetensors").touch()
    assert main(["finetune", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new.safetensors").exists()
