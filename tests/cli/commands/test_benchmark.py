import json
import re
import subprocess
import sys

import numpy as np
import pytest

from uraft_jax.cli.main import main

PLUGIN_SOURCE = """
from dataclasses import dataclass
import jax
import jax.numpy as jnp
from flax import linen as nn
from uraft_jax.contracts import Batch, Iterate, Prediction

class Linear(nn.Module):
    @nn.compact
    def __call__(self, frame_a, frame_b):
        return Prediction((Iterate(nn.Dense(2)(jnp.concatenate([frame_a, frame_b], -1))),), "midpoint")

@dataclass(frozen=True)
class Ramp:
    size: int = 8

    def sample(self, key, step):
        frame = jnp.ones((self.size, 1, 1)) * jnp.linspace(0, 1, self.size)[:, None]
        return Batch(frame, frame, jnp.ones_like(frame), jnp.ones((self.size, self.size, 2)))
"""
CONFIG = 'model.kind = "plugins.py:Linear"\nobjective.kind = "supervised"\ndata.kind = "plugins.py:Ramp"\n'
IO_AND_PLOTTING_MODULES = {"PIL", "av", "h5py", "matplotlib", "pims", "tensorflow_datasets", "tifffile", "xarray"}


@pytest.fixture(autouse=True)
def toy_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plugins.py").write_text(PLUGIN_SOURCE)
    (tmp_path / "toy.toml").write_text(CONFIG)


def run_in_subprocess(arguments):
    """Run the command, and return its standard output and the names of the modules that it imported."""
    script = "import sys; from uraft_jax.cli.main import main; assert not main(); print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", script, *arguments.split()], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    *output, modules = process.stdout.splitlines()
    return "\n".join(output), set(modules.split())


def test_measurements_use_the_requested_size_batch_and_precision(tmp_path):
    options = "--size 12 --batch 3 --precision bfloat16 --rounds 4 --only training forward generation"
    output, modules = run_in_subprocess(f"benchmark toy.toml {options} --json out.json")
    record = json.loads((tmp_path / "out.json").read_text())
    generation, forward, training = record["rows"]
    assert [row["precision"] for row in record["rows"]] == ["float32", "bfloat16", "bfloat16"]
    for row in record["rows"]:
        assert (row["pairs"], row["shape"], len(row["seconds"])) == (3, [12, 12], 4)
        assert row["pairs_per_second"] == pytest.approx(3 / np.median(row["seconds"]))
        assert f"| {row['work']} | 1 | 3 of 12 x 12 |" in output
    assert (generation["flops"], forward["flops"]) == (0, 2 * (3 * 12 * 12) * 2 * 2)  # a 2 x 2 matrix per pixel
    assert training["flops"] >= 2 * forward["flops"]
    assert not record["simulated"]
    assert not modules & IO_AND_PLOTTING_MODULES


@pytest.mark.slow
@pytest.mark.parametrize("parallelism", ["jit", "pmap"])
def test_scaling_reports_weak_and_strong_batch_sizes_and_marks_simulated_devices(tmp_path, parallelism):
    options = f"--scaling --simulate 3 --batch 2 --rounds 2 --set train.parallelism={parallelism}"
    output, _ = run_in_subprocess(f"benchmark toy.toml {options} --json out.json --plot out.png")
    record = json.loads((tmp_path / "out.json").read_text())
    runs = [(row["scaling"], row["devices"], row["pairs"]) for row in record["rows"]]
    assert runs == [("weak", 1, 2), ("weak", 2, 4), ("weak", 3, 6), ("strong", 1, 2), ("strong", 2, 2)]
    assert record["simulated"] and "(simulated)" in output
    assert (tmp_path / "out.png").stat().st_size > 0


@pytest.mark.slow
def test_analysis_reports_a_shipped_models_aee_and_imports_no_file_reader(tmp_path):
    _, modules = run_in_subprocess("benchmark compact --only analysis --frame 96x128 --rounds 1 --json out.json")
    (row,) = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert row["shape"] == [96, 128] and 0 < row["aee"] < 0.1 and row["flops"] > 0
    assert not modules & IO_AND_PLOTTING_MODULES


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ("--rounds 0", "rounds .*1.*0"),
        ("--batch 0", "train.batch_size .*1.*0"),
        ("--frame 8x500", "at least 16 px"),
        ("--model absent", "absent.*weights file"),
        ("--simulate 0", "--simulate must be at least 1"),
        ("--plot out.png", "--plot requires --scaling"),
        ("--json plugins.py", r"plugins.py.*\.json"),
        ("--json nowhere/out.json", "nowhere.* not exist"),
    ],
)
def test_an_invalid_option_is_reported_before_anything_is_timed(capsys, options, pattern):
    assert main(["benchmark", "toy.toml", *options.split()]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert re.search(pattern, message)
