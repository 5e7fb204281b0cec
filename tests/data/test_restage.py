import jax
import numpy as np
import pytest

from uraft_jax.contracts import Batch
from uraft_jax.data.restage import align_frames, restage_pairs

SIDE, MARGIN = 64, 8
GRID = np.float32(np.stack(np.mgrid[:SIDE, :SIDE][::-1], -1))
CENTRES = np.random.default_rng(0).uniform(-5, SIDE + 5, (120, 2))
CROP = np.s_[0, MARGIN:-MARGIN, MARGIN:-MARGIN, 0]


def compute_shear(position):
    return np.float32([2.5, -1] + (position[..., 1:] - SIDE / 2) * [0.08, 0])


def render_frame(time):
    """Render rigid particles at `time`, where 0 is midway between the frames."""
    squared_distances = np.square(GRID[:, :, None] - CENTRES - time * compute_shear(CENTRES)).sum(-1)
    return np.float32(np.exp(-squared_distances / 3).sum(-1))[None, ..., None]


@jax.jit
def restage_frames(a, b, flow):
    return restage_pairs(Batch(a, b, np.ones(a.shape, np.float32), margin=MARGIN), flow)


def test_ground_truth_aligns_both_frames_to_the_midpoint_image():
    a, b, _ = jax.jit(align_frames)(render_frame(-0.5), render_frame(0.5), compute_shear(GRID)[None])
    for aligned in (a, b):
        assert (aligned[0, 6:-6, 6:-6, 0] - render_frame(0)[CROP]).std() < 0.01 * render_frame(0).std()


def test_restaged_frames_match_rendered_frames_for_unequal_gains():
    pair = restage_frames(render_frame(0), 3 * render_frame(0) + 1, compute_shear(GRID)[None])
    np.testing.assert_array_equal(pair.flow[0], compute_shear(GRID)[MARGIN:-MARGIN, MARGIN:-MARGIN])
    for actual, time in ((pair.frame_a, -0.5), (pair.frame_b, 0.5)):
        assert (actual[0, ..., 0] * render_frame(0).max() - render_frame(time)[CROP]).std() < 0.01 * render_frame(
            0
        ).std()


def test_noise_keeps_its_amplitude_and_is_rotated_by_180_degrees():
    stripes = np.float32(np.random.default_rng(1).normal(0, 0.05, (1, SIDE, 1, 1)))
    pair = restage_frames(render_frame(0) - stripes, render_frame(0) + stripes, 0 * GRID[None])
    difference = np.asarray(pair.frame_b - pair.frame_a)[0, ..., 0] * np.ptp(render_frame(0) + stripes)
    assert np.polyfit(stripes[0, ::-1][MARGIN:-MARGIN].ravel(), difference.mean(1), 1)[0] == pytest.approx(
        2, rel=0.1
    )
