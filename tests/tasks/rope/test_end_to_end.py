import os
import subprocess
import sys

import pytest
from PIL import Image

from uraft_jax.cli.main import main
from uraft_jax.training.records import read_metrics


@pytest.fixture(scope="module")
def trained_workdir(require_renderer, tmp_path_factory):
    """Trains rope-smoke on collected trajectories that equal those it would simulate."""
    workdir, data_directory = tmp_path_factory.mktemp("rope"), tmp_path_factory.mktemp("trajectories")
    assert main(["rope", "collect", str(data_directory), "--trajectories", "6", "--length", "4"]) == 0
    overrides = ["--set", "data.kind=collected", "--set", f"data.path={data_directory}"]
    assert main(["train", "rope-smoke", "--workdir", str(workdir), *overrides]) == 0
    return workdir


def test_evaluate_prints_the_table_and_writes_the_animation(trained_workdir, tmp_path, capsys):
    weights, animation = str(trained_workdir / "weights.safetensors"), tmp_path / "episode.gif"
    assert main(["rope", "evaluate", weights, "--episodes", "2", "--animation", str(animation)]) == 0
    _, header, random_row, model_row, reduction_row, _ = capsys.readouterr().out.splitlines()
    assert header.split() == ["90°", "0°", "135°", "45°", "random"]
    assert [row.count("±") for row in (random_row, model_row, reduction_row)] == [5, 5, 5]
    assert model_row.endswith(weights)
    with Image.open(animation) as gif:
        assert gif.n_frames == 21


@pytest.mark.slow
def test_losses_on_four_devices_match_one_device(trained_workdir, tmp_path):
    code = "import jax; assert jax.device_count() == 4; from uraft_jax.cli.main import main; exit(main())"
    command = [sys.executable, "-c", code, "train", "rope-smoke", "--workdir", str(tmp_path)]
    subprocess.run(command, env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"}, check=True)
    expected, actual = (
        [row["loss"] for row in read_metrics(workdir / "metrics.jsonl")] for workdir in (trained_workdir, tmp_path)
    )
    assert len(expected) == 3
    assert actual == pytest.approx(expected, rel=1e-4)
