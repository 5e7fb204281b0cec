"""How well a field aligns its frames, whichever estimator made it. Arrays are (batch, y, x, channel)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from uraft_jax.ops.contrast import build_pyramid
from uraft_jax.ops.filters import BINOMIAL, apply_gaussian_blur, filter_separable, get_shifted_views
from uraft_jax.ops.fusion import fusion_barrier, sum_short_axis
from uraft_jax.ops.resize import pool_blocks
from uraft_jax.ops.sampling import build_pixel_grid, compute_linear_weights, interpolate_image, is_inside

BLOCK = 4
"""The side, in pixels, of the blocks that `MatchQuality` describes."""
_WINDOW, _WIDE_WINDOW, _NARROW_WINDOW = 1.5, 4.0, 0.7  # blocks: the sigmas of the Gaussian windows
_CHANCE_CORRELATION = 0.2  # roughly what a search attains in the wide window between unrelated frames
# Fitted by maximum likelihood to the errors of `compact-unsupervised` and `cross-correlation` on generated pairs.
_SCALE, _DISPARITY_EXPONENT, _WIDTH_EXPONENT, _CURVATURE_EXPONENT = 0.091, 0.35, 1.04, 0.22


class MatchQuality(NamedTuple):
    """Statistics of the aligned frames, for each block."""

    correlation: Array
    """Over about 15 px."""
    wide_correlation: Array
    """Over about 40 px, where a spurious match is rare."""
    disparity: Array
    """The mean square of the residual displacements between their particles, in px^2."""
    squared_width: Array
    """Of the particle images, up to a factor."""


def compute_match_quality(frame_a: Array, frame_b: Array, flow: Array, visible: Array) -> MatchQuality:
    """Warp both frames by the midpoint `flow`, in pixels, and compare them where `visible` is not 0."""
    # `compact` builds the same pyramid, and XLA computes it once.
    frames = filter_separable(build_pyramid(jnp.concatenate([frame_a, frame_b])).full, BINOMIAL)
    # Blurred frames lose little when sampled at every other pixel, which is a quarter of the work.
    flow, grid = fusion_barrier(flow[:, ::2, ::2]), build_pixel_grid(*flow.shape[1:3])[::2, ::2]
    positions = jnp.concatenate([grid - flow / 2, grid + flow / 2])
    x, y = fusion_barrier((positions[..., 0], positions[..., 1]))
    in_a, in_b = jnp.split(is_inside(x, y, *frames.shape[1:3])[..., None], 2)
    inside = 1.0 * (in_a & in_b)
    weight = visible[:, ::2, ::2] * inside
    warped = fusion_barrier(interpolate_image(frames, x, y, compute_linear_weights))
    a, b = fusion_barrier([weight * each for each in jnp.split(warped, 2)])
    at = get_shifted_views(a + b, 1)
    gx, gy = fusion_barrier(((at(0, 1) - at(0, -1)) / 8, (at(1, 0) - at(-1, 0)) / 8))

    def average(image: Array, window: float) -> Array:
        return apply_gaussian_blur(pool_blocks(image, BLOCK // 2), window)

    def correlate(window: float) -> Array:
        return 1 - (average((a - b) ** 2, window) + 1e-4) / (average(a * a + b * b, window) + 1e-4)

    products = gx * (a - b), gy * (a - b), gx**2 + gy**2
    along_x, along_y, slope = (average(each, _NARROW_WINDOW) for each in products)
    disparity = apply_gaussian_blur(along_x**2 + along_y**2, _WINDOW) / (
        apply_gaussian_blur(slope**2, _WINDOW) + 1e-8
    )
    squared_width = (average(a * a + b * b, _WINDOW) + 1e-4) / (average(gx**2 + gy**2, _WINDOW) + 1e-4)
    # At an edge the window holds fewer pixels, and a spurious match is likelier.
    coverage = apply_gaussian_blur(pool_blocks(inside, BLOCK // 2), _WIDE_WINDOW, "constant")
    edge_penalty = _CHANCE_CORRELATION * ((coverage + 1e-3) ** -0.5 - 1)
    return MatchQuality(correlate(_WINDOW), correlate(_WIDE_WINDOW) - edge_penalty, disparity, squared_width)


def compute_residual_uncertainty(quality: MatchQuality, flow: Array) -> Array:
    """Estimate one sigma of a component for each block, in pixels, for models that predict none.

    It grows with the residual displacements, with the width of the particles, and with the field's curvature,
    which is a proxy for unresolved detail.
    """
    at = get_shifted_views(pool_blocks(flow, BLOCK), 1)
    curvature = sum_short_axis((at(0, 1) + at(0, -1) + at(1, 0) + at(-1, 0) - 4 * at(0, 0)) ** 2, -1)
    logarithm = (
        _DISPARITY_EXPONENT * jnp.log(quality.disparity + 1e-6)
        + _WIDTH_EXPONENT * jnp.log(quality.squared_width)
        + _CURVATURE_EXPONENT * jnp.log(apply_gaussian_blur(curvature, _WINDOW) + 1e-6)
    )
    return fusion_barrier(_SCALE * jnp.exp(logarithm))
