"""Simulate illumination, sensor and compression effects on rendered particle images."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from uraft_jax.data.noise import sample_frame_noise
from uraft_jax.data.random_scalars import Range, ScalarSampler
from uraft_jax.ops.resize import pad_to_multiple

_JPEG_BLOCK_SIZE = 8


@dataclass(frozen=True)
class Camera:
    """The settings of the imaging simulation."""

    noise: Range = (0.0, 0.08)
    """The standard deviation of the sensor noise, as a fraction of full scale. Sampling favours small values."""
    faults: float = 0.5
    """The fraction of pairs with imaging faults, each applied at random: non-uniform illumination, unequal
    pulses, haze, reflections, fixed-pattern noise, hot pixels, overexposure and JPEG compression."""
    obstacles: float = 0.2
    """The fraction of pairs with a wall or a circular region without particles."""


def sample_boundary_distance(sampler: ScalarSampler, height: int, width: int) -> Array:
    """Sample the (y, x) signed distance in pixels to a random circle; a large one approximates a straight wall."""
    cos, sin = sampler.direction()
    x = jnp.arange(width) - width * sampler.uniform(0.1, 0.9)
    y = jnp.arange(height)[:, None] - height * sampler.uniform(0.1, 0.9)
    radius = sampler.log_uniform(8, 3000)
    return jnp.hypot(x - radius * cos, y - radius * sin) - radius


def sample_smooth_field(sampler: ScalarSampler, height: int, width: int) -> Array:
    """Sample a low-frequency (y, x) field between -1 and 1."""

    def sample_sine(size: int) -> Array:
        return jnp.sin(jnp.arange(size) / sampler.log_uniform(10, 150) + sampler.uniform(0, 2 * jnp.pi))

    return sample_sine(height)[:, None] * sample_sine(width)


def sample_seeding(key: Array, camera: Camera, height: int, width: int) -> Array:
    """Sample the (y, x) relative particle density, from 0 to 1."""
    sampler = ScalarSampler(key)
    blocked = sampler.bernoulli(camera.obstacles) * (sample_boundary_distance(sampler, height, width) < 0)
    depletion = (
        sampler.bernoulli(camera.faults / 2)
        * sampler.uniform()
        * (1 + sample_smooth_field(sampler, height, width))
        / 2
    )
    return (1 - blocked) * (1 - depletion)


def simulate_jpeg(frames: Array, step: Array) -> Array:
    """Quantise the DCT coefficients of each 8 x 8 block of `frames` (n, y, x); `step` is the finest step."""
    frame_count, height, width = frames.shape
    frequency = np.arange(_JPEG_BLOCK_SIZE)
    basis = np.cos(np.pi * frequency[:, None] * (frequency + 0.5) / _JPEG_BLOCK_SIZE)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    padded = pad_to_multiple(frames[..., None], _JPEG_BLOCK_SIZE)
    blocks = padded.reshape(
        frame_count, -1, _JPEG_BLOCK_SIZE, padded.shape[2] // _JPEG_BLOCK_SIZE, _JPEG_BLOCK_SIZE
    )
    steps = step * (1 + (frequency[:, None, None] + frequency) / 2)
    rounded = jnp.round(jnp.einsum("ai,nyixj,bj->nyaxb", basis, blocks, basis) / steps) * steps
    return jnp.einsum("ai,nyaxb,bj->nyixj", basis, rounded, basis).reshape(padded.shape[:3])[:, :height, :width]


def simulate_camera(key: Array, camera: Camera, intensity: Array) -> Array:
    """Apply imaging faults, sensor noise and 8-bit quantisation to one pair.

    Args:
        key: The random key.
        camera: The settings.
        intensity: (2, y, x) rendered particle intensities, where 1 saturates.

    Returns:
        (2, y, x) frames from 0 to 1, in multiples of 1 / 255.
    """
    sampler_key, noise_key = jax.random.split(key)
    sampler = ScalarSampler(sampler_key)
    shape = intensity.shape[1:]
    unit_noise = sample_frame_noise(noise_key, (3, *shape))
    low, high = camera.noise
    has_faults = sampler.bernoulli(camera.faults)
    noise_sigma = low + (high - low) * sampler.uniform() ** jnp.where(has_faults, 1.5, 8.0)
    if camera.faults:
        intensity = _apply_faults(sampler, has_faults, intensity, fixed_pattern=unit_noise[2])
    # Half of the variance at mid-grey is shot noise.
    frames = intensity + noise_sigma * jnp.sqrt(0.5 + jnp.maximum(intensity, 0)) * unit_noise[:2]
    if camera.faults:
        frames = jnp.where(
            has_faults * sampler.bernoulli(0.25),
            simulate_jpeg(jnp.clip(frames, 0, 1), sampler.uniform(0.005, 0.04)),
            frames,
        )
    return jnp.round(jnp.clip(frames, 0, 1) * 255) / 255


def _apply_faults(sampler: ScalarSampler, has_faults: Array, intensity: Array, fixed_pattern: Array) -> Array:
    """Apply random faults to `intensity` (2, y, x) if `has_faults` is 1. `fixed_pattern` (y, x) is unit noise."""
    shape = intensity.shape[1:]

    def sample_amplitude(probability: float, maximum: float) -> Array:
        return has_faults * sampler.bernoulli(probability) * sampler.uniform(0, maximum)

    pulse_sign = jnp.array([-1.0, 1.0])[:, None, None]
    pulse_imbalance = (
        pulse_sign
        * sample_amplitude(0.7, 0.4)
        * (sampler.uniform(-1, 1) + sample_smooth_field(sampler, *shape) / 2)
    )
    exposure = jnp.exp(
        sample_amplitude(0.6, 1.2) * sample_smooth_field(sampler, *shape)
        + sample_amplitude(0.2, 1.2)
        + pulse_imbalance
    )
    haze = sample_amplitude(0.7, 0.15) * (1.5 + sample_smooth_field(sampler, *shape))
    reflection_profile = jnp.exp(
        -jnp.minimum(jnp.square(sample_boundary_distance(sampler, *shape) / sampler.log_uniform(0.8, 8)), 30)
    )
    reflection = sample_amplitude(0.25, 1.2) * reflection_profile * (1 + sampler.uniform(0, 0.3) * fixed_pattern)
    hot_pixels = sample_amplitude(0.2, 1.0) * (fixed_pattern > sampler.uniform(2.7, 3.7))
    black_level = sample_amplitude(0.2, 0.1)
    return (
        exposure * (intensity + haze + reflection)
        + sample_amplitude(0.4, 0.04) * fixed_pattern
        + hot_pixels
        - black_level
    )
