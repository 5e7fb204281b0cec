"""Weights and runs that earlier releases wrote still open, and an error explains why a file does not."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from runpy import run_path

import jax
import numpy as np
import pytest
import xarray as xr

from uraft_jax.errors import UraftError
from uraft_jax.io.results import write_result
from uraft_jax.models import weights
from uraft_jax.models.pretrained import load_network
from uraft_jax.training import workdir
from uraft_jax.training.loop import train

FIXTURES = Path(__file__).with_name("fixtures")
create_toy_config = run_path(str(FIXTURES.parent / "training" / "toy.py"))["create_config"]


def create_config(steps):
    return create_toy_config("plateau", stored=True, steps=steps, steps_per_epoch=2, validation_samples=8)


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(FIXTURES / "run-v1", tmp_path / "run")


def read_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("version", range(1, weights.FORMAT_VERSION + 1))
def test_weights_of_every_version_keep_their_values_and_fit_their_network(version):
    path = FIXTURES / f"weights-v{version}.safetensors"
    network, params, _ = load_network(path)
    assert (network.motion_width, network.anchor) == (3, "frame_a")
    assert weights.load_weights(path).provenance == {"step": 7}
    shapes = jax.eval_shape(network.init, jax.random.key(0), *np.zeros((2, 1, 8, 8, 1), np.float32))["params"]
    expected = jax.tree.map(lambda leaf: np.arange(leaf.size).reshape(leaf.shape) / 1024, shapes)
    jax.tree.map(np.testing.assert_array_equal, params, expected)


@pytest.mark.parametrize("version", range(1, workdir.FORMAT_VERSION + 1))
def test_a_run_of_every_version_resumes_to_where_an_uninterrupted_one_ends(tmp_path, version):
    run = shutil.copytree(FIXTURES / f"run-v{version}", tmp_path / "run")
    logged = (run / "metrics.jsonl").read_bytes()
    (run / "checkpoints" / "3" / "default").mkdir(parents=True)  # as a kill during its removal leaves it
    resumed, uninterrupted = (train(create_config(8), run), train(create_config(8), tmp_path / "uninterrupted"))
    assert (run / "metrics.jsonl").read_bytes().startswith(logged)  # with their speeds, so not computed again
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-6), resumed.state, uninterrupted.state)
    assert {path.name for path in (run / "checkpoints").iterdir()} == {"2", "8"}


def test_a_setting_newer_than_the_run_cannot_leave_its_default(run):
    stored = json.loads((run / "config.json").read_text())
    del stored["optimizer"]["method"]
    (run / "config.json").write_text(json.dumps(stored))
    with pytest.raises(UraftError, match=r"cannot resume, because optimizer\.method was 'adam' and is now 'muon'"):
        train(replace(create_config(8), optimizer=replace(create_config(8).optimizer, method="muon")), run)
    assert train(create_config(8), run).history[-1]["step"] == 8


def test_a_finished_run_writes_its_weights_again_if_they_are_gone(run, capsys):
    before = weights.load_weights(run / "weights.safetensors")
    (run / "weights.safetensors").unlink()
    again = weights.load_weights(train(create_config(4), run).weights)
    jax.tree.map(np.testing.assert_array_equal, again.params, before.params)
    assert "already reached step 4" in capsys.readouterr().err


def test_without_its_latest_checkpoint_a_run_says_that_it_resumes_from_the_best(run, capsys):
    shutil.rmtree(run / "checkpoints" / "4")
    assert [row["step"] for row in train(create_config(4), run).history] == [1, 2, 3, 4]
    assert capsys.readouterr().err.startswith("Resuming from the checkpoint of step 2.\nstep 3/4")


def raise_format_version(run):
    stored = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(stored | {"format_version": workdir.FORMAT_VERSION + 1}))
    (run / "checkpoints").rename(run / "new-layout")


def truncate_files(*paths):
    for path in paths:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def remove_paths(*paths):
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (raise_format_version, r"run format \d+ is newer than \d+; upgrade"),
        (lambda run: truncate_files(run / "config.json"), r"config\.json: truncated"),
        (lambda run: truncate_files(*run.glob("checkpoints/4/default/d/*")), "checkpoint 4 is truncated"),
        (lambda run: (run / "config.json").write_text('{"layers": 12}'), "not the config of a uraft run"),
        (lambda run: remove_paths(run / "config.json"), r"contains checkpoints but no config\.json"),
        (
            lambda run: remove_paths(*run.glob("checkpoints/*")),
            r"contains weights\.safetensors but no checkpoints",
        ),
        (
            lambda run: remove_paths(*(path for path in run.iterdir() if path.stem != "metrics")),
            r"contains metrics\.jsonl",
        ),
        (lambda run: (run / "metrics.jsonl").write_bytes(b"\x89HDF\r\n"), "line 1: not a row of metrics"),
    ],
)
def test_a_directory_that_cannot_be_resumed_is_rejected_with_the_cause_and_unchanged(run, change, message):
    change(run)
    before = read_contents(run)
    with pytest.raises(UraftError, match=message):
        train(create_config(8), run)
    assert read_contents(run) == before


def test_a_file_given_as_weights_by_mistake_is_identified(tmp_path):
    write_result(xr.Dataset({"u": ("x", [1.0])}), tmp_path / "field.nc")
    for path, message in {
        tmp_path / "field.nc": "not a weights file .* such as a result",
        FIXTURES.parent / "io" / "checkpoints" / "archive.pt": "not a weights file .* `uraft import-weights`",
        FIXTURES / "run-v1" / "config.json": "not a weights file .* a file of another kind",
        FIXTURES / "run-v1": r"a directory, not a weights file; .* weights\.safetensors",
    }.items():
        with pytest.raises(UraftError, match=message):
            weights.load_weights(path)
