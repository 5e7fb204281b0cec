"""Image quality metrics, averaged over pixels and colour channels."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from uraft_jax.ops.filters import crop_halo, filter_separable
from uraft_jax.ops.fusion import compute_frame_mean

SSIM_WINDOW_SIZE = 11
_SSIM_RADIUS = SSIM_WINDOW_SIZE // 2
_GAUSSIAN_TAPS = np.exp(-0.5 * ((np.arange(SSIM_WINDOW_SIZE) - _SSIM_RADIUS) / 1.5) ** 2)


def compute_mse(images: Array, targets: Array) -> Array:
    """Compute the (batch,) mean squared error between two (batch, y, x, channel) arrays."""
    return compute_frame_mean((images - targets) ** 2).ravel()


def compute_psnr(images: Array, targets: Array) -> Array:
    """Compute the peak signal-to-noise ratio.

    Args:
        images: (batch, y, x, 3) intensities from 0 to 1.
        targets: The ground truth, of the same shape.

    Returns:
        (batch,) values in dB, capped at 100 so that one exact image does not make a mean infinite.
    """
    return -10 * jnp.log10(jnp.maximum(compute_mse(images, targets), 1e-10))


def compute_ssim(images: Array, targets: Array) -> Array:
    """Compute the structural similarity of Wang et al. (2004), with a Gaussian window of sigma 1.5 pixels.

    Args:
        images: (batch, y, x, 3) intensities from 0 to 1. Both sides must be at least `SSIM_WINDOW_SIZE`.
        targets: The ground truth, of the same shape.

    Returns:
        (batch,) means over the windows that lie entirely inside the image.
    """
    image_mean, target_mean = _compute_local_mean(images), _compute_local_mean(targets)
    mean_product, squared_mean_sum = image_mean * target_mean, image_mean**2 + target_mean**2
    covariance = _compute_local_mean(images * targets) - mean_product
    variance_sum = _compute_local_mean(images**2 + targets**2) - squared_mean_sum
    luminance = (2 * mean_product + 0.01**2) / (squared_mean_sum + 0.01**2)
    return compute_frame_mean(luminance * (2 * covariance + 0.03**2) / (variance_sum + 0.03**2)).ravel()


def _compute_local_mean(images: Array) -> Array:
    return crop_halo(filter_separable(images, _GAUSSIAN_TAPS / _GAUSSIAN_TAPS.sum()), _SSIM_RADIUS)
