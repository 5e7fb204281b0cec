"""The sequence of passes: shifted windows from large to small, then predictor and corrector on deformed frames."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.config.tables import require_at_least
from uraft_jax.contracts import Iterate, Prediction
from uraft_jax.errors import UraftError
from uraft_jax.inference.cross_correlation.deformation import attenuate_unpaired, deform_frames
from uraft_jax.inference.cross_correlation.grid import Grid
from uraft_jax.inference.cross_correlation.planes import (
    compute_correlation_planes,
    create_gaussian_weights,
    find_peak,
)
from uraft_jax.models.weights import Params
from uraft_jax.ops.contrast import build_pyramid, soft_clip
from uraft_jax.ops.filters import apply_gaussian_blur, filter_separable
from uraft_jax.ops.fusion import fusion_barrier
from uraft_jax.ops.median_test import compute_median_residual

_WINDOW_SIZES = range(8, 513, 2)
_MAX_OVERLAP = 0.875
_CORRECTOR_RADIUS = 4  # pixels
_CORRECTOR_NOISE = 0.4  # pixels; it also holds the detail that averaging took out of the predictor
MIN_PEAK_HEIGHT = 0.03  # of the mean peak: a lower one comes from a window without particles
_BLUR_TAPS = (0.15, 0.7, 0.15)  # widens the peak of the smallest particles enough to fit it
_MAX_INTENSITY = 3.0  # local standard deviations


@dataclass(frozen=True)
class CrossCorrelation:
    """A `Model` without weights. The windows, the passes and sigma default to the paper's."""

    multigrid: tuple[int, ...] = (128, 64, 32)
    """The window size, in pixels, of each pass with integer offsets. The first finds up to a third of it."""
    window: int = 32
    """The window size, in pixels, of the passes on deformed frames."""
    overlap: float = 0.75
    """The fraction by which those windows overlap. The multigrid windows overlap by half."""
    iterations: int = 5
    sigma: float = 0.4
    """Of the Gaussian that weights each of the two windows, in half windows."""
    outlier_threshold: float = 2.0
    """Of the normalised median test."""
    unpaired_threshold: float | None = 1.5
    """Our addition: see `attenuate_unpaired`. None switches it off."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "iterations")
        require_at_least(0.1, self, "sigma", "outlier_threshold")
        if self.unpaired_threshold is not None:
            require_at_least(0.1, self, "unpaired_threshold")
        sizes = f"even and from {_WINDOW_SIZES[0]} to {_WINDOW_SIZES[-1]}"
        if self.window not in _WINDOW_SIZES:
            raise UraftError(f"window must be {sizes}; got {self.window}")
        if not self.multigrid or not all(window in _WINDOW_SIZES for window in self.multigrid):
            raise UraftError(f"multigrid must list one or more windows, {sizes}; got {list(self.multigrid)}")
        if not 0 <= self.overlap <= _MAX_OVERLAP:
            raise UraftError(f"overlap must be a fraction from 0 to {_MAX_OVERLAP}; got {self.overlap}")

    def __call__(self, params: Params, frame_a: Array, frame_b: Array) -> Prediction:
        """Frames are (1, y, x, 1)."""
        a, b = prepare_frames(jnp.concatenate([frame_a, frame_b]))
        grid = Grid(a.shape, self.multigrid[0], self.multigrid[0] // 2)
        vectors = self._shift_windows(a, b, grid, jnp.zeros((1, *grid.shape, 2)))
        for window in self.multigrid[1:]:
            coarser, grid = grid, Grid(a.shape, window, window // 2)
            vectors = self._shift_windows(a, b, grid, grid.resample(vectors, coarser))
        final = Grid(a.shape, self.window, round(self.window * (1 - self.overlap)))
        vectors = lax.fori_loop(
            0,
            self.iterations,
            lambda _, current: self._correct(a, b, final, current),
            final.resample(vectors, grid),
        )
        return Prediction((Iterate(jnp.stack(final.to_pixels(vectors), -1)),), "midpoint")

    def _shift_windows(self, a: Array, b: Array, grid: Grid, predictor: Array) -> Array:
        offsets = jnp.round(predictor).astype(jnp.int32)
        measured = offsets + _find_displacements(
            compute_correlation_planes(a, b, grid, grid.window // 3, offsets[0])
        )
        return replace_invalid(measured, compute_median_residual(measured) <= self.outlier_threshold, predictor)

    def _correct(self, a: Array, b: Array, grid: Grid, vectors: Array) -> Array:
        weights = create_gaussian_weights(grid.window, self.sigma)
        deformed = deform_frames(a, b, *grid.to_pixels(vectors))
        if self.unpaired_threshold is not None:
            deformed = attenuate_unpaired(*deformed, self.unpaired_threshold)
        radius = min(_CORRECTOR_RADIUS, grid.window // 2 - 1)
        corrector = _find_displacements(compute_correlation_planes(*deformed, grid, radius, weights=weights))
        # Averaging the predictor as the correlation averages the rest keeps short waves from growing.
        predictor = grid.average_over_windows(vectors, weights**2)
        measured = predictor + corrector
        # At a wall or in a vortex a true vector stands out from its neighbours, but its corrector does not.
        spacing = max(1, grid.window // (2 * grid.step))
        residual = jnp.minimum(
            compute_median_residual(measured, spacing=spacing),
            compute_median_residual(corrector, _CORRECTOR_NOISE, spacing),
        )
        return replace_invalid(measured, residual <= self.outlier_threshold, predictor)


def prepare_frames(frames: Array) -> Array:
    """Remove the illumination from (n, y, x, 1) frames and cap their intensities, giving (n, y, x)."""
    return fusion_barrier(
        soft_clip(filter_separable(build_pyramid(frames).full, _BLUR_TAPS), _MAX_INTENSITY)[..., 0]
    )


def _find_displacements(planes: Array) -> Array:
    displacement, height = find_peak(planes)
    return fusion_barrier(
        jnp.where((height > MIN_PEAK_HEIGHT * height.mean())[..., None], displacement, jnp.nan)[None]
    )


def replace_invalid(measured: Array, valid: Array, predictor: Array) -> Array:
    """Keep `measured` where `valid`; elsewhere use a mean of valid neighbours or, far from any, `predictor`."""
    kept = jnp.where(valid, measured, 0)
    nearby = apply_gaussian_blur(jnp.concatenate([kept, valid], -1), 1.0, "constant")
    return fusion_barrier(jnp.where(valid, kept, (nearby[..., :2] + 1e-3 * predictor) / (nearby[..., 2:] + 1e-3)))
