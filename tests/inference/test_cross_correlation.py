from functools import partial

import jax
import numpy as np
import pytest
from scipy import ndimage

import uraft_jax
from uraft_jax.config.tables import from_table
from uraft_jax.errors import UraftError
from uraft_jax.inference.cross_correlation.deformation import compute_lanczos_weights
from uraft_jax.inference.cross_correlation.grid import Grid
from uraft_jax.inference.cross_correlation.passes import CrossCorrelation
from uraft_jax.inference.cross_correlation.planes import (
    compute_correlation_planes,
    create_gaussian_weights,
    find_peak,
)

SHAPE = (101, 130)
RANDOM = np.random.default_rng(0)


def render_pair(flow, shape=SHAPE):
    """Render two frames and the truth, for a midpoint displacement `flow(x, y) -> (u, v)`."""
    x, y = np.random.default_rng(1).uniform(-20, 150, (2, 1500))
    u, v = flow(x, y)

    def compute_profiles(centres, size):
        return np.exp(-8 * (np.arange(size) - centres[:, None]) ** 2 / 2.5**2)

    frames = [
        np.float32(compute_profiles(y + t * v, shape[0]).T @ compute_profiles(x + t * u, shape[1]))
        for t in (-0.5, 0.5)
    ]
    return *frames, np.stack(flow(*np.mgrid[: shape[0], : shape[1]][::-1]), -1)


def create_uniform_flow(u, v):
    return lambda x, y: (u + 0 * x, v + 0 * x)


@partial(jax.jit, static_argnames="unpaired_threshold")
def measure_flow(a, b, **options):
    return CrossCorrelation(**options)({}, a[None, ..., None], b[None, ..., None]).flow[0]


@pytest.mark.parametrize(
    ("flow", "limit"),
    [
        (create_uniform_flow(0.0, 0.0), 1e-3),
        (create_uniform_flow(3.3, -1.6), 0.01),
        (create_uniform_flow(-22.5, 9.25), 0.02),
        (lambda x, y: (0.2 * (50 - y), 0.2 * (x - 65)), 0.05),
    ],
    ids=["rest", "uniform", "more than half a window", "rotation"],
)
def test_known_motions_are_measured_at_the_midpoint(flow, limit):
    a, b, truth = render_pair(flow)
    assert np.linalg.norm(measure_flow(a, b) - truth, axis=-1)[12:-12, 16:-16].mean() < limit


def test_a_wave_is_damped_as_by_the_gaussian_windows():
    a, b, truth = render_pair(lambda x, y: (np.sin(2 * np.pi * y / 40), 0 * x))
    response = (measure_flow(a, b, unpaired_threshold=None) * truth)[10:90].sum() / (truth**2)[10:90].sum()
    assert response == pytest.approx(np.exp(-0.5 * (2 * np.pi / 40) ** 2 * (0.4 * 16) ** 2 / 2), abs=0.04)


def test_vectors_from_a_patch_without_a_match_are_replaced():
    a, b, truth = render_pair(create_uniform_flow(2.5, 1.0))
    b[40:60, 50:70] = np.roll(a, (-2, 0), (0, 1))[40:60, 50:70]
    assert np.linalg.norm(measure_flow(a, b) - truth, axis=-1).max() < 1


def test_particles_that_appear_in_one_frame_only_barely_disturb_their_neighbours():
    a, b, truth = render_pair(create_uniform_flow(2.5, 1.0))
    unpaired = ndimage.gaussian_filter(np.float32(np.random.default_rng(2).random(SHAPE) < 0.002), 0.625) * 2.45
    fields = measure_flow(a, b + unpaired), measure_flow(a, b + unpaired, unpaired_threshold=None)
    attenuated, plain = (np.linalg.norm(field - truth, axis=-1)[12:-12, 16:-16].mean() for field in fields)
    assert attenuated < min(0.01, 0.7 * plain)


