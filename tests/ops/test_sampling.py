import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from uraft_jax.ops.sampling import build_pixel_grid, compute_inside_mask, warp_image

with_few_examples = settings(derandomize=True, deadline=None, max_examples=25, database=None)
jitted_warp = jax.jit(warp_image, static_argnums=(2, 3))
TOLERANCE = {"linear": 1e-5, "spline": 1e-3}


def sample_noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def build_uniform_flow(u, v, height=9, width=12):
    return np.broadcast_to(np.float32([u, v]), (1, height, width, 2))


@pytest.mark.parametrize(("interpolation", "order"), [("linear", 1), ("spline", 3)])
@pytest.mark.parametrize(("height", "width", "margin"), [(17, 23, 0), (9, 12, 4), (3, 4, 0)])
def test_warp_matches_scipy_and_reads_the_edge_outside(interpolation, order, height, width, margin):
    image = sample_noise(2, height + 2 * margin, width + 2 * margin, 2)
    flow = 12 * (sample_noise(2, height, width, 2) - 0.5)
    result = jitted_warp(image, flow, interpolation, margin)
    y, x = np.mgrid[:height, :width] + margin
    for sample, channel in np.ndindex(2, 2):
        rows = np.clip(y + flow[sample, ..., 1], 0, image.shape[1] - 1)
        columns = np.clip(x + flow[sample, ..., 0], 0, image.shape[2] - 1)
        plane = image[sample, ..., channel]
        expected = ndimage.map_coordinates(plane, [rows, columns], order=order, mode="mirror")
        np.testing.assert_allclose(result[sample, ..., channel], expected, atol=TOLERANCE[interpolation])


@with_few_examples
@given(st.integers(-3, 3), st.integers(-3, 3), st.sampled_from(["linear", "spline"]))
def test_an_integer_displacement_is_a_slice(u, v, interpolation):
    image = sample_noise(1, 15, 18, 1)
    result = jitted_warp(image, build_uniform_flow(u, v), interpolation, 3)
    np.testing.assert_allclose(result, image[:, 3 + v : 12 + v, 3 + u : 15 + u], atol=TOLERANCE[interpolation])


@with_few_examples
@given(st.floats(-1e6, 1e6), st.floats(-20, 20), st.sampled_from(["linear", "spline"]))
def test_a_constant_image_stays_constant_under_any_displacement(u, v, interpolation):
    result = jitted_warp(np.full((1, 15, 18, 1), 0.7, np.float32), build_uniform_flow(u, v), interpolation, 3)
    np.testing.assert_allclose(result, 0.7, atol=1e-5)


def test_a_bfloat16_flow_keeps_its_fraction_far_from_the_origin():
    ramp = np.broadcast_to(np.arange(-1000, 24, dtype=np.float32)[:, None], (1, 2, 1024, 1))
    result = jitted_warp(ramp, jnp.asarray(build_uniform_flow(0.1, 0, 2, 1024), jnp.bfloat16), "linear", 0)
    assert result[0, 0, 1000, 0] == pytest.approx(0.1, abs=1e-3)


def test_the_inside_mask_includes_the_margin():
    expected = np.zeros((9, 12))
    expected[1:, :10] = 1
    np.testing.assert_array_equal(compute_inside_mask(build_uniform_flow(3.5, -3), margin=2)[0, ..., 0], expected)


def test_the_pixel_grid_lists_x_before_y():
    np.testing.assert_array_equal(build_pixel_grid(3, 5)[2, 4], [4, 2])
