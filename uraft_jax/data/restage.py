"""Synthesise a pair with known displacement from a recorded pair, keeping its particles and noise.

The frames are first aligned by an estimate of their flow. Their remaining difference is noise, minus the component
that the estimate fitted as motion. Rotating that difference by 180 degrees keeps its spectrum but decorrelates it
from the particles, so it perturbs a zero displacement as camera noise does. A random flow then warps the frames.
"""

import jax.numpy as jnp
from jax import Array

from uraft_jax.contracts import Batch
from uraft_jax.losses.penalties import masked_mean
from uraft_jax.ops.anchor import convert_anchor
from uraft_jax.ops.filters import crop_halo
from uraft_jax.ops.fusion import compute_frame_mean
from uraft_jax.ops.halfway import (
    RESIDUAL_HALO,
    AlignedFrames,
    compute_rigid_residual,
    compute_splines,
    estimate_particle_covariance,
    warp_to_midpoint,
)
from uraft_jax.ops.intensity import scale_to_unit_range
from uraft_jax.ops.sampling import warp_image


def align_frames(frame_a: Array, frame_b: Array, flow: Array) -> AlignedFrames:
    """Warp both frames to the midpoint, so that the displacement between them is zero.

    Args:
        frame_a: (batch, y, x, 1) intensities.
        frame_b: (batch, y, x, 1) intensities.
        flow: (batch, y, x, 2) estimated displacement in pixels, at the midpoint.

    Returns:
        The aligned frames and their validity mask, cropped by `RESIDUAL_HALO` on every side.
    """
    frames, flow = jnp.concatenate([frame_a, frame_b]), jnp.moveaxis(flow, -1, 1)
    aligned = warp_to_midpoint(*compute_splines(frames - compute_frame_mean(frames)), flow)
    mean = crop_halo(aligned.a + aligned.b, RESIDUAL_HALO) / 2
    half_difference = compute_rigid_residual(aligned, flow, estimate_particle_covariance(aligned)) / 2
    return AlignedFrames(mean - half_difference, mean + half_difference, crop_halo(aligned.inside, RESIDUAL_HALO))


def restage_pairs(aligned: Batch, flow: Array) -> Batch:
    """Apply a known displacement to aligned pairs.

    Args:
        aligned: Pairs with zero displacement. Their margin must cover half of the largest displacement plus
            `RESIDUAL_HALO`.
        flow: (batch, y, x, 2) displacement in pixels, at the midpoint, including the margin.

    Returns:
        Pairs with intensities from 0 to 1 and `flow` as their ground truth, with the margin cropped.
    """
    a, b = (_standardise_frame(frame, aligned.mask) for frame in (aligned.frame_a, aligned.frame_b))
    mean, covariance = (a + b) / 2, estimate_particle_covariance(AlignedFrames(a, b, aligned.mask))
    # A warp deforms particle images, but real particles are rigid; subtract that deformation in advance.
    stretch = compute_rigid_residual(
        AlignedFrames(mean, mean, aligned.mask), jnp.moveaxis(flow, -1, 1), covariance
    )
    half_difference = (crop_halo(b - a, RESIDUAL_HALO)[:, ::-1, ::-1] - stretch) / 2
    mean, flow, halo = (
        crop_halo(mean, RESIDUAL_HALO),
        crop_halo(flow, RESIDUAL_HALO),
        aligned.margin - RESIDUAL_HALO,
    )

    def warp_frame(recorded: Array, sign: int) -> Array:
        warped = warp_image(
            mean + sign * half_difference, convert_anchor(-sign * flow, "midpoint", "frame_a") / 2, "spline"
        )
        return jnp.clip(scale_to_unit_range(crop_halo(warped, halo), recorded), 0, 1)

    mask = aligned.crop(aligned.mask * aligned.mask[:, ::-1, ::-1])
    return Batch(warp_frame(a, -1), warp_frame(b, 1), mask, crop_halo(flow, halo))


def _standardise_frame(frame: Array, mask: Array) -> Array:
    """Scale to mean 0 and variance 1 within `mask`, so that unequal pulse energies do not appear as noise."""
    centred = frame - masked_mean(frame, mask)[:, None, None, None]
    return centred / jnp.sqrt(masked_mean(centred**2, mask) + 1e-10)[:, None, None, None]
