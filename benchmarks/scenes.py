"""Synthetic image pairs with exact imaging conditions, and analytic flows that no model was trained on."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from uraft_jax.data.particles import render_particles

Flow = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps x and y, which broadcast together, to the (..., 2) displacement in px whose midpoint is (x, y)."""

_WAVE_COUNT = 8
_WAVELENGTH_RANGE = (48, 256)  # px
_MAX_EDDY_DISPLACEMENT = 2.0  # px, added to the drift
_PEAK_INTENSITY, _SHEET_DEPTH = 0.8, 1.2
_MAX_SATURATED_PERCENT = 0.5  # of the pixels; the exposure is reduced at high seeding density
_PARTICLE_COUNT_MULTIPLE = 4096  # padding with zero-intensity particles limits recompilation

_render = jax.jit(render_particles, static_argnames=("height", "width", "radius"))


class Scene(NamedTuple):
    density: float = 0.05
    """Seeding density in particles per pixel."""
    diameter: float = 3.0
    """Particle image diameter in px, at 1/e^2 of the peak."""
    noise: float = 0.01
    """Standard deviation of the noise, as a fraction of full scale."""
    displacement: float = 8.0
    """Maximum displacement in px of `create_eddy_flow`."""


class Pair(NamedTuple):
    frame_a: np.ndarray
    """(y, x) uint8."""
    frame_b: np.ndarray
    truth: np.ndarray
    """(y, x, 2) displacement in px, at the midpoint."""


def create_eddy_flow(max_displacement: float, seed: int) -> Flow:
    """Create a drift in a random direction plus divergence-free plane waves, at most `max_displacement` px."""
    rng = np.random.default_rng([seed, 0])
    drift_angle = rng.uniform(0, 2 * np.pi)
    angle, phase = rng.uniform(0, 2 * np.pi, (2, _WAVE_COUNT))
    wavenumber = 2 * np.pi / np.geomspace(*_WAVELENGTH_RANGE, _WAVE_COUNT)
    eddy_limit = min(_MAX_EDDY_DISPLACEMENT, max_displacement / 2)
    drift = (max_displacement - eddy_limit) * np.array([np.cos(drift_angle), np.sin(drift_angle)])
    # The waves are transverse. Their sum rarely exceeds a third of its bound, and tanh limits it where it does.
    amplitudes = 2.5 / _WAVE_COUNT * np.stack([-np.sin(angle), np.cos(angle)], -1)

    def flow(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        phases = [x[..., None] * wavenumber * np.cos(angle) + phase, y[..., None] * wavenumber * np.sin(angle)]
        eddies = np.sin(np.float32(phases[0]) + np.float32(phases[1])) @ np.float32(amplitudes)
        magnitude = np.hypot(eddies[..., :1], eddies[..., 1:]) + 1e-9
        return np.float32(drift) + eddy_limit * eddies * np.tanh(magnitude) / magnitude

    return flow


def create_uniform_flow(u: float) -> Flow:
    return lambda x, y: np.broadcast_to([u, 0.0], (*np.broadcast_shapes(x.shape, y.shape), 2))


def create_shear_wave(wavelength: float, amplitude: float, phase: float) -> Flow:
    """Create a flow whose u is a sine of y, with `wavelength` and `amplitude` in px."""
    return lambda x, y: (
        create_uniform_flow(amplitude)(x, y) * np.sin(2 * np.pi * y / wavelength + phase)[..., None]
    )


def render_scene(scene: Scene, shape: tuple[int, int], seed: int, flow: Flow | None = None) -> Pair:
    """Render an image pair with its ground truth.

    Args:
        scene: The imaging conditions.
        shape: (height, width) in px.
        seed: Seeds the particles, the noise and the default flow.
        flow: The displacement field; `create_eddy_flow` if None.

    Returns:
        Two (y, x) uint8 frames and the (y, x, 2) displacement in px at the midpoint.
    """
    flow = flow or create_eddy_flow(scene.displacement, seed)
    rng = np.random.default_rng([seed, 1])
    height, width = shape
    radius = 4 * math.ceil(scene.diameter / 4)
    border = scene.displacement / 2 + radius  # so that particles enter as well as leave
    particle_count = round(scene.density * (height + 2 * border) * (width + 2 * border))
    padded_count = math.ceil(particle_count / _PARTICLE_COUNT_MULTIPLE) * _PARTICLE_COUNT_MULTIPLE
    x, y = (rng.uniform(-border, side + border, padded_count) for side in (width, height))
    peak = (
        _PEAK_INTENSITY
        * np.exp(-np.square(rng.uniform(0, _SHEET_DEPTH, padded_count)))
        * (np.arange(padded_count) < particle_count)
    )
    u, v = flow(x, y).T
    diameters_and_peaks = np.full(padded_count, scene.diameter), peak
    intensity = np.stack(
        [_render(x + t * u, y + t * v, *diameters_and_peaks, height, width, radius) for t in (-0.5, 0.5)]
    )
    intensity /= max(1.0, np.percentile(intensity[0], 100 - _MAX_SATURATED_PERCENT))
    intensity += scene.noise * rng.standard_normal(intensity.shape, np.float32)
    frame_a, frame_b = np.round(255 * intensity.clip(0, 1)).astype(np.uint8)
    return Pair(frame_a, frame_b, flow(np.arange(width)[None], np.arange(height)[:, None]))
