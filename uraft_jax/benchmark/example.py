"""A synthetic image pair of any shape with ground truth, cheap enough not to set a benchmark's peak memory."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from uraft_jax.data.camera import Camera, simulate_camera
from uraft_jax.data.particles import Particles, render_pair

_BORDER = 8  # px of padding around the frames, from which particles enter
_DRIFT, _VORTEX_AMPLITUDE, _WAVELENGTH = (3.0, -1.0), 2.0, 128.0  # px
_PARTICLES = Particles((0.05, 0.05), (3.0, 3.0), (0.1, 0.1), (0.8, 0.8), (1.2, 1.2), (0.0, 0.0), (0.0, 0.0))
_CAMERA = Camera(noise=(0.01, 0.01), faults=0, obstacles=0)


def generate_example_pair(height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Render an image pair of drifting Taylor-Green vortices.

    Args:
        height: Frame height in px.
        width: Frame width in px.

    Returns:
        Frames A and B, each (y, x) uint8, and the (y, x, 2) ground-truth displacement in px at the midpoint.
    """
    return jax.device_get(_render_example(height, width))


def compute_aee(u: ArrayLike, v: ArrayLike, truth: np.ndarray) -> float:
    """Compute the average endpoint error in px of (y, x) `u` and `v` against (y, x, 2) `truth`.

    A NaN vector counts as zero displacement.
    """
    return float(np.hypot(np.nan_to_num(u) - truth[..., 0], np.nan_to_num(v) - truth[..., 1]).mean())


@partial(jax.jit, static_argnums=(0, 1))
def _render_example(height: int, width: int) -> tuple[Array, Array, Array]:
    y, x = (2 * np.pi / _WAVELENGTH * np.arange(side + 2 * _BORDER) for side in (height, width))
    vortices = jnp.stack([jnp.outer(jnp.cos(y), jnp.sin(x)), -jnp.outer(jnp.sin(y), jnp.cos(x))], -1)
    flow = jnp.array(_DRIFT) + _VORTEX_AMPLITUDE * vortices
    particle_key, camera_key = jax.random.split(jax.random.key(0))
    intensity = render_pair(particle_key, _PARTICLES, flow, jnp.ones(flow.shape[:2]), _BORDER)
    frame_a, frame_b = jnp.round(255 * simulate_camera(camera_key, _CAMERA, intensity)).astype(jnp.uint8)
    return frame_a, frame_b, flow[_BORDER:-_BORDER, _BORDER:-_BORDER]