def test_blank_frames_give_finite_vectors():
    assert np.isfinite(measure_flow(*np.zeros((2, *SHAPE), np.float32))).all()


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(16, 16), (31, 130)])
def test_estimate_runs_it_with_options_on_frames_smaller_than_its_windows(shape):
    a, b, _ = render_pair(create_uniform_flow(1.5, -0.5), shape)
    field = uraft_jax.estimate(a, b, "cross-correlation", options={"window": 24, "overlap": 0.6})
    np.testing.assert_allclose([field.u.median(), field.v.median()], [1.5, -0.5], atol=0.1)


def test_planes_match_a_direct_sum_over_shifted_and_weighted_windows():
    a, b = np.float32(RANDOM.normal(size=(2, 20, 27)))
    grid, weights = Grid((20, 27), 8, 4), create_gaussian_weights(8, 0.4)
    offsets = RANDOM.integers(-3, 4, (*grid.shape, 2))
    planes = jax.jit(lambda: compute_correlation_planes(a, b, grid, 2, offsets, weights))()

    def extract_window(frame, left, top):
        return np.pad(frame, 16)[top + 16 :, left + 16 :][:8, :8] * np.outer(weights, weights)

    for row, column in np.ndindex(grid.shape):
        corner = np.array([4 * column - 2, 4 * row - 2]) - offsets[row, column] // 2
        first, second = extract_window(a, *corner), extract_window(b, *corner + offsets[row, column])
        expected = [[(first * np.roll(second, (2 - j, 2 - i), (0, 1))).mean() for i in range(5)] for j in range(5)]
        np.testing.assert_allclose(np.asarray(planes)[row, column], expected, atol=1e-6)


def test_a_gaussian_peak_is_found_exactly_and_one_on_the_border_is_not():
    y, x = np.mgrid[-4:5, -4:5]
    planes = [np.exp(-((x - u) ** 2 + (y - v) ** 2) / 2) for u, v in [(1.3, -2.45), (4, 0)]]
    found, _ = jax.jit(find_peak)(np.float32([*planes, 0 * x]))
    np.testing.assert_allclose(found, [[1.3, -2.45], [np.nan] * 2, [np.nan] * 2], atol=1e-5)


def test_the_weights_are_lanczos_kernel_over_eight_pixels():
    t = np.linspace(0, 1, 101)
    distance = t - np.arange(-3, 5)[:, None]
    kernel = np.sinc(distance) * np.sinc(distance / 4)
    np.testing.assert_allclose(compute_lanczos_weights(t), kernel / kernel.sum(0), atol=1e-4)


@pytest.mark.parametrize("step", [4, 5])
def test_the_dense_field_is_scipys_spline_and_the_predictor_its_window_mean(step):
    grid, weights = Grid((90, 83), 16, step), create_gaussian_weights(16, 0.4)
    vectors = np.float32(RANDOM.normal(size=(1, *grid.shape, 2)))
    (_, v), means = jax.device_get(
        jax.jit(lambda: (grid.to_pixels(vectors), grid.average_over_windows(vectors, weights)))()
    )
    expected = ndimage.map_coordinates(vectors[0, ..., 1], (np.mgrid[:90, :83] - grid.get_centres(0)[0]) / step)
    np.testing.assert_allclose(v[0, 25:-25, 25:-25], expected[25:-25, 25:-25], atol=0.03)
    window = v[0, grid.get_starts(0)[9] :, grid.get_starts(1)[7] :][:16, :16]
    assert means[0, 9, 7, 1] == pytest.approx(weights @ window @ weights / weights.sum() ** 2, abs=1e-5)


@pytest.mark.parametrize(
    "options", [{"window": 15}, {"multigrid": []}, {"multigrid": [4096]}, {"overlap": 75}, {"iterations": 0}]
)
def test_a_wrong_option_is_refused_by_name(options):
    with pytest.raises(UraftError, match=f"{next(iter(options))} must"):
        from_table(CrossCorrelation, options)
