"""The last two steps of every loss term: a robust penalty, then a mean for each sample."""

import jax.numpy as jnp
from jax import Array

from uraft_jax.ops.fusion import sum_short_axis


def compute_charbonnier(residual: Array, epsilon: float, exponent: float = 0.5) -> Array:
    """Compute the generalised Charbonnier penalty (|residual|^2 + epsilon^2)^exponent.

    Args:
        residual: (..., channel). The norm is taken over the channels.
        epsilon: The magnitude below which the penalty is quadratic, in the unit of `residual`.
        exponent: 0.5 makes it linear in a large residual.

    Returns:
        (..., 1).
    """
    return (sum_short_axis(residual**2, -1) + epsilon**2) ** exponent


def masked_mean(values: Array, weights: Array) -> Array:
    """Compute each sample's weighted mean.

    Args:
        values: (batch, y, x, 1).
        weights: (batch, y, x, 1). A sum of weights below 1 counts as 1, so a fully masked sample gives 0.

    Returns:
        (batch,).
    """
    return (values * weights).sum((1, 2, 3)) / jnp.maximum(weights.sum((1, 2, 3)), 1.0)
