"""A custom network, which estimates sub-pixel displacements from products of intensity derivatives.

uraft train examples/network.toml --workdir runs/network
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from uraft_jax.contracts import Iterate, Prediction

CELL_SIZE = 8  # in pixels; must divide the height and the width of a frame


class Differential(nn.Module):
    width: int = 16

    @nn.compact
    def __call__(self, frame_a: Array, frame_b: Array) -> Prediction:
        """Predict the displacement between (batch, y, x, 1) frames with intensities from 0 to 1."""
        gradient_y, gradient_x = jnp.gradient((frame_a + frame_b) / 2, axis=(1, 2))
        difference = frame_b - frame_a
        products = jnp.concatenate(
            [gradient_x * difference, gradient_y * difference, gradient_x**2, gradient_y**2], -1
        )
        pooled = nn.avg_pool(products, (CELL_SIZE, CELL_SIZE), (CELL_SIZE, CELL_SIZE))
        pooled /= pooled[..., 2:].mean((1, 2, 3), keepdims=True) + 1e-6
        flow = nn.Conv(2, (3, 3))(nn.tanh(nn.Conv(self.width, (3, 3))(pooled)))
        return Prediction((Iterate(flow.repeat(CELL_SIZE, 1).repeat(CELL_SIZE, 2)),), anchor="midpoint")
