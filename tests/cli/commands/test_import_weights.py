"""The layout is checked here without PyTorch; benchmarks/parity.py compares the two networks themselves."""

import re

import numpy as np
import pytest

from uraft_jax.cli.main import main
from uraft_jax.models.pretrained import load_network
from uraft_jax.models.raft.network import Raft32


@pytest.fixture
def state_dict():
    """Return random tensors with the names and shapes of a RAFT32-PIV state dict."""
    shapes = {}
    for net in ("fnet", "cnet"):
        shapes |= {f"{net}.conv1": (64, 1, 7, 7), f"{net}.conv2": (256, 128, 1, 1)}
        for layer, input_width, width in ((1, 64, 64), (2, 64, 96), (3, 96, 128)):
            for block, input_channels in (
                (f"{net}.layer{layer}.0", input_width),
                (f"{net}.layer{layer}.1", width),
            ):
                shapes |= {f"{block}.conv1": (width, input_channels, 3, 3), f"{block}.conv2": (width, width, 3, 3)}
                shapes[f"{block}.downsample.0"] = (width, input_channels, 1, 1)
    update = {
        "encoder.convc1": (256, 324, 1, 1),
        "encoder.convc2": (192, 256, 3, 3),
        "encoder.convf1": (128, 2, 7, 7),
        "encoder.convf2": (64, 128, 3, 3),
        "encoder.conv": (126, 256, 3, 3),
        "flow_head.conv1": (256, 128, 3, 3),
        "flow_head.conv2": (2, 256, 3, 3),
        "mask.0": (256, 128, 3, 3),
    }
    for gate in "zrq":
        update |= {f"gru.conv{gate}1": (128, 384, 1, 5), f"gru.conv{gate}2": (128, 384, 5, 1)}
    shapes |= {f"update_block.{name}": shape for name, shape in update.items()}
    rng = np.random.default_rng(0)
    return {
        f"{name}.{part}": rng.random(size, np.float32)
        for name, shape in shapes.items()
        for part, size in (("weight", shape), ("bias", shape[0]))
    }


@pytest.fixture
def run_import(state_dict, tmp_path, monkeypatch):
    def read_tensors(path):
        return {f"model_state_dict.module.{name}": values for name, values in state_dict.items()}

    monkeypatch.setattr("uraft_jax.tasks.import_weights.read_tensors", read_tensors)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.ckpt").touch()
    return lambda *options: main(["import-weights", "a.ckpt", "-o", "w.safetensors", *options])


def test_a_checkpoint_is_converted_and_the_output_is_replaced_only_with_overwrite(state_dict, run_import, capsys):
    assert run_import() == 0
    network, params, _ = load_network("w.safetensors")
    assert network == Raft32(anchor="midpoint")
    # The reset gate's output 5, from motion channel 7, which follows 128 hidden and 128 context channels.
    imported = params["gru"]["along_y"]["from_motion"]["kernel"][:, 0, 7, 128 + 5]
    np.testing.assert_array_equal(imported, state_dict["update_block.gru.convr2.weight"][5, 256 + 7, :, 0])
    assert run_import() == 1
    assert "--overwrite" in capsys.readouterr().err
    assert run_import("--overwrite", "--anchor", "frame_a") == 0
    assert load_network("w.safetensors")[0].anchor == "frame_a"


def test_ctrl_c_while_writing_leaves_no_file(run_import, tmp_path, monkeypatch):
    def write_and_interrupt(path, content):
        path.touch()
        raise KeyboardInterrupt

    monkeypatch.setattr("pathlib.Path.write_bytes", write_and_interrupt)
    assert run_import() == 130
    assert [path.name for path in tmp_path.iterdir()] == ["a.ckpt"]


@pytest.mark.parametrize(
    ("name", "values", "pattern"),
    [
        ("fnet.conv1.weight", None, r"RAFT32-PIV.*\b0\b"),
        ("cnet.conv2.bias", None, "1-D.*cnet.conv2.bias|cnet.conv2.bias.*1-D"),
        ("cnet.conv2.bias", np.full(256, np.nan), "finite"),
        ("fnet.conv1.weight", np.zeros((64, 3, 7, 7)), r"\(7, 7, 3, 64\)"),
        ("update_block.gru.convz1.weight", np.zeros((96, 242, 1, 5)), "gate.*shape"),
    ],
)
def test_an_incompatible_checkpoint_is_rejected_with_the_cause(
    state_dict, run_import, capsys, tmp_path, name, values, pattern
):
    del state_dict[name]
    state_dict |= {} if values is None else {name: values}
    assert run_import() == 1
    assert re.search(pattern, capsys.readouterr().err)
    assert not (tmp_path / "w.safetensors").exists()
