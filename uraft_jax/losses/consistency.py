"""Forward-backward consistency: the backward flow should undo the forward flow.

Flows are (batch, y, x, 2) in pixels, each anchored in the frame that it starts from.
"""

import jax.numpy as jnp
from jax import Array

from uraft_jax.losses.penalties import compute_charbonnier, masked_mean
from uraft_jax.ops.sampling import compute_inside_mask, warp_image


def compute_visibility(
    forward: Array, backward: Array, relative_tolerance: float = 0.01, absolute_tolerance: float = 0.5
) -> Array:
    """Compute a (batch, y, x, 1) mask that is 0 where a pixel counts as occluded, else 1. It has no gradient.

    Occluded means |f + b|^2 > relative_tolerance (|f|^2 + |b|^2) + absolute_tolerance (px^2), with b at x + f.
    """
    warped_backward = warp_image(backward, forward)
    squared_mismatch = jnp.square(forward + warped_backward).sum(-1, keepdims=True)
    squared_magnitude = (jnp.square(forward) + jnp.square(warped_backward)).sum(-1, keepdims=True)
    return (squared_mismatch <= relative_tolerance * squared_magnitude + absolute_tolerance).astype(jnp.float32)


def compute_consistency_loss(
    forward: Array, backward: Array, mask: Array, *, epsilon: float, exponent: float
) -> Array:
    """Compute the mean penalty of f(x) + b(x + f), over the pixels for which x + f lies in the frame.

    Args:
        forward: f, the flow from the first frame to the second.
        backward: b, the flow from the second frame to the first.
        mask: (batch, y, x, 1), 1 at the pixels that count.
        epsilon: Of the Charbonnier penalty, in pixels.
        exponent: Of the Charbonnier penalty.

    Returns:
        (batch,).
    """
    penalty = compute_charbonnier(forward + warp_image(backward, forward), epsilon, exponent)
    return masked_mean(penalty, mask * compute_inside_mask(forward))
