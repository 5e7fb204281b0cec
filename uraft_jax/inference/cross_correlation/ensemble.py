"""The two computations of an ensemble's pass: one pair's correlation planes, and the field from their sums."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from uraft_jax.inference.cross_correlation.deformation import deform_frames
from uraft_jax.inference.cross_correlation.grid import Grid
from uraft_jax.inference.cross_correlation.passes import MIN_PEAK_HEIGHT, prepare_frames, replace_invalid
from uraft_jax.inference.cross_correlation.planes import compute_correlation_planes, find_peak
from uraft_jax.inference.estimator import normalise_frames
from uraft_jax.inference.preprocessing import Pairs
from uraft_jax.ops.filters import apply_gaussian_blur
from uraft_jax.ops.median_test import compute_median_residual
from uraft_jax.schema import Flag

_MAX_DISAGREEMENT = 1.0  # pixels, between the even and the odd pairs
_OUTLIER_THRESHOLD = 3.0


@partial(jax.jit, static_argnums=0)
def compute_residual_planes(grid: Grid, pair: Pairs, u: Array, v: Array) -> Array:
    """Correlate a preprocessed (1, y, x) `pair` after deforming it by `u` and `v` (1, y, x), in pixels."""
    frames = jnp.concatenate([pair.frames_a, pair.frames_b])[..., None]
    visible = None if pair.masks is None else jnp.asarray(~pair.masks, jnp.float32)[..., None]
    frames = prepare_frames(normalise_frames(frames, visible))
    a, b = frames if pair.masks is None else jnp.where(pair.masks, 0, frames)
    return compute_correlation_planes(*deform_frames(a, b, u, v), grid, max(3, grid.window // 3))


@partial(jax.jit, static_argnums=0)
def correct_field(grid: Grid, plane_sums: Array, u: Array, v: Array) -> tuple[Array, Array, Array, Array]:
    """Correct `u` and `v` (1, y, x) by the even and the odd pairs' planes; add each window's sigma and flags."""
    (corrector, even, odd), (height, _, _) = find_peak(jnp.stack([plane_sums.sum(0), *plane_sums]))
    # A corrector is the mean over its window, so it belongs with the same mean of the current field.
    at_centres = grid.resample(jnp.stack([u, v], -1), Grid(grid.frame, 1, 1))
    predictor = grid.average_over_windows(at_centres, np.ones(grid.window))
    measured, empty = predictor + corrector, ~(height > MIN_PEAK_HEIGHT * height.mean())
    disagreement = jnp.linalg.norm(even - odd, axis=-1)
    agreed = (disagreement <= _MAX_DISAGREEMENT) & ~empty
    valid = agreed[None, ..., None] & (
        compute_median_residual(jnp.where(empty[..., None], jnp.nan, measured)) <= _OUTLIER_THRESHOLD
    )
    # The difference of the two estimates has four times the variance of their mean, and here two components.
    local = apply_gaussian_blur(jnp.stack([jnp.where(agreed, disagreement**2 / 8, 0), agreed], -1)[None], 1.0)[0]
    sigma = jnp.where(agreed, jnp.sqrt(local[..., 0] / (local[..., 1] + 1e-6)), _MAX_DISAGREEMENT)
    flags = jnp.select(
        [empty, ~agreed, ~valid[0, ..., 0]], [Flag.NO_PARTICLES.value, Flag.POOR_MATCH.value, Flag.OUTLIER.value]
    )
    return *grid.to_pixels(replace_invalid(measured, valid, predictor)), sigma, flags
