"""Stream functions on the periodic unit square, interpolated from a grid."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from uraft_jax.ops.sampling import B_SPLINE, interpolate_image

_EDDY_GRID_SIZE = 128
_HALO = 3  # periodic padding in cells, larger than the radius of a cubic spline


def compute_wavenumbers(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return kx (1, size / 2 + 1) and ky (size, 1) of `rfft2`, in cycles per domain length."""
    return np.fft.rfftfreq(size, 1 / size)[None], np.fft.fftfreq(size, 1 / size)[:, None]


def build_periodic_spline(spectrum: Array) -> Callable[[Array, Array], Array]:
    """Build the cubic spline with period 1 through the square (y, x) grid whose `rfft2` is `spectrum`."""
    size = len(spectrum)
    response_x, response_y = ((2 + np.cos(2 * np.pi * k / size)) / 3 for k in compute_wavenumbers(size))
    coefficients = jnp.pad(jnp.fft.irfft2(spectrum / (response_x * response_y)), _HALO, "wrap")[None, ..., None]

    def evaluate_spline(x: Array, y: Array) -> Array:
        column, row = ((coordinate % 1 * size + _HALO)[None] for coordinate in (x, y))
        return interpolate_image(coefficients, column, row, B_SPLINE.compute_weights)[0, ..., 0]

    return evaluate_spline


def sample_eddy_stream(key: Array) -> Callable[[Array, Array], Array]:
    """Sample a stream function with random phases, unit root-mean-square speed and a k^(-5/3) energy spectrum."""
    k = np.hypot(*compute_wavenumbers(_EDDY_GRID_SIZE))
    amplitude = np.hypot(k, 3) ** (-7 / 3) * np.exp(-np.minimum((k / 30) ** 2, 20)) * (k > 0)
    amplitude *= _EDDY_GRID_SIZE / np.sqrt(2 * np.square(2 * np.pi * k * amplitude).sum())
    return build_periodic_spline(
        jnp.fft.rfft2(jax.random.normal(key, (_EDDY_GRID_SIZE, _EDDY_GRID_SIZE))) * amplitude
    )
