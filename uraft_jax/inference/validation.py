"""From a model's prediction and its match with the frames to vectors, uncertainty and flags."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from uraft_jax.inference.match_quality import BLOCK, compute_match_quality, compute_residual_uncertainty
from uraft_jax.inference.seeding import detect_seeding
from uraft_jax.ops.fusion import fusion_barrier
from uraft_jax.ops.resize import repeat_blocks, upsample_blocks
from uraft_jax.schema import Flag

# The frames match where they correlate at least this well, in the narrow window and in the wide one.
_MIN_CORRELATION, _MIN_WIDE_CORRELATION = 0.2, 0.4
_STRONG_CORRELATION = 0.4  # in the narrow window
_REJECTED_WIDE_CORRELATION = 0.2  # below it a vector is rejected whatever its predicted uncertainty
# The maximum uncertainty of a valid vector, in pixels. On generated pairs each rejects about 1% of accurate ones.
_MAX_PREDICTED_SIGMA, _MAX_PREDICTED_SIGMA_UNMATCHED, _MAX_RESIDUAL_SIGMA = 0.33, 0.22, 0.43


class Fields(NamedTuple):
    """Each array is (batch, y, x). Vectors are at the midpoint, and NaN where masked or without particles."""

    u: Array
    """The displacement to the right, in pixels."""
    v: Array
    """The displacement downwards, in pixels."""
    uncertainty: Array
    """One sigma of a component, in pixels."""
    flags: Array
    """uint8 bits of `Flag`; 0 is a valid vector."""


def flag_vectors(frame_a: Array, frame_b: Array, flow: Array, sigma: Array | None, visible: Array) -> Fields:
    """Validate a predicted field against its frames.

    Args:
        frame_a, frame_b: (batch, y, x, 1) intensities from 0 to 1.
        flow: (batch, y, x, 2) midpoint displacements, in pixels.
        sigma: (batch, y, x, 1) the model's own uncertainty in pixels; None derives one from the frames.
        visible: (batch, y, x, 1), 0 on masked pixels and 1 elsewhere.
    """
    height, width = shape = frame_a.shape[1:3]
    quality = compute_match_quality(frame_a, frame_b, flow, visible)
    matched = (quality.correlation >= _MIN_CORRELATION) & (quality.wide_correlation >= _MIN_WIDE_CORRELATION)
    if sigma is None:
        log_sigma = jnp.log(compute_residual_uncertainty(quality, flow))
        sigma = jnp.exp(upsample_blocks(log_sigma, BLOCK, 2)[:, :height, :width])
        max_sigma = jnp.where(matched, _MAX_RESIDUAL_SIGMA, 0)
    else:  # a network can interpolate across a poor match, such as the strip where particles leave the frame
        max_sigma = jnp.select(
            [matched, quality.wide_correlation >= _REJECTED_WIDE_CORRELATION],
            [_MAX_PREDICTED_SIGMA, _MAX_PREDICTED_SIGMA_UNMATCHED],
        )
    rejected = fusion_barrier(~(sigma < repeat_blocks(max_sigma, BLOCK, shape)))

    # A flexible model can fit noise to a weak correlation, which must not count as faint particles.
    is_strong = matched & (quality.correlation >= _STRONG_CORRELATION)
    accepted = ~rejected[:, ::2, ::2]
    reliable = fusion_barrier(repeat_blocks(is_strong, BLOCK // 2, accepted.shape[1:3]) & accepted)
    unseeded = ~repeat_blocks(detect_seeding(frame_a, frame_b, reliable), 2, shape)

    masked = visible == 0
    flags = jnp.select(
        [masked, unseeded, rejected], [Flag.MASKED.value, Flag.NO_PARTICLES.value, Flag.POOR_MATCH.value]
    )
    u, v, sigma = (jnp.where(masked | unseeded, jnp.nan, each) for each in (flow[..., :1], flow[..., 1:], sigma))
    return Fields(u[..., 0], v[..., 0], sigma[..., 0], flags[..., 0].astype(jnp.uint8))
