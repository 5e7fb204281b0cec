"""The examples of the README and of the pages on analysis. The `echo` estimator replaces the network."""

from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
import xarray as xr
from PIL import Image

from uraft_jax.cli.main import main
from uraft_jax.io.results import read_result

FRAMES = np.random.default_rng(0).integers(1, 200, (16, 64, 96), np.uint8)
ROW, COLUMN = np.mgrid[:64, :96]


@pytest.fixture(autouse=True)
def recordings(echo):
    """Write the input files that the pages refer to."""
    for directory in ("frames", "stereo"):
        Path(directory).mkdir()
    for index, frame in enumerate(FRAMES):
        tifffile.imwrite(f"frames/{index // 2 + 1:03}{'ab'[index % 2]}.tif", frame)
        tifffile.imwrite(f"stereo/cam{index % 2 + 1}_{index // 2}.tif", frame)
    tifffile.imwrite("A.tif", FRAMES[0])
    tifffile.imwrite("B.tif", FRAMES[1])
    Image.fromarray(COLUMN < 4).save("mask.png")


@pytest.fixture
def results():
    for inputs in ("A.tif B.tif -o field.nc", "frames -o run.nc --frames :6"):
        assert main(f"analyze {inputs}".split()) == 0


def test_readme_examples(run_page):
    # The demo and training have tests of their own.
    variables = run_page(
        "README.md", parse_only=["uraft demo", "uraft train", "uraft finetune", "uraft benchmark"]
    )
    np.testing.assert_array_equal(variables["field"].u, FRAMES[0])


def test_analysis_page(run_page):
    tifffile.imwrite("plate.tif", np.uint8(200) * (np.hypot(ROW % 12 - 6, COLUMN % 12 - 6) < 3))
    variables = run_page("docs/analysis.md")
    np.testing.assert_array_equal(variables["valid_u"].isnull(), COLUMN < 4)
    assert read_result("dewarped.nc").pixel_size_m == pytest.approx(5e-3 / 12, rel=1e-3)
    assert Path("mean.png").exists()


def test_recordings_page(run_page, monkeypatch):
    with av.open("jet.avi", "w") as video:
        stream = video.add_stream("rawvideo", 25, width=96, height=64, pix_fmt="gray")
        for frame in FRAMES:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "2")
    variables = run_page("docs/recordings.md", parse_only=["--ensemble"])  # it compiles, and has a test of its own
    assert variables["outcome"].failures == {} and variables["u"].units == "m/s"
    assert [read_result(f"{name}.nc").sizes["time"] for name in ("run", "cam1", "jet")] == [8, 4, 5]


def test_finetuning_page(run_page):
    # Fine-tuning has its own tests.
    run_page("docs/finetuning.md", {"--model tuned.safetensors": ""}, parse_only=["uraft finetune"])
    assert read_result("run.nc").sizes["time"] == 8


def test_statistics_page(run_page):
    np.save("long.npy", FRAMES[:12])
    command = "analyze long.npy -o run.nc --pairing time-resolved --pixel-size 1mm --dt 1ms"
    assert main(command.split()) == 0
    assert run_page("docs/statistics.md")["stats"].sizes["mode"] == 10
    assert Path("mean-tke.png").exists() and Path("profile.csv").exists()


def test_plots_page(run_page, results):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    Path("runs/compact").mkdir(parents=True)
    Path("runs/compact/metrics.jsonl").write_text('{"step": 1, "loss": 2.0}\n')
    run_page("docs/plots.md")
    assert plt.gca().images
    plt.close()
    assert all(Path(name).exists() for name in ("field.png", "pair.pdf", "run.mp4", "runs/compact/curves.png"))


def test_exports_page(run_page, results):
    run_page("docs/exports.md")
    assert all(Path(name).exists() for name in ("field.csv", "run.pvd", "run_0002.vti", "run.mat"))


def test_formats_page(run_page, results):
    variables = run_page("docs/formats.md")
    xr.testing.assert_equal(variables["again"], variables["stored"])
