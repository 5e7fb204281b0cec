"""The moments of the Lucas-Kanade equations: what aligned frames measure of the error of the flow."""

from jax import Array

from uraft_jax.ops.filters import blur_binomial, crop_halo, get_interior_views
from uraft_jax.ops.fusion import concatenate, fusion_barrier
from uraft_jax.ops.halfway import RESIDUAL_HALO, AlignedFrames, compute_rigid_residual
from uraft_jax.ops.resize import pool_blocks

HALO = 4
"""Pixels warped beyond the cells on every side, so that no filter has to pad."""
_GRADIENT_HALO = 2
_SHARP_WEIGHT = 0.3


def compute_moments(image: Array, residual: Array, valid: Array, cell_size: int) -> Array:
    """Average the terms of the Lucas-Kanade equations over each quadrant of each cell.

    Args:
        image: The mean of the aligned frames, (batch, y + 4, x + 4, 1) with its halo of 2 pixels.
        residual: B - A, (batch, y, x, 1), zero where `valid` is.
        valid: (batch, y, x, 1), 1 at the pixels that count.
        cell_size: The side of a cell in pixels, an even number.

    Returns:
        (batch, 6, 4, y / cell_size, x / cell_size): gx gx, gy gy, gx gy, -gx r, -gy r and r r, for the image's
        gradient g and the residual r, with the quadrants in row-major order.
    """
    view, r = get_interior_views(image, _GRADIENT_HALO), residual
    gx = (8 * (view(0, 1) - view(0, -1)) - view(0, 2) + view(0, -2)) / 12
    gy = (8 * (view(1, 0) - view(-1, 0)) - view(2, 0) + view(-2, 0)) / 12
    gx, gy = fusion_barrier((gx * valid, gy * valid))
    products = [gx * gx, gy * gy, gx * gy, -gx * r, -gy * r, r * r]
    means = concatenate([pool_blocks(product, cell_size // 2)[:, None] for product in products], 1)
    batch_size, row_count, column_count = len(means), means.shape[2] // 2, means.shape[3] // 2
    quadrants = means.reshape(batch_size, 6, row_count, 2, column_count, 2).transpose(0, 1, 3, 5, 2, 4)
    return fusion_barrier(quadrants.reshape(batch_size, 6, 4, row_count, column_count))


def compute_coarse_moments(aligned: AlignedFrames, cell_size: int) -> Array:
    """Compute the moments of binned frames, with a third of B - A as the residual. `aligned` has a `HALO`."""
    image = fusion_barrier(crop_halo((aligned.a + aligned.b) / 2, HALO - _GRADIENT_HALO))
    a, b, inside = (crop_halo(array, HALO) for array in aligned)
    return compute_moments(image, fusion_barrier(inside * (b - a) / 3), inside, cell_size)


def compute_sharp_and_blurred_moments(
    aligned: AlignedFrames, flow: Array, variance: Array, valid: Array, cell_size: int
) -> tuple[Array, Array]:
    """Compute the moments of the frames, and of blurred ones, which suffer less from noise and tiny particles.

    Args:
        aligned: The frames at the midpoint, with a `HALO` around the cells, which `flow` and `valid` also have.
        flow: (batch, 2, y, x), the displacement that aligned the frames, in pixels.
        variance: (batch, 1, 1, 1), of the particle images, in px^2.
        valid: (batch, y, x, 1), 1 at the pixels that count.
        cell_size: The side of a cell in pixels.

    Returns:
        Two results of `compute_moments`.
    """
    image = fusion_barrier((aligned.a + aligned.b) / 2)
    residual = fusion_barrier(compute_rigid_residual(aligned, flow, variance) * crop_halo(valid, RESIDUAL_HALO))
    excess_halo, valid = HALO - RESIDUAL_HALO, crop_halo(valid, HALO)
    blurred_image = blur_binomial(crop_halo(image, HALO - _GRADIENT_HALO - 1))
    blurred_residual = blur_binomial(crop_halo(residual, excess_halo - 1), mask=valid)
    return (
        compute_moments(
            crop_halo(image, HALO - _GRADIENT_HALO), crop_halo(residual, excess_halo), valid, cell_size
        ),
        compute_moments(blurred_image, blurred_residual, valid, cell_size),
    )


def blend_moments(sharp: Array, blurred: Array, weights: Array) -> Array:
    """Add the two sets of moments with `weights` (batch, 8, y, x): 4 sharp quadrants, then 4 blurred ones."""
    weights = fusion_barrier(weights)[:, None]
    return _SHARP_WEIGHT * weights[:, :, :4] * sharp + weights[:, :, 4:] * blurred
