import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from uraft_jax.cli.main import main
from uraft_jax.models.weights import load_weights
from uraft_jax.training.records import read_metrics

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained_workdir(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("superres")
    assert main(["train", "superres-smoke", "--workdir", str(workdir)]) == 0
    return workdir


def read_losses(workdir):
    names = ("loss/pixel", "loss/adversarial", "discriminator/loss/real", "discriminator/loss/fake")
    return np.array([[row[name] for name in names] for row in read_metrics(workdir / "metrics.jsonl")])


def test_smoke_config_trains_both_networks_and_saves_batch_statistics(trained_workdir):
    assert read_losses(trained_workdir).shape == (3, 4)
    assert (read_losses(trained_workdir) > 0).all()
    batch_stats = load_weights(trained_workdir / "weights.safetensors").params["batch_stats"]
    assert batch_stats["Conv_0"]["BatchNorm_0"]["mean"].all()


def test_upscale_writes_the_output_and_overwrites_only_on_request(trained_workdir, tmp_path, capsys):
    Image.new("L", (16, 16), 90).save(tmp_path / "small.jpg")
    command = ["superres", "upscale", str(trained_workdir / "weights.safetensors"), str(tmp_path / "small.jpg")]
    assert main([*command, "-o", str(tmp_path / "large.png")]) == 0
    with Image.open(tmp_path / "large.png") as output:
        assert output.size == (64, 64)
    assert main([*command, "-o", str(tmp_path / "large.png")]) == 1
    assert "already exists" in capsys.readouterr().err
    output_path = str(tmp_path / "large.png")
    assert main([*command[:3], output_path, "-o", output_path, "--overwrite"]) == 1
    assert "is the input itself" in capsys.readouterr().err


def test_evaluate_scores_the_test_split(trained_workdir, tmp_path, capsys):
    weights, figure = str(trained_workdir / "weights.safetensors"), tmp_path / "figure.png"
    assert main(["superres", "evaluate", weights, "--degradation", "bicubic", "--figure", str(figure)]) == 0
    header, bicubic_row, model_row, _ = capsys.readouterr().out.splitlines()
    assert header.endswith("mean of 1 images")
    assert model_row.endswith(weights)
    assert float(bicubic_row.split()[0]) > float(model_row.split()[0]) > 0  # six steps are too few to beat bicubic
    assert figure.exists()


def test_losses_on_four_devices_match_one_device(trained_workdir, tmp_path):
    code = "import jax; assert jax.device_count() == 4; from uraft_jax.cli.main import main; exit(main())"
    command = [sys.executable, "-c", code, "train", "superres-smoke", "--workdir", str(tmp_path)]
    subprocess.run(command, env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"}, check=True)
    np.testing.assert_allclose(read_losses(tmp_path), read_losses(trained_workdir), rtol=1e-3)
