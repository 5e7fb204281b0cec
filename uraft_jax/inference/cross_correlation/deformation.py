"""Deforming both frames by half the displacement, with Lanczos interpolation over 8 x 8 pixels."""

from collections.abc import Sequence
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uraft_jax.ops.contrast import compute_local_mean
from uraft_jax.ops.filters import filter_separable
from uraft_jax.ops.fusion import fusion_barrier
from uraft_jax.ops.sampling import interpolate_image

_LOBES = 4
_DEGREE = 6
_PARTICLE_TAPS = np.array([1, 4, 6, 4, 1]) / 16


def _fit_weights() -> np.ndarray:
    """Fit (tap, power) polynomials in t - 1/2, highest power first, to within 1e-4. Sines cost more."""
    t = (1 - np.cos(np.linspace(0, np.pi, 33))) / 2
    distance = t[:, None] - np.arange(1 - _LOBES, _LOBES + 1)
    kernel = np.sinc(distance) * np.sinc(distance / _LOBES)
    return np.polyfit(t - 0.5, kernel / kernel.sum(1, keepdims=True), _DEGREE).T


def compute_lanczos_weights(t: Array) -> Sequence[Array]:
    """Return the weights of the eight pixels around a position whose fractional part is `t`. They sum to 1."""
    centred = t - 0.5
    return [reduce(lambda total, term: total * centred + term, powers.tolist()) for powers in _fit_weights()]


def deform_frames(a: Array, b: Array, u: Array, v: Array) -> tuple[Array, Array]:
    """Warp (y, x) frames by -1/2 and +1/2 of `u` and `v` (1, y, x); both are 0 where either is out of bounds."""
    height, width = a.shape
    x, y = jnp.arange(width), jnp.arange(height)[:, None]
    inside = (abs(u) / 2 <= jnp.minimum(x, width - 1 - x)) & (abs(v) / 2 <= jnp.minimum(y, height - 1 - y))

    def warp_frame(frame: Array, fraction: float) -> Array:
        warped = interpolate_image(
            frame[None, ..., None], x + fraction * u, y + fraction * v, compute_lanczos_weights
        )
        return jnp.where(inside, warped[..., 0], 0)[0]

    return fusion_barrier((warp_frame(a, -0.5), warp_frame(b, 0.5)))


def attenuate_unpaired(a: Array, b: Array, threshold: float) -> tuple[Array, Array]:
    """Attenuate deformed (y, x) frames where their squared difference exceeds `threshold` times its local mean.

    A particle that appears in only one frame biases the peak towards whichever neighbour it overlaps in the other.
    """
    difference = fusion_barrier(filter_separable(jnp.square(a - b)[None, ..., None], _PARTICLE_TAPS))
    excess = difference / (threshold * compute_local_mean(difference) + 1e-3)
    weight = fusion_barrier(lax.rsqrt(1 + excess**2)[0, ..., 0])
    return fusion_barrier((a * weight, b * weight))
