"""Fast per-pixel Gaussian noise. `jax.random.normal` takes longer than rendering all the particles."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uraft_jax.ops.fusion import fusion_barrier

_FRACTION_BITS = 23


def sample_frame_noise(key: Array, shape: tuple[int, ...]) -> Array:
    """Sample independent standard normal values of `shape` (frames, y, x).

    Each pixel's index is hashed with two words derived from `key`, in a quarter of Threefry's operations.
    """
    frame_count, height, width = shape
    seeds = fusion_barrier(jax.random.bits(key, (frame_count, 2), jnp.uint32))
    # One computation per frame, so that XLA eliminates unused frames.
    return jnp.stack(
        [fusion_barrier(_hash_to_normal(seed, height * width)).reshape(height, width) for seed in seeds]
    )


def _hash_to_normal(seed: Array, count: int) -> Array:
    bits = _mix_bits(_mix_bits(jnp.arange(count, dtype=jnp.uint32) ^ seed[0]) + seed[1])
    bin_indices = (bits >> (32 - _FRACTION_BITS)).astype(jnp.int32).astype(jnp.float32)
    # Use the bin centres, which exclude the singularities at -1 and 1.
    return math.sqrt(2) * lax.erf_inv((bin_indices + 0.5) * 2.0 ** (1 - _FRACTION_BITS) - 1)


def _mix_bits(word: Array) -> Array:
    """Apply MurmurHash3's finaliser, a bijection in which each input bit flips about half of the output bits."""
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B)
    word = (word ^ word >> 13) * np.uint32(0xC2B2AE35)
    return word ^ word >> 16
