"""Comparing two images at every integer displacement within a radius."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.ops.contrast import soft_clip
from uraft_jax.ops.extrema import compute_maximum
from uraft_jax.ops.filters import apply_gaussian_blur, filter_separable
from uraft_jax.ops.fusion import concatenate, fusion_barrier, sum_short_axis
from uraft_jax.ops.sampling import build_pixel_grid

_SIGNIFICANT_PEAK = 4.5  # standard deviations; the highest of a few hundred random peaks is about 3


def build_cost_volume(
    a: Array, b: Array, radius: int, cell_size: int, compare: Callable[[Array, Array], Array]
) -> Array:
    """Average `compare` over each cell for each displacement, which is split evenly between the two images.

    Args:
        a: (batch, y, x, 1), with sides that `cell_size` divides. It counts as zero outside.
        b: The second image, likewise.
        radius: The largest displacement along each axis, in pixels.
        cell_size: The side of a cell, in pixels.
        compare: An elementwise function of the two shifted images.

    Returns:
        (batch, (2 radius + 1)^2, y / cell_size, x / cell_size), with dy the major index.
    """
    height, width = a.shape[1:3]
    displacements = range(-radius, radius + 1)

    def shift_image(image: Array, offsets: list[int]) -> list[Array]:
        """Return, for each dy, the image at every dx: (batch, dx, y, x)."""
        padded = fusion_barrier(
            jnp.pad(image[:, None, ..., 0], ((0, 0), (0, 0), (radius, radius), (radius, radius)))
        )
        starts = [radius + offset for offset in offsets]
        columns = concatenate([padded[..., start : start + width] for start in starts], 1)
        return [columns[:, :, start : start + height] for start in starts]

    def sum_rows(x: Array, y: Array) -> Array:
        return jnp.asarray(sum(compare(x[:, :, i::cell_size], y[:, :, i::cell_size]) for i in range(cell_size)))

    views_a = shift_image(a, [d // 2 - d for d in displacements])
    views_b = shift_image(b, [d // 2 for d in displacements])
    row_sums = concatenate([sum_rows(*pair) for pair in zip(views_a, views_b, strict=True)], 1)
    return fusion_barrier(jnp.asarray(sum(row_sums[..., i::cell_size] for i in range(cell_size))) / cell_size**2)


def centre_costs(costs: Array) -> Array:
    """Subtract each cell's mean over the displacements from a result of `build_cost_volume`."""
    return costs - fusion_barrier(sum_short_axis(costs, 1)) / costs.shape[1]


def search_displacement(a: Array, b: Array, radius: int, cell_size: int, widen: bool = True) -> Array:
    """Find the displacement with the highest correlation in a window around each cell.

    Args:
        a: (batch, y, x, 1), contrast-normalised, with sides that `cell_size` divides.
        b: The second image, likewise.
        radius: The largest displacement along each axis, in pixels.
        cell_size: The side of a cell, in pixels.
        widen: Whether to use a window twice as wide where no peak is significant.

    Returns:
        (batch, 2, y / cell_size, x / cell_size), in the images' pixels.
    """
    # Blobs and bright spots would dominate the particle pattern, and they match at zero displacement.
    a, b = (soft_clip(image - apply_gaussian_blur(image, 1.5), 1.7) for image in (a, b))
    volume = jnp.moveaxis(build_cost_volume(a, b, radius, cell_size, jnp.multiply), 1, -1)
    narrow = filter_separable(volume, (0.2, 0.6, 0.2), "constant")
    # The wider window determines the score where the narrow one contains no particles.
    score = _standardise_scores(narrow + 2 * filter_separable(narrow, (0.15, 0.22, 0.26, 0.22, 0.15), "constant"))
    if widen:
        threshold = min(_SIGNIFICANT_PEAK, (2 * radius + 1) / 3.5)  # none of n standard scores exceeds sqrt(n)
        wide_weight = jnp.clip(threshold - fusion_barrier(compute_maximum(score)), 0, 1)
        score += wide_weight * (_standardise_scores(apply_gaussian_blur(volume, 2.4, "constant")) - score)
    displacements = build_pixel_grid(2 * radius + 1, 2 * radius + 1).reshape(-1, 2) - radius
    # A soft argmax, which prefers the shorter of two displacements with equal scores.
    logits = fusion_barrier(5 * score - 0.5 * jnp.linalg.norm(displacements, axis=-1))
    return jnp.einsum("byxs,sc->bcyx", fusion_barrier(jax.nn.softmax(logits)), displacements, precision="highest")


def _standardise_scores(score: Array) -> Array:
    """Give `score` mean 0 and variance 1 along the last axis."""
    score = fusion_barrier(score)
    return fusion_barrier((score - score.mean(-1, keepdims=True)) * lax.rsqrt(score.var(-1, keepdims=True) + 1e-5))
