"""Proper orthogonal decomposition by subspace iteration, which holds the modes in memory and never the series."""

import operator
from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np
import xarray as xr

from uraft_jax.analysis.field import get_first_component, select_vectors
from uraft_jax.analysis.snapshots import count_snapshots, iterate_snapshots
from uraft_jax.analysis.stats.labels import label_values
from uraft_jax.analysis.stats.moments import compute_fluctuations
from uraft_jax.errors import UraftError
from uraft_jax.schema import Role, Variable, get_components

MAX_MODE_COUNT = 100
_OVERSAMPLING = 10  # the requested modes converge faster in a subspace with this many more
_ITERATION_COUNT = 4
_BLOCK_SIZE = 8  # fields per matrix product


def check_mode_count(result: xr.Dataset, mode_count: int) -> None:
    """Raise `UraftError` unless `result` is a series that is long enough for `mode_count` modes."""
    pair_count = count_snapshots(result)
    if pair_count < 2:
        raise UraftError(f"pod={mode_count} needs a series of at least 2 pairs; got a single field")
    if not 1 <= mode_count <= (max_count := min(pair_count - 1, MAX_MODE_COUNT)):
        raise UraftError(
            f"pod must be at least 1 and at most {max_count} modes for {pair_count} pairs; got {mode_count}"
        )


def compute_pod(result: xr.Dataset, mean: xr.Dataset, mode_count: int) -> xr.Dataset:
    """Compute the most energetic modes of the fluctuations of all components.

    A vector that is not a sample counts as zero fluctuation. Scalars have no kinetic energy, and take no part.

    Args:
        result: a (time, y, x) series.
        mean: its (y, x) mean field.
        mode_count: the number of modes.

    Returns:
        `pod_NAME` (mode, y, x) for each component, which are orthonormal together; `pod_coefficient` (time, mode),
        their weights in each fluctuation, in the components' units; and `pod_energy` (mode), each mode's fraction
        of the total fluctuation energy.

    Raises:
        UraftError: if the fluctuations are zero.
    """
    basis = _find_leading_subspace(result, mean, mode_count + _OVERSAMPLING)
    projections, total_energy = [], 0.0
    for _, block in _iterate_blocks(result, mean):
        projections.append(block @ basis.T)
        total_energy += sum(float(np.square(row).sum()) for row in block)
    if not total_energy:
        raise UraftError("the valid vectors do not fluctuate, so there are no POD modes")
    left_vectors, singular_values, rotation = np.linalg.svd(np.concatenate(projections), full_matrices=False)
    modes = rotation[:mode_count] @ basis
    signs = np.sign([mode[np.abs(mode).argmax()] for mode in modes])  # the SVD leaves them arbitrary
    first_component = get_first_component(mean)
    modes = (signs[:, None] * modes).reshape(len(modes), -1, *first_component.shape)
    modes[..., np.isnan(first_component.data)] = np.nan
    coefficients = (left_vectors * singular_values)[:, :mode_count] * signs

    def label_ratio(values: np.ndarray, long_name: str) -> xr.Variable:
        return label_values(mean, values, Variable(long_name, Role.STATISTIC), ("mode", "y", "x")[: values.ndim])

    variables = {
        f"pod_{name}": label_ratio(modes[:, index], f"POD mode, {name}")
        for index, name in enumerate(get_components(result))
    }
    variables["pod_energy"] = label_ratio(singular_values[:mode_count] ** 2 / total_energy, "energy fraction")
    attributes = first_component.attrs | {"long_name": "POD coefficient"}
    variables["pod_coefficient"] = xr.Variable(("time", "mode"), coefficients, attributes)
    return xr.Dataset(variables, coords={"mode": np.arange(1, len(modes) + 1), "time": result.time.variable})


def _find_leading_subspace(result: xr.Dataset, mean: xr.Dataset, size: int) -> np.ndarray:
    """Find at most `size` orthonormal rows that span the most energetic fluctuations."""
    pair_count = count_snapshots(result)
    weights = np.random.default_rng(0).standard_normal((pair_count, min(pair_count, size)), np.float32)
    basis = _orthonormalise_sum(
        weights[start : start + len(block)].T @ block for start, block in _iterate_blocks(result, mean)
    )
    for _ in range(_ITERATION_COUNT if size < pair_count else 0):  # with a row for each field, it is exact
        basis = _orthonormalise_sum((basis @ block.T) @ block for _, block in _iterate_blocks(result, mean))
    return basis


def _orthonormalise_sum(matrices: Iterable[np.ndarray]) -> np.ndarray:
    """Orthonormalise the rows of the sum of `matrices`, overwriting the first matrix."""
    from scipy.linalg import qr  # works in place, whereas NumPy's makes several copies in double precision

    return qr(reduce(operator.iadd, matrices).T, overwrite_a=True, mode="economic", check_finite=False)[0].T


def _iterate_blocks(result: xr.Dataset, mean: xr.Dataset) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each block's first time index and its fluctuations as matrix rows. Blocks reuse one buffer."""
    fields, pair_count = iterate_snapshots(select_vectors(result)), count_snapshots(result)
    components = get_components(result)
    buffer = np.empty((_BLOCK_SIZE, len(components) * mean["flags"].size), np.float32)
    for start in range(0, pair_count, _BLOCK_SIZE):
        block = buffer[: pair_count - start]
        for row, field in zip(block, fields, strict=False):
            row[:] = compute_fluctuations(field, mean, components).ravel()
            row[np.isnan(row)] = 0
        yield start, block
