"""The Lucas-Kanade moments as inputs of the recurrent unit."""

import jax.numpy as jnp
from jax import Array

from uraft_jax.ops.activations import compress_range
from uraft_jax.ops.fusion import sum_short_axis


def average_quadrants(moments: Array) -> Array:
    """Average moments (batch, 6, 4, y, x) over the quadrants of each cell, giving (batch, 6, 1, y, x)."""
    return sum_short_axis(moments, 2) / 4


def encode_moments(moments: Array) -> list[Array]:
    """Map moments (batch, 6, quadrant, y, x) to features (batch, channel, y, x) of about unit magnitude."""
    batch_size, _, _, height, width = moments.shape
    features = [
        compress_range(2 * moments[:, :3]),
        compress_range(16 * moments[:, 3:5]),
        1 + jnp.log(moments[:, 5:] + 1e-4) / 3,
    ]
    return [feature.reshape(batch_size, -1, height, width) for feature in features]
