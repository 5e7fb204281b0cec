"""Smoothness of a flow: the paper's first-order, edge-aware term, and a second-order one."""

import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.losses.penalties import compute_charbonnier, masked_mean
from uraft_jax.ops.filters import compute_squared_hessian
from uraft_jax.ops.fusion import sum_short_axis


def compute_smoothness_loss(
    flow: Array, frame: Array, mask: Array, *, edge_sensitivity: float, epsilon: float, exponent: float
) -> Array:
    """Compute the mean penalty of the flow's differences between neighbours, along y and along x.

    Args:
        flow: (batch, y, x, 2), in pixels.
        frame: (batch, y, x, 1) intensities from 0 to 1.
        mask: (batch, y, x, 1). A difference counts only if the mask is 1 at both neighbours.
        edge_sensitivity: Each difference has the weight exp(-edge_sensitivity |difference of `frame`|).
        epsilon: Of the Charbonnier penalty, in pixels.
        exponent: Of the Charbonnier penalty.

    Returns:
        (batch,).
    """

    def compute_axis_loss(axis: int) -> Array:
        edge_weight = jnp.exp(-edge_sensitivity * jnp.abs(jnp.diff(frame, axis=axis)))
        pair_mask = lax.slice_in_dim(mask, 1, None, axis=axis) * lax.slice_in_dim(mask, 0, -1, axis=axis)
        return masked_mean(
            edge_weight * compute_charbonnier(jnp.diff(flow, axis=axis), epsilon, exponent), pair_mask
        )

    return (compute_axis_loss(1) + compute_axis_loss(2)) / 2


def compute_bending_loss(flow: Array, mask: Array, epsilon: float = 0.003) -> Array:
    """Compute the mean norm of the flow's second differences, which is zero for uniform shear.

    Args:
        flow: (batch, y, x, 2), in pixels.
        mask: (batch, y, x, 1), 1 at the pixels that count.
        epsilon: The norm below which the penalty is quadratic, in pixels.

    Returns:
        (batch,).
    """
    squared_norm = sum_short_axis(compute_squared_hessian(flow), -1)
    return masked_mean(jnp.sqrt(squared_norm + epsilon**2), mask[:, 1:-1, 1:-1])
