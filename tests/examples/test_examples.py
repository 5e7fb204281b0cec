"""The examples, run with the commands in their docstrings, and user-defined classes passed from Python."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from runpy import run_path

import jax
import numpy as np
import pytest

from uraft_jax.errors import UraftError
from uraft_jax.models.pretrained import load_network
from uraft_jax.ops.sampling import build_pixel_grid
from uraft_jax.tasks import load_config
from uraft_jax.training.loop import train
from uraft_jax.training.records import read_metrics

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
BLOCKED_MODULES = (
    "PIL av h5py imagecodecs matplotlib google_crc32c tensorflow_datasets tifffile xarray "
    "uraft_jax.io uraft_jax.analysis"
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def network_workdir(tmp_path_factory):
    """Trains examples/network.toml in a process that cannot import any file reader, TFDS or plotting library."""
    workdir = tmp_path_factory.mktemp("network")
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({BLOCKED_MODULES.split()}));"
        "from uraft_jax.cli.main import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "train", EXAMPLES_DIRECTORY / "network.toml", "--workdir", workdir]
    subprocess.run(command, check=True)
    return workdir


def test_custom_network_trains_and_is_required_to_load_its_weights(network_workdir):
    errors = [row["validation/aee"] for row in read_metrics(network_workdir / "metrics.jsonl")]
    assert errors[-1] < 0.9 * errors[0]
    with pytest.raises(UraftError, match="pass a network of your own as network="):
        load_network(network_workdir / "best.safetensors")
    custom_network = run_path(str(EXAMPLES_DIRECTORY / "network.py"))["Differential"]()
    network, params, _ = load_network(network_workdir / "best.safetensors", custom_network)
    prediction = jax.eval_shape(network.apply, {"params": params}, *np.ones((2, 1, 16, 24, 1)))
    assert prediction.flow.shape == (1, 16, 24, 2)


def test_vmapped_seeds_differ_and_the_first_matches_a_single_run(network_workdir):
    train_seeds = run_path(str(EXAMPLES_DIRECTORY / "seeds.py"))["train_seeds"]
    _, losses = train_seeds(load_config(EXAMPLES_DIRECTORY / "network.toml"), seed_count=3)
    assert losses[49, 0] == pytest.approx(read_metrics(network_workdir / "metrics.jsonl")[0]["loss"], rel=1e-3)
    assert len(set(losses[49])) == 3


def test_divergence_penalty_matches_analytic_value_and_enters_the_loss(tmp_path):
    compute_penalty = run_path(str(EXAMPLES_DIRECTORY / "divergence.py"))["compute_divergence_penalty"]
    position = build_pixel_grid(6, 8)[None]
    assert (compute_penalty(0.1 * position)[0], compute_penalty(position[..., ::-1])[0]) == pytest.approx(
        (0.2**2, 0)
    )
    small_config = load_config(EXAMPLES_DIRECTORY / "network.toml")
    config = replace(
        load_config(EXAMPLES_DIRECTORY / "divergence.toml"), model=small_config.model, data=small_config.data
    )
    last_row = train(config, tmp_path).history[-1]
    assert last_row["loss/divergence"] > 0
    assert last_row["loss"] == pytest.approx(
        last_row["loss/match"] + last_row["loss/smoothness"] + last_row["loss/divergence"]
    )
