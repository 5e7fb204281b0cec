"""Intensity scaling of (batch, y, x, 1) frames. Every sample is treated on its own."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from uraft_jax.ops.contrast import compute_local_mean
from uraft_jax.ops.extrema import compute_maximum, compute_minimum
from uraft_jax.ops.fusion import compute_frame_mean, fusion_barrier


def rescale_range(intensities: Any, minimum: Any, maximum: Any) -> Any:
    """Map `minimum` to 0 and `maximum` to 1, in NumPy or in JAX. If the two are equal, only subtract."""
    # A divisor of 1, unlike a tiny one, keeps the gradient of a constant frame finite.
    return (intensities - minimum) / (maximum - minimum + (maximum == minimum))


def scale_to_unit_range(frames: Array, reference: Array | None = None) -> Array:
    """Map the range of each frame of `reference`, by default of `frames` itself, to that from 0 to 1."""
    flat = fusion_barrier((frames if reference is None else reference).reshape(len(frames), -1))
    minimum, maximum = (extreme.reshape(-1, 1, 1, 1) for extreme in (compute_minimum(flat), compute_maximum(flat)))
    return fusion_barrier(rescale_range(frames, minimum, maximum))


def fill_masked_pixels(frames: Array, visible: Array) -> Array:
    """Replace the pixels where `visible` is 0 by the local mean intensity of those where it is 1.

    The result does not depend on the masked values, and is never below the darkest visible pixel.
    """
    frames = jnp.where(visible > 0, frames, 0)
    global_mean = compute_frame_mean(frames) / (compute_frame_mean(visible) + 1e-12)
    nearby_mean = (compute_local_mean(frames) + 1e-3 * global_mean) / (
        jnp.maximum(compute_local_mean(visible), 0) + 1e-3
    )
    minimum = compute_minimum(jnp.where(visible > 0, frames, global_mean).reshape(len(frames), 1, 1, -1))
    return jnp.where(visible > 0, frames, jnp.maximum(nearby_mean, minimum))
