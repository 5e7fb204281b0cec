"""The correlation plane of each pair of windows, and its peak."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uraft_jax.inference.cross_correlation.grid import Grid
from uraft_jax.ops.fusion import fusion_barrier

_CHUNK_PIXELS = 2**18  # pixels of windows transformed at once, which bounds the memory
_MIN_NEIGHBOUR = 0.02  # of the peak: the lower bound of a neighbour, so that it has a logarithm


def create_gaussian_weights(window: int, sigma: float) -> np.ndarray:
    """Return the (window,) weights along one axis; `sigma` is in half windows."""
    return np.exp(-0.5 * np.square((np.arange(window) - (window - 1) / 2) / (sigma * window / 2)))


def compute_correlation_planes(
    a: Array, b: Array, grid: Grid, radius: int, offsets: Array | None = None, weights: np.ndarray | None = None
) -> Array:
    """Correlate each window of `a` with that of `b`, giving (rows, columns, 2 radius + 1, 2 radius + 1) planes.

    The frames are (y, x) with a local mean of 0, as from `ops.contrast.normalise_contrast`, and are 0 outside.
    A plane is the circular correlation over the window's area, so planes of several pairs may be added.
    `offsets` (rows, columns, 2) are integer offsets (u, v) between the two windows, split evenly between them.
    `weights` (window,) multiply each window along each axis.
    """
    size, count = grid.window, grid.shape[0] * grid.shape[1]
    margin = size + grid.step  # a window that `dynamic_slice` stops at this margin is empty anyway
    a, b = fusion_barrier([jnp.pad(frame, margin) for frame in fusion_barrier((a, b))])
    corners = jnp.stack(jnp.meshgrid(grid.get_starts(1), grid.get_starts(0)), -1) + margin
    offsets = jnp.zeros_like(corners) if offsets is None else offsets
    corners = jnp.stack([corners - offsets // 2, corners - offsets // 2 + offsets], -2).reshape(count, 2, 2)
    taper = np.float32(1) if weights is None else np.outer(weights, weights).astype(np.float32)
    shifts = np.arange(-radius, radius + 1) % size

    def transform_windows(frame: Array, corners: Array) -> Array:
        windows = jax.vmap(lambda at: lax.dynamic_slice(frame, (at[1], at[0]), (size, size)))(corners)
        return jnp.fft.rfft2(windows * taper)

    def correlate(corners: Array) -> Array:
        planes = jnp.fft.irfft2(transform_windows(a, corners[:, 0]).conj() * transform_windows(b, corners[:, 1]))
        return planes[:, shifts][:, :, shifts] / size**2

    chunk_count = -(-count * size**2 // _CHUNK_PIXELS)
    corners = jnp.pad(jnp.maximum(corners, 0), ((0, -count % chunk_count), (0, 0), (0, 0)))
    planes = lax.map(correlate, corners.reshape(chunk_count, -1, 2, 2))
    return planes.reshape(-1, *planes.shape[2:])[:count].reshape(*grid.shape, *planes.shape[2:])


def find_peak(planes: Array) -> tuple[Array, Array]:
    """Return the displacement (..., 2), u then v in pixels, and the height of each plane's (..., dy, dx) peak.

    A Gaussian is fitted through three points along each axis. A peak on the border, or not above 0, gives NaN.
    """
    side = planes.shape[-1]
    flat = fusion_barrier(planes.reshape(*planes.shape[:-2], -1))
    peak_index = fusion_barrier(flat.argmax(-1))
    neighbours = jnp.take_along_axis(
        flat, peak_index[..., None] + jnp.array([-1, -side, 1, side, 0]), -1, mode="clip"
    )
    height = neighbours[..., 4]
    log_ratios = -jnp.log(jnp.clip(neighbours[..., :4] / height[..., None], _MIN_NEIGHBOUR, 1))
    before, after = log_ratios[..., :2], log_ratios[..., 2:]
    integer_part = jnp.stack([peak_index % side, peak_index // side], -1) - side // 2
    is_interior_peak = (height > 0) & (
        jnp.maximum(abs(integer_part[..., 0]), abs(integer_part[..., 1])) < side // 2
    )
    return jnp.where(
        is_interior_peak[..., None], integer_part + (before - after) / (2 * (before + after) + 1e-12), jnp.nan
    ), height
