import numpy as np
import pytest

from uraft_jax.ops.anchor import convert_anchor

GRADIENT = np.array([[0.05, -0.15], [0.12, -0.04]])
DISPLACEMENT = np.array([2.0, -1.0])


def build_affine_flow(anchor, scale):
    """Build a flow in which the particle at p in frame A moves by G p + s.

    The one at midpoint m then moves by (1 + G / 2)^-1 (G m + s).
    """
    y, x = (np.mgrid[: 48 // scale, : 64 // scale] + 0.5) * scale
    flow = np.stack([x - 32, y - 24], -1) @ GRADIENT.T + DISPLACEMENT
    if anchor == "midpoint":
        flow = flow @ np.linalg.inv(np.eye(2) + GRADIENT / 2).T
    return flow[None].astype(np.float32)


@pytest.mark.parametrize("scale", [1, 4])
@pytest.mark.parametrize(("source", "target"), [("frame_a", "midpoint"), ("midpoint", "frame_a")])
def test_conversion_matches_an_analytic_flow(source, target, scale):
    inner = np.s_[:, 8 // scale : -8 // scale, 8 // scale : -8 // scale]
    flow, expected = build_affine_flow(source, scale), build_affine_flow(target, scale)
    assert np.abs(flow - expected)[inner].max() > 0.3
    np.testing.assert_allclose(convert_anchor(flow, source, target, scale)[inner], expected[inner], atol=1e-3)


def test_a_flow_already_at_the_anchor_is_unchanged():
    flow = build_affine_flow("midpoint", 1)
    np.testing.assert_array_equal(convert_anchor(flow, "midpoint", "midpoint"), flow)
