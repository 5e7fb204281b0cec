"""The paper's degradation: blur, downsampling and noise, with random parameters and in random order."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from uraft_jax.data.random_scalars import Range, ScalarSampler
from uraft_jax.errors import UraftError
from uraft_jax.ops.filters import get_shifted_views
from uraft_jax.ops.fusion import fusion_barrier

SCALE = 4
"""The ratio of the high resolution to the low resolution."""
DOWNSAMPLING_METHODS = ("nearest", "bilinear", "bicubic")
_KERNEL_RADIUS_IN_SIGMAS = 2.4


class DegradationParams(NamedTuple):
    """The sampled degradation of one image."""

    sort_keys: Array
    """(3,): one each for blur, downsampling and noise, which are applied in ascending order of key."""
    angle: Array
    """The direction of the blur's first principal axis, in radians from x towards y."""
    eigenvalues: Array
    """(2,): the blur's variances along its principal axes, in square high-resolution pixels."""
    method_index: Array
    """An index into `DOWNSAMPLING_METHODS`."""
    additive_sigma: Array
    """The noise's sigma is `additive_sigma + multiplicative_sigma * intensity`. One of the two is 0."""
    multiplicative_sigma: Array


@dataclass(frozen=True)
class ShuffledDegradation:
    """Anisotropic Gaussian blur, downsampling and Gaussian noise, in random order."""

    eigenvalues: Range = (0.2, 8.0)
    """The blur's variances along its principal axes, in square high-resolution pixels."""
    additive_noise: Range = (0.0, 0.1)
    """Sigma, where white is 1."""
    multiplicative_noise: Range = (0.0, 0.2)
    """Sigma as a fraction of the intensity."""

    def __post_init__(self) -> None:
        for key, lower_bound in (("eigenvalues", 0.01), ("additive_noise", 0), ("multiplicative_noise", 0)):
            low, high = getattr(self, key)
            if not lower_bound <= low <= high <= 100:
                raise UraftError(f"{key} must satisfy {lower_bound} <= min <= max <= 100; got ({low}, {high})")

    def __call__(self, image: Array, key: Array) -> Array:
        """Degrade an image with randomly sampled parameters.

        Args:
            image: (y, x, 3) intensities from 0 to 1.
            key: The random key of the parameters and of the noise.

        Returns:
            (y / 4, x / 4, 3) intensities from 0 to 1, quantised to 8 bits.
        """
        params_key, noise_key = jax.random.split(key)
        return self.degrade_image(image, self.sample_params(params_key), noise_key)

    def sample_params(self, key: Array) -> DegradationParams:
        """Sample the order and the parameters of the three operations uniformly."""
        sampler = ScalarSampler(key)
        is_additive = sampler.bernoulli(0.5)
        return DegradationParams(
            sort_keys=jnp.stack([sampler.uniform() for _ in range(3)]),
            angle=sampler.uniform(0, np.pi),
            eigenvalues=jnp.stack([sampler.uniform(*self.eigenvalues) for _ in range(2)]),
            method_index=sampler.uniform(0, len(DOWNSAMPLING_METHODS)).astype(int),
            additive_sigma=is_additive * sampler.uniform(*self.additive_noise),
            multiplicative_sigma=(1 - is_additive) * sampler.uniform(*self.multiplicative_noise),
        )

    def degrade_image(self, image: Array, params: DegradationParams, noise_key: Array) -> Array:
        """Apply `params` to a (y, x, 3) image.

        Shapes must be static, so each resolution has a noise-blur-noise stage whose steps are enabled by flags.
        """
        blur_order, downsample_order, noise_order = params.sort_keys
        blur_at_high, noise_at_high = blur_order < downsample_order, noise_order < downsample_order
        # Exactly one of the four noise steps is enabled, so they can all use the same random field.
        noise = fusion_barrier(jax.random.normal(noise_key, image.shape))

        def add_noise(image: Array, enabled: Array) -> Array:
            sigma = enabled * (params.additive_sigma + params.multiplicative_sigma * image)
            return image + sigma * noise[: image.shape[0], : image.shape[1]]

        def apply_stage(image: Array, pixel_size: int, blur_enabled: Array, noise_enabled: Array) -> Array:
            radius = int(np.ceil(_KERNEL_RADIUS_IN_SIGMAS * np.sqrt(self.eigenvalues[1]) / pixel_size))
            kernel = create_gaussian_kernel(params.angle, params.eigenvalues / pixel_size**2, radius)
            image = add_noise(image, noise_enabled & (noise_order < blur_order))
            image = jnp.where(blur_enabled, _blur_image(image, kernel), image)
            return fusion_barrier(add_noise(image, noise_enabled & (noise_order >= blur_order)))

        high = apply_stage(image, 1, blur_at_high, noise_at_high)
        candidates = (downsample_image(high, method) for method in DOWNSAMPLING_METHODS)
        low = jax.lax.select_n(params.method_index, *candidates)
        return quantise_image(apply_stage(low, SCALE, ~blur_at_high, ~noise_at_high))


@dataclass(frozen=True)
class BicubicDegradation:
    """Bicubic downsampling only: the conventional training pairs, which are the paper's baseline."""

    def __call__(self, image: Array, key: Array) -> Array:
        return quantise_image(downsample_image(image, "bicubic"))


Degradation = ShuffledDegradation | BicubicDegradation
DEGRADATIONS = {"shuffled": ShuffledDegradation, "bicubic": BicubicDegradation}


def create_gaussian_kernel(angle: Array, eigenvalues: Array, radius: int) -> Array:
    """Create a rotated anisotropic Gaussian of shape (2 radius + 1, 2 radius + 1) that sums to 1."""
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    rotated_x, rotated_y = x * jnp.cos(angle) + y * jnp.sin(angle), y * jnp.cos(angle) - x * jnp.sin(angle)
    kernel = jnp.exp(-0.5 * (rotated_x**2 / eigenvalues[0] + rotated_y**2 / eigenvalues[1]))
    return kernel / kernel.sum()


def downsample_image(image: Array, method: str) -> Array:
    """Resize (y, x, 3) to (y / 4, x / 4, 3). Bilinear and bicubic are antialiased, as in Pillow and MATLAB."""
    height, width, channels = image.shape
    return jax.image.resize(image, (height // SCALE, width // SCALE, channels), method)


def upsample_bicubic(images: Array) -> Array:
    """Resize (batch, y, x, 3) to (batch, 4 y, 4 x, 3) by bicubic interpolation."""
    batch_size, height, width, channels = images.shape
    return jax.image.resize(images, (batch_size, SCALE * height, SCALE * width, channels), "bicubic")


def quantise_image(image: Array) -> Array:
    """Clip to [0, 1] and round to the 256 levels of an 8-bit file."""
    return jnp.round(image.clip(0, 1) * 255) / 255


def _blur_image(image: Array, kernel: Array) -> Array:
    """Correlate each channel of (y, x, 3) with `kernel`, replicating the edges."""
    radius, kernel = len(kernel) // 2, fusion_barrier(kernel)
    get_view = get_shifted_views(jnp.moveaxis(image, -1, 0)[..., None], radius)
    taps = (
        kernel[row, column] * get_view(row - radius, column - radius) for row, column in np.ndindex(kernel.shape)
    )
    return jnp.moveaxis(fusion_barrier(jnp.asarray(sum(taps)))[..., 0], 0, -1)
