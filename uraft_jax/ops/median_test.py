"""The normalised median test for outlying vectors (Westerweel and Scarano, Exp Fluids 39:1096, 2005)."""

import jax.numpy as jnp
from jax import Array

from uraft_jax.ops.fusion import fusion_barrier, sum_short_axis

_NEIGHBOUR_OFFSETS = [(dy, dx) for dy in range(3) for dx in range(3) if (dy, dx) != (1, 1)]
# Batcher's network sorts eight values with these comparators. Unlike `jnp.sort`, it fuses into one pass.
_COMPARATORS = [
    *[(0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7), (1, 2), (5, 6)],
    *[(0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6)],
]


def compute_median_residual(flow: Array, noise: float = 0.1, spacing: int = 1) -> Array:
    """Divide each vector's distance from the median of its eight neighbours by their median absolute deviation.

    Args:
        flow: (batch, y, x, 2). Neighbours that are NaN are ignored.
        noise: The expected error of a vector, in the unit of `flow`. It is added to the deviation.
        spacing: The distance to the neighbours, in grid points.

    Returns:
        (batch, y, x, 1). Above 2 a vector is usually rejected. NaN for a vector that is NaN or has no neighbour.
    """
    height, width = flow.shape[1:3]
    padding = ((0, 0), (spacing, spacing), (spacing, spacing), (0, 0))
    padded = fusion_barrier(jnp.pad(fusion_barrier(flow), padding, constant_values=jnp.nan))
    neighbours = [padded[:, dy * spacing :, dx * spacing :][:, :height, :width] for dy, dx in _NEIGHBOUR_OFFSETS]
    median = fusion_barrier(_compute_median(neighbours))
    deviation = fusion_barrier(_compute_median([jnp.abs(neighbour - median) for neighbour in neighbours]))
    return jnp.sqrt(sum_short_axis(jnp.square((flow - median) / (deviation + noise)), -1))


def _compute_median(arrays: list[Array]) -> Array:
    """Compute the elementwise median of eight arrays, ignoring NaN."""
    valid_count = sum(jnp.where(jnp.isnan(array), 0, 1) for array in arrays)
    ranked = [jnp.where(jnp.isnan(array), jnp.inf, array) for array in arrays]
    for i, j in _COMPARATORS:
        ranked[i], ranked[j] = jnp.minimum(ranked[i], ranked[j]), jnp.maximum(ranked[i], ranked[j])
    median = jnp.full_like(arrays[0], jnp.nan)
    for count in range(1, len(arrays) + 1):
        median = jnp.where(valid_count == count, (ranked[(count - 1) // 2] + ranked[count // 2]) / 2, median)
    return median
