"""Detecting the regions of a pair that contain tracer particles."""

import jax.numpy as jnp
from jax import Array

from uraft_jax.ops.filters import BINOMIAL, close_binary, filter_separable, get_shifted_views
from uraft_jax.ops.fusion import compute_frame_mean, fusion_barrier
from uraft_jax.ops.resize import pool_blocks

_MAX_GAPS = (32, 80)  # pixels: the widest gap that counts as seeded, in a dense frame and in a sparse one
_SPARSE_DENSITY = 0.018  # distinct particles per pixel
# Fractions of a typical particle's peak: above the first a peak is a particle, above the second if it is matched.
_BRIGHT_PEAK, _FAINT_PEAK = 0.25, 0.02


def detect_seeding(frame_a: Array, frame_b: Array, matched: Array) -> Array:
    """Find where both (batch, y, x, 1) frames have particles, with no gap too wide to be random.

    `matched` is true where the frames correlate, which distinguishes faint particles from sensor noise. It and
    the result are boolean (batch, ceil(y / 2), ceil(x / 2), 1).
    """
    binned = fusion_barrier(pool_blocks(jnp.concatenate([frame_a, frame_b]), 2))
    peaks = fusion_barrier(jnp.maximum(binned - filter_separable(binned, BINOMIAL), 0))
    typical_peak = compute_frame_mean(peaks**2) / (compute_frame_mean(peaks) + 1e-12) + 1e-5
    fraction = jnp.where(jnp.tile(matched, (2, 1, 1, 1)), _FAINT_PEAK, _BRIGHT_PEAK)
    is_particle = fusion_barrier(peaks > typical_peak * fraction)
    if_dense, if_sparse = (close_binary(is_particle, gap // 4) for gap in _MAX_GAPS)
    at = get_shifted_views(peaks, 1)
    highest_neighbour = jnp.maximum(jnp.maximum(at(0, 1), at(0, -1)), jnp.maximum(at(1, 0), at(-1, 0)))
    density = compute_frame_mean((is_particle & (peaks >= highest_neighbour)) / 4)
    is_sparse = density < _SPARSE_DENSITY * compute_frame_mean(if_sparse * 1.0)
    in_a, in_b = jnp.split(jnp.where(is_sparse, if_sparse, if_dense), 2)
    return in_a & in_b
