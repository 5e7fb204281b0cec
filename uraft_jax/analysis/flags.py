"""Selection of vectors by their `Flag` bits.

A sample is a vector that counts in statistics and colour scales: a valid one, or one that `include` adds.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Literal

import numpy as np
import xarray as xr

from uraft_jax.errors import UraftError
from uraft_jax.schema import Flag, get_components

__all__ = ["Flag", "Include", "get_sample_mask", "include_vectors", "select_samples", "stack_samples"]

Include = Literal["filled", "doubtful"] | None
"""The vectors that count beside the valid ones: the filled ones, or all rejected ones that have a value."""


def include_vectors(result: xr.Dataset, include: Include) -> xr.Dataset:
    """Record in the attributes of `result` which vectors are samples beside the valid ones.

    Args:
        result: a field or a series.
        include: "filled" for the filled vectors, "doubtful" for every vector that has a value, or None.

    Returns:
        The result, with the attribute `include` unless that is None.

    Raises:
        UraftError: if `include` has another value.
    """
    if include not in (None, "filled", "doubtful"):
        raise UraftError(f"include must be 'filled' or 'doubtful'; got {include!r}")
    return result.assign_attrs(include=include) if include else result


def get_sample_mask(field: xr.Dataset) -> np.ndarray:
    """Return a boolean array, shaped like the flags, that is true where a vector is a sample.

    Every component of a sample is finite. Scalars have no effect on the mask.
    """
    flags, include = field["flags"].data, field.attrs.get("include")
    is_included = include == "doubtful" or (flags & Flag.FILLED.value != 0 if include == "filled" else False)
    is_finite = np.isfinite(reduce(operator.add, (field[name].data for name in get_components(field))))
    return ((flags == 0) | is_included) & is_finite


def stack_samples(field: xr.Dataset, names: Sequence[str]) -> np.ndarray:
    """Stack the variables `names` along a new first axis, with NaN where a vector is not a sample."""
    return np.where(get_sample_mask(field), np.stack([field[name].data for name in names]), np.nan)


def select_samples(field: xr.Dataset, array: xr.DataArray) -> np.ndarray:
    """Return the values of `array` at the samples of `field`, as a flat array."""
    return array.data[get_sample_mask(field)]
