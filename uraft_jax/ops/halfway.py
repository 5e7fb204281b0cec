"""Warping both frames to the midpoint, and the residual between them."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from uraft_jax.ops.filters import crop_halo, get_interior_views
from uraft_jax.ops.fusion import compute_frame_mean, fusion_barrier
from uraft_jax.ops.sampling import (
    O_MOMS,
    displace_pixels,
    get_unpadded_shape,
    interpolate_mirrored,
    is_inside,
    pad_mirrored,
)

# A first derivative that attenuates fine detail just as (1, -2, 1) does, which `variance` compensates for.
_DERIVATIVE_TAPS = {-2: 1 / 16, -1: -5 / 8, 1: 5 / 8, 2: -1 / 16}
_VARIANCE_CORRECTION = 1 / 8  # px^2: that compensation, which `estimate_particle_variance` includes implicitly
_MAX_VARIANCE = 16.0  # px^2: a particle 16 px across
RESIDUAL_HALO = 2
"""Pixels that `compute_rigid_residual` loses on every side."""


class AlignedFrames(NamedTuple):
    """Frames A and B at the midpoint. Each array is (batch, y, x, 1)."""

    a: Array
    b: Array
    inside: Array
    """1 where both were sampled inside their frames."""


class Covariance(NamedTuple):
    """The covariance of elongated particle images, such as streaks. Each entry is (batch, 1, 1, 1), in px^2."""

    xx: Array
    yy: Array
    xy: Array


def compute_splines(frames: Array) -> tuple[Array, Array]:
    """Compute the padded spline coefficients of frames A and B, given joined along the batch axis."""
    a, b = fusion_barrier(jnp.split(pad_mirrored(O_MOMS.compute_coefficients(frames), O_MOMS.compute_weights), 2))
    return a, b


def warp_to_midpoint(spline_a: Array, spline_b: Array, flow: Array, margin: int = 0) -> AlignedFrames:
    """Sample frame A at x - flow / 2 and frame B at x + flow / 2.

    Args:
        spline_a: Frame A, from `compute_splines`.
        spline_b: Frame B, likewise.
        flow: (batch, 2, y, x), in pixels, anchored at the midpoint.
        margin: How far below and right of the frames' first pixel the flow's first pixel lies. May be negative.

    Returns:
        Both frames on the grid of `flow`.
    """
    shape = get_unpadded_shape(spline_a, O_MOMS.compute_weights)
    positions_a, positions_b = (
        displace_pixels(fraction * flow[:, 0], fraction * flow[:, 1], margin) for fraction in (-0.5, 0.5)
    )
    a = interpolate_mirrored(spline_a, *positions_a, O_MOMS.compute_weights)
    b = interpolate_mirrored(spline_b, *positions_b, O_MOMS.compute_weights)
    inside = is_inside(*positions_a, *shape) & is_inside(*positions_b, *shape)
    return fusion_barrier(AlignedFrames(a, b, 1.0 * inside[..., None]))


def fill_outside(values: Array, inside: Array, fill_value: float) -> Array:
    """Replace `values` by `fill_value` where `inside`, a crop of `AlignedFrames.inside` of their shape, is 0."""
    return fusion_barrier(jnp.where(inside, values, fill_value))


def estimate_particle_variance(aligned: AlignedFrames) -> Array:
    """Estimate the variance s^2 of the Gaussian particle images, as (batch, 1, 1, 1) in px^2.

    It uses products of A with B, in which the noise of the two frames cancels.
    """
    a, b = crop_halo(aligned.a * aligned.inside, 1), get_interior_views(aligned.b, 1)
    negative_laplacian = 4 * b(0, 0) - b(0, 1) - b(0, -1) - b(1, 0) - b(-1, 0)
    peak, curvature = (compute_frame_mean(a * factor) for factor in (b(0, 0), negative_laplacian))
    return jnp.clip(peak / jnp.maximum(curvature, 1e-6), 0, _MAX_VARIANCE)


def estimate_particle_covariance(aligned: AlignedFrames) -> Covariance:
    """Estimate the covariance of the particle images as the inverse curvature of the frames' correlation peak."""
    a, b = crop_halo(aligned.a * aligned.inside, 1), get_interior_views(aligned.b, 1)
    peak = jnp.maximum(compute_frame_mean(a * b(0, 0)), 1e-12)

    def compute_curvature(dy: int, dx: int) -> Array:
        """Compute offset . inverse covariance . offset, exactly for Gaussians."""
        return -4 * jnp.log(jnp.maximum(compute_frame_mean(a * (b(dy, dx) + b(-dy, -dx))) / (2 * peak), 1e-3))

    min_curvature = 1 / _MAX_VARIANCE
    xx, yy = (jnp.maximum(compute_curvature(*offset), min_curvature) for offset in ((0, 1), (1, 0)))
    max_xy = jnp.sqrt((xx - min_curvature) * (yy - min_curvature))  # keeps every direction above `min_curvature`
    xy = jnp.clip((compute_curvature(1, 1) - compute_curvature(1, -1)) / 4, -max_xy, max_xy)
    determinant = xx * yy - xy**2
    return Covariance(
        yy / determinant + _VARIANCE_CORRECTION, xx / determinant + _VARIANCE_CORRECTION, -xy / determinant
    )


def compute_rigid_residual(aligned: AlignedFrames, flow: Array, variance: Array | Covariance) -> Array:
    """Compute B - A, less the part that even the true flow leaves.

    A particle's image moves rigidly, but a warp stretches it. For Gaussian particles of variance s^2 that
    makes B - A = -s^2 (grad flow : Hessian I) - div(flow) I, to first order, where I is the frames' mean.
    With a covariance C, the first term is (grad flow) C : Hessian I.

    Args:
        aligned: The frames at the midpoint.
        flow: (batch, 2, y, x), the displacement that aligned them, in pixels.
        variance: s^2 as (batch, 1, 1, 1), or C, in px^2.

    Returns:
        (batch, y, x, 1) without `RESIDUAL_HALO` pixels on every side.
    """
    image = get_interior_views(fusion_barrier((aligned.a + aligned.b) / 2), RESIDUAL_HALO)
    u, v = (get_interior_views(flow[:, i, ..., None], RESIDUAL_HALO) for i in (0, 1))
    u_x, u_y, v_x, v_y = ((view(dy, dx) - view(-dy, -dx)) / 2 for view in (u, v) for dy, dx in ((0, 1), (1, 0)))
    image_xx = image(0, 1) + image(0, -1) - 2 * image(0, 0)
    image_yy = image(1, 0) + image(-1, 0) - 2 * image(0, 0)
    taps = _DERIVATIVE_TAPS.items()
    image_xy = sum(tap_y * tap_x * image(dy, dx) for dy, tap_y in taps for dx, tap_x in taps)

    def contract_hessian(u_x: Array, u_y: Array, v_x: Array, v_y: Array) -> Array:
        return u_x * image_xx + v_y * image_yy + (u_y + v_x) * image_xy

    if isinstance(variance, Covariance):
        xx, yy, xy = variance
        stretch = contract_hessian(
            u_x * xx + u_y * xy, u_x * xy + u_y * yy, v_x * xx + v_y * xy, v_x * xy + v_y * yy
        )
    else:
        stretch = variance * contract_hessian(u_x, u_y, v_x, v_y)
    return crop_halo(aligned.b - aligned.a, RESIDUAL_HALO) + stretch + (u_x + v_y) * image(0, 0)
