import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from uraft_jax.benchmark.example import compute_aee, generate_example_pair


def test_warping_by_the_ground_truth_aligns_the_example_frames():
    frame_a, frame_b, truth = generate_example_pair(70, 93)
    grid, half_displacement = np.mgrid[:70, :93], np.moveaxis(truth, -1, 0)[::-1] / 2
    a, b = (
        map_coordinates(frame_a / 1, grid - half_displacement),
        map_coordinates(frame_b / 1, grid + half_displacement),
    )
    assert np.corrcoef(a[4:-4, 4:-4].ravel(), b[4:-4, 4:-4].ravel())[0, 1] > 0.98


def test_a_nan_vector_counts_as_zero_displacement():
    truth = np.full((1, 2, 2), (3.0, 4.0))
    assert compute_aee([[3, np.nan]], [[4, np.nan]], truth) == pytest.approx(2.5)
