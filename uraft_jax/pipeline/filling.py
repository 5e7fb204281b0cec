"""Filling the gaps in a field by Laplace's equation, which is exact wherever the flow is linear."""

import numpy as np
import xarray as xr
from scipy import ndimage, sparse
from scipy.sparse.linalg import LinearOperator, cg

from uraft_jax.schema import Flag, get_components, get_measured_variables

_BATCH_SIZE = 2**16  # vectors solved for at once, unless one patch has more
_TOLERANCE = 1e-12  # of the residual, relative; it keeps the error below the rounding to float32


def fill_gaps(field: xr.Dataset, max_width: int) -> xr.Dataset:
    """Interpolate each patch of rejected or NaN vectors up to `max_width` grid points across, and flag it FILLED.

    A mask is neither filled nor crossed. A filled vector keeps its other flags and has no uncertainty.
    """
    flags = field["flags"].data
    # With a masked border, every gap has four neighbours.
    is_finite = np.logical_and.reduce([np.isfinite(field[name].data) for name in get_components(field)])
    valid = np.pad((flags == 0) & is_finite, 1)
    unmasked = np.pad(flags & Flag.MASKED.value == 0, 1)
    if not (batches := _group_patches(valid, unmasked, radius=max(1, min((max_width + 1) // 2, flags.size)))):
        return field
    variables = {name: np.pad(field[name].data, 1) for name in get_measured_variables(field)}
    gaps = np.zeros_like(valid)
    for indices in batches:
        gaps.flat[indices] = True
        _fill_harmonic(list(variables.values()), valid, unmasked, indices)
    gaps = gaps[1:-1, 1:-1]
    filled = {
        **{str(name): variable.data for name, variable in field.data_vars.items()},
        **{name: padded[1:-1, 1:-1] for name, padded in variables.items()},
        "uncertainty": np.where(gaps, np.nan, field.uncertainty.data),
        "flags": np.where(gaps, flags | Flag.FILLED.value, flags),
    }
    return field.copy(data=filled)


def _group_patches(valid: np.ndarray, unmasked: np.ndarray, radius: int) -> list[np.ndarray]:
    """Group the patches that lie within `radius` of valid vectors, and return each group's sorted flat indices."""
    within_radius = ndimage.binary_dilation(valid, iterations=radius, mask=unmasked)
    patches, _ = ndimage.label(unmasked & ~valid)
    sizes = np.bincount(patches.ravel())
    sizes[0] = sizes[patches[unmasked & ~within_radius]] = 0
    batch_of_patch = np.where(sizes, 1 + sizes.cumsum() // _BATCH_SIZE, 0).astype(np.int32)
    return [
        indices for (indices,) in ndimage.value_indices(batch_of_patch[patches.ravel()], ignore_value=0).values()
    ]


def _fill_harmonic(
    variables: list[np.ndarray], valid: np.ndarray, unmasked: np.ndarray, indices: np.ndarray
) -> None:
    """Make each variable, at the flat `indices` of whole patches, the mean of its unmasked neighbours.

    One patch may span the frame, where a factorisation would take gigabytes, so this uses conjugate gradients.
    In red-black ordering a red point has only black neighbours. Eliminating the red halves memory and iterations.
    """
    offsets = np.array([-valid.shape[1], -1, 1, valid.shape[1]])

    def sum_neighbours(values: np.ndarray, included: np.ndarray, centres: np.ndarray) -> np.ndarray:
        total = np.zeros(len(centres))
        for neighbours in (centres + offset for offset in offsets):
            total += np.where(included.take(neighbours), values.take(neighbours), 0)
        return total

    is_red = np.add(*np.divmod(indices, valid.shape[1])) % 2 == 0
    red, black = indices[is_red], indices[~is_red]
    adjacency = _build_adjacency(red, black, offsets, unmasked, valid)
    transposed = adjacency.T
    red_degree, black_degree = (sum_neighbours(unmasked, unmasked, colour) for colour in (red, black))
    system = LinearOperator(
        (len(black),) * 2, lambda x: black_degree * x - transposed @ (adjacency @ x / red_degree), dtype=float
    )
    for values in variables:
        red_rhs, black_rhs = (sum_neighbours(values, valid, colour) for colour in (red, black))
        solution, _ = cg(system, black_rhs + transposed @ (red_rhs / red_degree), rtol=_TOLERANCE)
        values.put(black, solution)
        values.put(red, (red_rhs + adjacency @ solution) / red_degree)


def _build_adjacency(
    red: np.ndarray, black: np.ndarray, offsets: np.ndarray, unmasked: np.ndarray, valid: np.ndarray
) -> sparse.csr_array:
    """Build the (red, black) adjacency matrix."""
    neighbours = red[:, None] + offsets
    in_gap = unmasked.take(neighbours) & ~valid.take(neighbours)
    columns = np.searchsorted(black, neighbours[in_gap]).astype(np.int32)
    starts = np.append(0, in_gap.sum(axis=1).cumsum()).astype(np.int32)
    return sparse.csr_array((np.ones(len(columns)), columns, starts), (len(red), len(black)))
