"""Random kinematic displacement fields, which resemble real flows but solve no equation of motion."""

from dataclasses import dataclass
from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array

from uraft_jax.data.noise import sample_frame_noise
from uraft_jax.data.random_scalars import Range, ScalarSampler


class Flow(Protocol):
    """A frozen dataclass that samples displacement fields."""

    @property
    def max_displacement(self) -> float:
        """The upper bound on the displacement magnitude, in pixels."""

    def __call__(self, key: Array, height: int, width: int) -> Array:
        """Sample a (height, width, 2) displacement field in pixels, anchored at the midpoint."""


@dataclass(frozen=True)
class RandomFlow:
    """A sum of eddies and fronts, a curved shear layer or jet, a vortex and a drift, with random weights."""

    max_displacement: float = 10.0
    """In pixels. Most fields stay well below it."""
    gradient: Range = (0.015, 0.35)
    """The root-mean-square displacement gradient, in pixels per pixel, sampled log-uniformly."""
    turbulent: float = 0.65
    """The fraction of fields that eddies dominate; the others are laminar."""

    def __call__(self, key: Array, height: int, width: int) -> Array:
        sampler_key, eddy_key = jax.random.split(key)
        sampler = ScalarSampler(sampler_key)
        turbulent = sampler.bernoulli(self.turbulent)
        gradient = sampler.log_uniform(*self.gradient)
        eddy_weight = jnp.where(turbulent, 1.0, sampler.log_uniform(0.003, 0.2))
        layer_weight = jnp.where(turbulent, sampler.bernoulli(0.3) * sampler.uniform(), sampler.uniform(0.0, 1.5))
        field = eddy_weight * sample_eddies(eddy_key, sampler, height, width, smooth=1 - turbulent)
        field += layer_weight * sample_shear_layer(sampler, height, width)
        field += sampler.bernoulli(0.2) * sampler.uniform(-1.5, 1.5) * sample_vortex(sampler, height, width)
        field = gradient * (field - sampler.uniform() * field.mean((1, 2), keepdims=True))
        drift = jnp.stack(sampler.direction()) * self.max_displacement * sampler.uniform() ** 3
        field += drift[:, None, None]
        max_magnitude = jnp.sqrt(jnp.square(field).sum(0).max())
        field = field * self.max_displacement / jnp.maximum(max_magnitude, self.max_displacement)
        return jnp.moveaxis(field, 0, -1)


def sample_eddies(key: Array, sampler: ScalarSampler, height: int, width: int, smooth: Array) -> Array:
    """Sample (2, y, x) turbulence with unit root-mean-square gradient. `smooth` = 1 keeps only large eddies."""
    ky, kx = jnp.fft.fftfreq(height)[:, None], jnp.fft.rfftfreq(width)
    cos, sin = sampler.direction()
    stretch = 1 + 0.9 * sampler.uniform() ** 2
    k = jnp.hypot((kx * cos + ky * sin) * stretch, (ky * cos - kx * sin) / stretch)
    min_wavenumber = 1 / sampler.log_uniform(40, 200)
    min_wavelength = jnp.where(smooth, sampler.log_uniform(40, 120), sampler.log_uniform(5, 40))
    damping = jnp.exp(-jnp.minimum((k * min_wavelength) ** 1.5, 30))
    log_k = jnp.log(jnp.hypot(k, min_wavenumber))

    noise = sample_frame_noise(key, (4, *k.shape)).reshape(2, 2, *k.shape)
    white_noise = jax.lax.complex(noise[0], noise[1])
    # A nonlinear map of a smooth scalar adds the fronts, filaments and intermittency that Gaussian noise lacks.
    spectrum = white_noise[0] * jnp.exp(-sampler.uniform(1.5, 3.0) * log_k) * damping
    scalar = jnp.fft.irfft2(spectrum, (height, width))
    scalar = (scalar - scalar.mean()) / scalar.std()
    folded = jnp.sin(sampler.uniform(0.1, 2.5) * scalar + sampler.uniform(-1, 1))
    folded = jnp.tanh(sampler.log_uniform(0.3, 4) * folded) + sampler.uniform(0, 0.3) * scalar * jnp.abs(scalar)
    # Exponent 1 treats the scalar as surface buoyancy, 2 as vorticity.
    stream = jnp.fft.rfft2(folded) * jnp.exp(-sampler.uniform(0.8, 2.0) * log_k) * damping
    # A planar section of a three-dimensional flow has non-zero in-plane divergence.
    potential = jnp.abs(stream) * white_noise[1] * sampler.bernoulli(0.4) * sampler.uniform(0.1, 0.6)
    spectra = jnp.stack([ky * stream + kx * potential, ky * potential - kx * stream])
    field = jnp.fft.irfft2(1j * spectra, (height, width))
    power = sum(jnp.square(jnp.diff(field, axis=axis)).sum(0).mean() for axis in (1, 2))
    return field / jnp.sqrt(power + 1e-30)


def _sample_offsets(sampler: ScalarSampler, height: int, width: int) -> tuple[Array, Array]:
    """Return x (1, width) and y (height, 1) relative to a random point in the frame."""
    x = jnp.arange(width)[None] - sampler.uniform(0, width)
    y = jnp.arange(height)[:, None] - sampler.uniform(0, height)
    return x, y


def sample_shear_layer(sampler: ScalarSampler, height: int, width: int) -> Array:
    """Sample a (2, y, x) divergence-free mixing layer, jet or boundary layer along sinusoidal streamlines."""
    x, y = _sample_offsets(sampler, height, width)
    cos, sin = sampler.direction()
    streamwise, normal = x * cos + y * sin, y * cos - x * sin
    wavenumber, slope = 2 * jnp.pi / sampler.log_uniform(80, 800), 0.5 * sampler.uniform() ** 2
    phase = wavenumber * streamwise + sampler.uniform(0, 2 * jnp.pi)
    thickness = sampler.log_uniform(7, 70)
    depth = (normal + slope / wavenumber * jnp.sin(phase)) / thickness
    tanh_profile = jnp.tanh(depth)
    profile = (
        sampler.uniform(-1, 1) * tanh_profile
        + sampler.uniform(-1, 1) * (1 - tanh_profile**2)
        + sampler.uniform(-0.2, 0.2) * depth
    )
    speed = 2 * thickness * jnp.where(sampler.bernoulli(0.25), jnp.maximum(tanh_profile, 0), profile)
    normal_speed = -slope * jnp.cos(phase) * speed
    return jnp.stack([speed * cos - normal_speed * sin, speed * sin + normal_speed * cos])


def sample_vortex(sampler: ScalarSampler, height: int, width: int) -> Array:
    """Sample a (2, y, x) vortex with unit angular velocity at its centre."""
    x, y = _sample_offsets(sampler, height, width)
    angular_velocity = 1 / (1 + (x**2 + y**2) / sampler.log_uniform(6, 80) ** 2)
    return jnp.stack([-y * angular_velocity, x * angular_velocity])
