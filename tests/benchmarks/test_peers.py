"""A comparison is valid only if each peer's signs, grid and vector position are interpreted correctly."""

import ast
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

BENCHMARK_DIRECTORY = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.parametrize("file_name", ["fast_openpiv.py", "openpiv_series.py", "peers.py"])
def test_scripts_that_run_in_the_openpiv_environment_parse_as_python_3_13(file_name):
    source = (BENCHMARK_DIRECTORY / file_name).read_text(encoding="utf-8")
    assert ast.dump(ast.parse(source, feature_version=(3, 13))) == ast.dump(ast.parse(source))


@pytest.mark.peers
@pytest.mark.parametrize(("package", "function_name"), [("openpiv", "run_openpiv"), ("cv2", "run_opencv_dis")])
def test_peer_measures_a_shear_without_bias_at_the_midpoint(import_script, package, function_name):
    pytest.importorskip(package, reason="requires the `peers` dependency group")
    y, x = np.mgrid[:192, :224].astype(float)
    # At frame A's anchor u would be 0.15 px off; on a grid half a pixel off, 0.025 px.
    u, v = 0.05 * (y - 96), 6.0
    particles = gaussian_filter((np.random.default_rng(0).random(y.shape) < 0.08).astype(float), 1.0)
    frames = [map_coordinates(particles, [y - t * v, x - t * u], order=5, mode="wrap") for t in (-0.5, 0.5)]
    frames = [(600 * frame).clip(0, 255).round().astype(np.uint8) for frame in frames]

    vectors = getattr(import_script("peers"), function_name)(*frames)
    interior = np.ix_(abs(vectors.y - 96) < 70, abs(vectors.x - 112) < 80)
    assert abs(np.mean((vectors.u - 0.05 * (vectors.y[:, None] - 96))[interior])) < 0.0125
    assert abs(np.mean(vectors.v[interior]) - v) < 0.02
