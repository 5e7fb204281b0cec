"""The photometric, consistency and smoothness terms, each alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from uraft_jax.losses.consistency import compute_consistency_loss, compute_visibility
from uraft_jax.losses.photometric import compute_photometric_loss
from uraft_jax.losses.smoothness import compute_smoothness_loss

PENALTY = {"epsilon": 0.01, "exponent": 0.45}
RNG = np.random.default_rng(0)
FIRST, SECOND = RNG.random((1, 6, 8, 1)), RNG.random((1, 10, 12, 1))
ONES = np.ones_like(FIRST)
MASK = 1.0 * (RNG.random(FIRST.shape) > 0.2)
Y, X = np.mgrid[:6, :8]


def compute_penalty(magnitude):
    return (magnitude**2 + 1e-4) ** 0.45


def build_flow(u, v):
    return np.stack([u + 0.0 * X, v + 0.0 * Y], -1)[None]


TERMS = {
    "photometric": lambda f: compute_photometric_loss(FIRST, SECOND, f[0], MASK, ONES, **PENALTY),
    "spline": lambda f: compute_photometric_loss(
        FIRST, SECOND, f[0], MASK, ONES, interpolation="spline", **PENALTY
    ),
    "consistency": lambda f: compute_consistency_loss(f[0], f[1], MASK, **PENALTY),
    "smoothness": lambda f: compute_smoothness_loss(f[0], FIRST, MASK, edge_sensitivity=2, **PENALTY),
}


@pytest.mark.parametrize("name", TERMS)
def test_the_gradient_matches_finite_differences(name):
    rng = np.random.default_rng(1)
    # Positions are float32, in which multiples of 2^-12 are exact. They avoid the kinks at integer positions.
    flows = rng.integers(-2, 2, (2, 1, 6, 8, 2)) + rng.integers(8, 56, (2, 1, 6, 8, 2)) / 64
    steps = 2.0**-12 * np.eye(flows.size).reshape(-1, *flows.shape)
    with jax.enable_x64():
        losses = jax.jit(jax.vmap(TERMS[name]))
        expected = np.asarray(losses(flows + steps) - losses(flows - steps)).ravel() / 2.0**-11
        gradient = np.ravel(jax.jit(jax.grad(lambda f: TERMS[name](f).sum()))(flows))
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(gradient, expected, atol=2e-3 * np.abs(expected).max())


def test_photometric_compares_with_the_shifted_frame_in_the_margin():
    loss = compute_photometric_loss(FIRST, SECOND, build_flow(2, -1), MASK, ONES, **PENALTY)
    assert loss[0] == pytest.approx(compute_penalty(FIRST - SECOND[:, 1:7, 4:12])[MASK > 0].mean(), rel=1e-5)


def test_occluding_pixels_costs_no_less_than_matching_them_at_random():
    occluded = compute_photometric_loss(FIRST, SECOND, build_flow(0, 0), ONES, 0 * ONES, **PENALTY)
    at_random = compute_penalty(FIRST.ravel()[:, None] - FIRST.ravel()).mean()
    assert at_random <= occluded[0] < 1.5 * at_random


def test_consistency_reads_the_backward_flow_where_the_pixel_arrives():
    # Stretching by 1.25 is undone by shrinking by 0.8, which is not the negative of the flow.
    forward, backward = build_flow(0.25 * X, 0), build_flow(-0.2 * X, 0)
    assert compute_consistency_loss(forward, backward, ONES, **PENALTY)[0] == pytest.approx(
        compute_penalty(0), rel=1e-4
    )
    inconsistent = backward + build_flow(3, 4)
    assert compute_consistency_loss(forward, inconsistent, ONES, **PENALTY)[0] == pytest.approx(
        compute_penalty(5), rel=1e-4
    )


@pytest.mark.parametrize(
    ("forward_u", "backward_u", "visible"), [(0, 0.7, 1), (0, 0.72, 0), (10, -8.6, 1), (10, -8.4, 0)]
)
def test_the_occlusion_threshold_grows_with_the_displacement(forward_u, backward_u, visible):
    np.testing.assert_array_equal(
        compute_visibility(build_flow(forward_u, 0), build_flow(backward_u, 0)), visible * ONES
    )


def test_smoothness_is_first_order_and_discounts_a_jump_at_an_edge():
    def compute_loss(flow, frame):
        return compute_smoothness_loss(flow, frame, jnp.asarray(ONES), edge_sensitivity=3, **PENALTY)[0]

    assert compute_loss(build_flow(0.3 * X, 0.4 * X + Y), ONES) == pytest.approx(
        (compute_penalty(0.5) + compute_penalty(1)) / 2, rel=1e-5
    )
    along_x = (np.exp(-1.5) * compute_penalty(2) + 6 * compute_penalty(0)) / 7
    at_edge = compute_loss(build_flow(2 * (X > 3), 0), 0.5 * (X > 3)[None, ..., None])
    assert at_edge == pytest.approx((along_x + compute_penalty(0)) / 2, rel=1e-5)
