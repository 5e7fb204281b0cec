import numpy as np
import pytest
from scipy.ndimage import map_coordinates


def test_a_scene_has_the_expected_mean_intensity_and_moves_by_its_ground_truth(import_script):
    scenes = import_script("scenes")
    frame_a, frame_b, truth = scenes.render_scene(scenes.Scene(0.02, 4, 0, 20), (150, 200), seed=0)
    mean_peak = 0.8 * np.exp(-np.square(np.linspace(0, 1.2, 1000))).mean()
    assert frame_a.mean() / 255 == pytest.approx(0.02 * mean_peak * np.pi * 4**2 / 8, rel=0.15)
    assert 19 < np.linalg.norm(truth, axis=-1).max() <= 20

    def compute_residual(anchor_fraction):
        """Compute the mean difference of the warped frames, with the vectors anchored at this fraction of dt."""
        grid, displacement = np.mgrid[:150, :200], np.moveaxis(truth, -1, 0)[::-1]
        a, b = (
            map_coordinates(f / 1, grid + t * displacement)
            for f, t in ((frame_a, -anchor_fraction), (frame_b, 1 - anchor_fraction))
        )
        return np.abs(a - b)[24:-24, 24:-24].mean()

    assert compute_residual(0.5) < 0.5 * min(compute_residual(0), compute_residual(1))
