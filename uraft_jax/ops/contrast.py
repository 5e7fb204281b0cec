"""Contrast normalisation: removing the illumination from a frame, so that only the particle pattern is left."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.ops.extrema import compute_minimum
from uraft_jax.ops.filters import apply_gaussian_blur
from uraft_jax.ops.fusion import compute_frame_mean, fusion_barrier
from uraft_jax.ops.resize import downsample_by_two, pool_blocks, upsample_blocks

_BLOCK_SIZE = 4
# Below this fraction of the frame's typical contrast a region is not amplified further.
_CONTRAST_FLOOR = 0.15
# As a fraction of the mean intensity. It keeps the square root from amplifying the noise of the darkest pixels.
_INTENSITY_OFFSET = 0.1
_MAX_COMMON_INTENSITY = 2.75  # standard deviations; much less would also suppress particles at rest


def compute_local_mean(image: Array, sigma: float = 8.0) -> Array:
    """Compute a Gaussian mean of (batch, y, x, 1) over `sigma` pixels, on blocks for speed."""
    height, width = image.shape[1:3]
    blurred = apply_gaussian_blur(pool_blocks(image, _BLOCK_SIZE), sigma / _BLOCK_SIZE)
    return upsample_blocks(blurred, _BLOCK_SIZE, 2)[:, :height, :width]


def normalise_intensity(frame: Array) -> Array:
    """Scale (batch, y, x, 1) to minimum 0 and mean 1. A constant frame gives zeros, with a zero gradient."""
    minimum = fusion_barrier(compute_minimum(fusion_barrier(frame.reshape(len(frame), -1)))).reshape(-1, 1, 1, 1)
    intensity = frame - minimum
    mean = compute_frame_mean(intensity)
    return fusion_barrier(intensity / jnp.where(mean == 0, jnp.inf, mean))


def soft_clip(image: Array, limit: float) -> Array:
    """Saturate large values smoothly at +-`limit`, and leave small ones unchanged."""
    return image * lax.rsqrt(1 + (image / limit) ** 2)


def normalise_contrast(frame: Array) -> Array:
    """Give (batch, y, x, 1) local mean 0 and local variance near 1, whatever its gain and offset."""
    detail = fusion_barrier(frame - compute_local_mean(frame))
    variance = fusion_barrier(jnp.maximum(compute_local_mean(detail**2), 0))
    typical_contrast = compute_frame_mean(_compute_safe_sqrt(variance[:, ::_BLOCK_SIZE]))
    return detail * lax.rsqrt(variance + (_CONTRAST_FLOOR * typical_contrast) ** 2 + 1e-10)


class Pyramid(NamedTuple):
    """Contrast-normalised frames at three resolutions, each (batch, y, x, 1)."""

    full: Array
    """From the square root of the intensity, which widens a Gaussian, so that tiny particles alias less."""
    half: Array
    """Binned 2 x 2, from the intensity itself: a square root would raise the noise against sparse particles."""
    quarter: Array
    """Binned 4 x 4."""


def build_pyramid(frame: Array) -> Pyramid:
    """Normalise frames and bin them.

    Args:
        frame: (batch, y, x, 1) floating-point intensities of any gain and offset.

    Returns:
        The frames at full, half and quarter resolution, with variance near 1.
    """
    intensity = normalise_intensity(frame)
    full = fusion_barrier(normalise_contrast(fusion_barrier(jnp.sqrt(intensity + _INTENSITY_OFFSET))))
    return Pyramid(full, *_bin_intensity(intensity))


def build_search_images(pair: Pyramid) -> Array:
    """Amplify the high intensities of frames A and B, joined along the batch axis, and bin them 4 x 4.

    A high power separates tiny particles from noise and from nearby glare. It would also amplify hot pixels, which
    match at zero displacement, so the excess common to both frames is subtracted first. Adding the plain frames
    limits the effect of spots that only one frame has.
    """
    a, b = jnp.split(jnp.maximum(pair.full, 0), 2)
    common_excess = jnp.maximum(jnp.minimum(a, b) - _MAX_COMMON_INTENSITY, 0)
    _, amplified = _bin_intensity(jnp.concatenate([a - common_excess, b - common_excess]) ** 5)
    return 0.96 * amplified + 0.29 * pair.quarter  # unit variance, where the two are uncorrelated


def _bin_intensity(intensity: Array) -> tuple[Array, Array]:
    """Return the normalised images at half and at quarter resolution."""
    half = soft_clip(normalise_contrast(downsample_by_two(intensity)), 3.0)
    quarter = downsample_by_two(half)
    return half, quarter * lax.rsqrt(compute_frame_mean(quarter**2) + 1e-6)


@jax.custom_jvp
def _compute_safe_sqrt(x: Array) -> Array:
    """Compute a square root whose derivative at 0, as in a black region, is 0 instead of infinite."""
    return jnp.sqrt(x)


_compute_safe_sqrt.defjvps(lambda tangent, root, _: tangent / jnp.where(root == 0, jnp.inf, 2 * root))
