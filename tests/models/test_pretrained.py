import numpy as np
import pytest

from uraft_jax.config.tables import Registry
from uraft_jax.errors import UraftError
from uraft_jax.models.pretrained import load_network
from uraft_jax.models.registry import NETWORKS
from uraft_jax.models.weights import save_weights


@pytest.mark.parametrize(
    ("kind", "anchor"), [("compact", "midpoint"), ("raft32", "frame_a"), ("raft32", "midpoint")]
)
def test_a_network_is_loaded_with_its_anchor(tmp_path, kind, anchor):
    network = NETWORKS[kind](anchor=anchor)
    sha256 = save_weights(tmp_path / "w", {"x": np.zeros(1)}, Registry(NETWORKS).describe(network))
    assert load_network(tmp_path / "w")[::2] == (network, sha256)


def test_weights_of_another_kind_of_model_are_rejected(tmp_path):
    save_weights(tmp_path / "rope.safetensors", {"x": np.zeros(1)}, {"kind": "rope"})
    with pytest.raises(UraftError, match=r"rope\.safetensors: not the weights of a known PIV network"):
        load_network(tmp_path / "rope.safetensors")


def test_a_weights_file_that_names_a_python_file_does_not_run_it(tmp_path):
    (tmp_path / "mine.py").write_text("raise AssertionError('this file was run')")
    save_weights(tmp_path / "w", {"x": np.zeros(1)}, {"kind": f"{tmp_path}/mine.py:Mine"})
    with pytest.raises(UraftError, match="pass a network of your own"):
        load_network(tmp_path / "w")
    with pytest.raises(UraftError, match="Mine; network has kind compact"):
        load_network(tmp_path / "w", NETWORKS["compact"]())
