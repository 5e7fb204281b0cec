import re

import jax
import numpy as np
import pytest

from uraft_jax.cli.main import main
from uraft_jax.models.pretrained import load_network
from uraft_jax.training.records import read_metrics


def test_smoke_config_trains_resumes_and_writes_loadable_weights(tmp_path):
    command = ["train", "smoke", "--workdir", str(tmp_path)]
    assert main([*command, "--set", "train.steps=1"]) == 0
    assert main([*command, "--set", "train.steps=6"]) == 0
    rows = read_metrics(tmp_path / "metrics.jsonl")
    assert [row["step"] for row in rows] == [1, 5, 6]
    assert np.isfinite([[row["loss"], row["aee"]] for row in rows]).all()

    network, params, _ = load_network(tmp_path / "weights.safetensors")
    frames = np.random.default_rng(0).random((2, 1, 32, 32, 1), np.float32)
    flow = jax.jit(network.apply)({"params": params}, *frames).flow
    assert flow.shape == (1, 32, 32, 2)
    assert np.isfinite(flow).all()


def test_a_misspelt_key_is_rejected_before_the_run_directory_is_created(tmp_path, capsys):
    assert main(["train", "smoke", "--workdir", str(tmp_path / "run"), "--set", "train.batchsize=2"]) == 1
    assert re.search("train.batchsize.*train.batch_size", capsys.readouterr().err)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ([], "--workdir is required"),
        (["--workdir", "run", "--devices", "4"], "require --dry-run"),
        (["--workdir", "run", "--processes", "2"], "--process-id must be given together"),
        (["--workdir", "run", "--set", "task=pvi"], "task .*piv, superres, rope"),
        (["--dry-run", "--devices", "256"], r"batch_size\b.*\b4\b.*\b256\b"),
    ],
)
def test_invalid_options_are_rejected_and_write_nothing(tmp_path, monkeypatch, capsys, options, pattern):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "smoke", *options]) == 1
    assert re.search(pattern, capsys.readouterr().err)
    assert not list(tmp_path.iterdir())
