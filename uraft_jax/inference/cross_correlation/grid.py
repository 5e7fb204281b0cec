"""The lattice of interrogation windows, and moving vectors on it to pixels or to another lattice.

Vectors on a grid are (1, rows, columns, 2), in pixels.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uraft_jax.ops.filters import correlate_axis
from uraft_jax.ops.fusion import fusion_barrier
from uraft_jax.ops.sampling import B_SPLINE, compute_linear_weights, interpolate_image

_SPLINE_RADIUS = 4  # nodes past which a node's weight in an interpolating cubic spline is under 0.3%


@dataclass(frozen=True)
class Grid:
    """One window for each block of `step` x `step` pixels, centred on it. Those at the edge overhang the frame."""

    frame: tuple[int, ...]
    """Height and width in pixels."""
    window: int
    """The side of a window in pixels, an even number."""
    step: int

    def get_starts(self, axis: int) -> np.ndarray:
        """Return the first pixel of each window along y (0) or x (1)."""
        return np.arange(0, self.frame[axis], self.step) + self.step // 2 - self.window // 2

    def get_centres(self, axis: int) -> np.ndarray:
        """Return the windows' positions along y (0) or x (1), where the centre of pixel i is at i."""
        return self.get_starts(axis) + (self.window - 1) / 2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.get_starts(0)), len(self.get_starts(1))

    def resample(self, vectors: Array, source: Grid) -> Array:
        """Interpolate `vectors` linearly from `source` to this grid."""
        y, x = ((self.get_centres(axis) - source.get_centres(axis)[0]) / source.step for axis in (0, 1))
        columns, rows = jnp.meshgrid(x, y)
        return interpolate_image(vectors, columns[None], rows[None], compute_linear_weights)

    def to_pixels(self, vectors: Array) -> tuple[Array, Array]:
        """Interpolate `vectors` by a cubic B-spline to u and v, each (1, y, x)."""
        weights = B_SPLINE.compute_weights((jnp.arange(self.step) + 0.5) / self.step)
        first = self.step - self.step // 2

        def refine(planes: Array, axis: int) -> Array:
            """Evaluate one axis of the spline from its coefficients, which have two extra nodes at each end."""
            count, trailing = planes.shape[axis] - 3, [1] * (2 - axis)
            taps = (jnp.expand_dims(lax.slice_in_dim(planes, i, i + count, axis=axis), axis + 1) for i in range(4))
            fine = sum(tap * weight.reshape(-1, *trailing) for tap, weight in zip(taps, weights, strict=True))
            fine = fusion_barrier(jnp.asarray(fine)).reshape(*planes.shape[:axis], -1, *planes.shape[axis + 1 :])
            return lax.slice_in_dim(fine, first, first + self.frame[axis - 1], axis=axis)

        coefficients = _filter_grid(vectors, _compute_spline_taps(), extension=2)[0]
        u, v = (refine(fusion_barrier(refine(coefficients[None, ..., i], 2)), 1) for i in (0, 1))
        return fusion_barrier((u, v))

    def average_over_windows(self, vectors: Array, weights: np.ndarray) -> Array:
        """Average `to_pixels(vectors)` over each window, with `weights` (window,) along each axis.

        Both steps are linear, so together they are one short filter on the grid.
        """
        radius = self.window // (2 * self.step) + 2
        pixels = (np.arange(self.window) - (self.window - 1) / 2) / self.step
        distance = np.abs(pixels - np.arange(-radius, radius + 1)[:, None])
        basis = (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
        return _filter_grid(vectors, np.convolve(basis @ weights / weights.sum(), _compute_spline_taps()))


def _compute_spline_taps() -> np.ndarray:
    taps = (np.sqrt(3) - 2) ** np.abs(np.arange(-_SPLINE_RADIUS, _SPLINE_RADIUS + 1))
    return taps / taps.sum()


def _filter_grid(vectors: Array, taps: np.ndarray, extension: int = 0) -> Array:
    """Filter both axes, adding `extension` nodes at each end. Past the edge the field is extrapolated linearly."""
    radius = len(taps) // 2 + extension
    for axis in (1, 2):
        last = vectors.shape[axis] - 1
        nodes = np.arange(-radius, last + radius + 1)
        edge = np.clip(nodes, 0, last)
        stored = fusion_barrier(vectors)
        padded = 2 * stored.take(edge, axis) - stored.take(np.clip(2 * edge - nodes, 0, last), axis)
        vectors = correlate_axis(fusion_barrier(padded), taps, axis)
    return fusion_barrier(vectors)
