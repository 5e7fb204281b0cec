"""The photometric term: the second frame, warped by the flow, should equal the first."""

import jax.numpy as jnp
from jax import Array

from uraft_jax.losses.penalties import compute_charbonnier, masked_mean
from uraft_jax.ops.sampling import Interpolation, warp_image


def compute_photometric_loss(
    first: Array,
    second: Array,
    flow: Array,
    mask: Array,
    matched: Array,
    *,
    epsilon: float,
    exponent: float,
    interpolation: Interpolation = "linear",
) -> Array:
    """Compute the mean penalty of first(x) - second(x + flow).

    Args:
        first: (batch, y, x, 1) intensities.
        second: The second frame. It may be larger by an equal margin on every side.
        flow: (batch, y, x, 2), in pixels, anchored in `first`.
        mask: (batch, y, x, 1), 1 at the pixels that count.
        matched: (batch, y, x, 1), 0 where a pixel has no counterpart in `second`. Such a pixel has a constant
            penalty: without one, the best flow would be one that occludes every pixel.
        epsilon: Of the Charbonnier penalty, as an intensity.
        exponent: Of the Charbonnier penalty.
        interpolation: How `second` is sampled.

    Returns:
        (batch,).
    """
    margin = (second.shape[1] - first.shape[1]) // 2
    penalty = compute_charbonnier(first - warp_image(second, flow, interpolation, margin), epsilon, exponent)
    # The mean squared difference of two unrelated pixels is twice the variance. The penalty is concave in that
    # square, so with this constant, occluding a pixel costs no less on average than matching it at random.
    mean = masked_mean(first, mask)[:, None, None, None]
    variance = masked_mean(jnp.square(first - mean), mask)[:, None, None, None]
    unmatched_penalty = compute_charbonnier(jnp.sqrt(2 * variance), epsilon, exponent)
    return masked_mean(matched * penalty + (1 - matched) * unmatched_penalty, mask)
