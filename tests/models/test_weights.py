import hashlib

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from safetensors.numpy import load_file, save_file

from uraft_jax.errors import UraftError
from uraft_jax.models import weights
from uraft_jax.models.weights import fill_params, load_weights, save_weights

PARAMS = {"conv": {"kernel": np.arange(6, dtype=np.float32).reshape(2, 3).T}, "gain": np.float32(2)}
MODEL = {"kind": "toy", "widths": [1, 2]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "toy.safetensors"


def test_weights_are_loaded_with_their_config_and_hash(path):
    sha256_written = save_weights(path, PARAMS, MODEL, {"step": 3})
    loaded = load_weights(path)
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), loaded.params, PARAMS)
    assert (loaded.model_config, loaded.provenance) == (MODEL, {"step": 3})
    assert sha256_written == loaded.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_shipped_name_opens_and_an_unknown_one_lists_the_others(path, monkeypatch):
    monkeypatch.setattr(weights, "SHIPPED_DIRECTORY", path.parent)
    save_weights(path, PARAMS, MODEL)
    assert load_weights("toy").model_config == MODEL
    with pytest.raises(UraftError, match=r"tyo: no such .*\(shipped: toy\)"):
        load_weights("tyo")


@pytest.mark.parametrize("kept_bytes", [0, 20, -1])
def test_a_truncated_file_is_rejected(path, kept_bytes):
    save_weights(path, PARAMS, MODEL)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(UraftError, match=r"toy\.safetensors: truncated"):
        load_weights(path)


def test_another_programs_file_is_rejected(path):
    save_file({"x": np.zeros(1)}, path)
    with pytest.raises(UraftError, match="not a uraft weights file"):
        load_weights(path)


def test_a_newer_format_is_rejected(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(weights, "FORMAT_VERSION", weights.FORMAT_VERSION + 1)
        save_weights(path, PARAMS, MODEL)
    with pytest.raises(UraftError, match="upgrade uraft-jax"):
        load_weights(path)


@pytest.mark.parametrize(
    ("stored", "partial", "message"),
    [
        ({"gain": np.zeros(2)}, True, r"gain has shape \(2,\); expected \(\)"),
        (PARAMS | {"extra": np.zeros(1)}, False, "unknown to the model, such as extra"),
        ({"extra": np.zeros(1)}, True, "lacks 2 of the model's parameters"),
    ],
)
def test_weights_of_another_model_do_not_fill_this_one(stored, partial, message):
    with pytest.raises(UraftError, match=message):
        fill_params(PARAMS, stored, "file", partial)


def test_the_safetensors_library_reads_what_is_written_and_what_is_shipped(path):
    save_weights(path, PARAMS | {"count": np.arange(3)}, MODEL)
    for file in (path, *weights.SHIPPED_DIRECTORY.glob("*.safetensors")):
        loaded = flatten_dict(load_weights(file).params, sep="/")
        jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), loaded, load_file(file))
