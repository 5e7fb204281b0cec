"""The grid, the components and the speed of a labelled field."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import xarray as xr

from uraft_jax.schema import IN_PLANE_COMPONENTS, get_components, is_planar

_DIMENSIONS = ("y", "x")


def subsample_field(field: xr.Dataset, stride: int) -> xr.Dataset:
    """Keep every `stride`th grid point along each axis, starting at half a stride."""
    return field.isel({name: slice(min(stride, field.sizes[name]) // 2, None, stride) for name in _DIMENSIONS})


def get_grid_spacing(field: xr.Dataset | xr.DataArray, axis: str) -> float:
    """Return the signed distance between grid points along `axis`, which is "x" or "y"."""
    return float(np.diff(field[axis].data[:2])[0])


def get_first_component(field: xr.Dataset) -> xr.DataArray:
    """Return the component along x, which has the dimensions, coordinates and units of all components."""
    return field[IN_PLANE_COMPONENTS[0]]


def get_map_names(field: xr.Dataset) -> list[str]:
    """Return the names of the (y, x) variables."""
    return [str(name) for name, array in field.data_vars.items() if array.dims == _DIMENSIONS]


def select_vectors(field: xr.Dataset) -> xr.Dataset:
    """Keep only the components and the flags, so that no other variable is read."""
    return field[[*get_components(field), "flags"]]


def compute_speed(field: xr.Dataset) -> xr.DataArray:
    """Compute the magnitude of each vector from all its components, in their units."""
    return _compute_magnitude(field, get_components(field), "")


def compute_in_plane_speed(field: xr.Dataset) -> xr.DataArray:
    """Compute the magnitude of each vector's projection onto the light sheet, in the components' units."""
    return _compute_magnitude(field, IN_PLANE_COMPONENTS, "" if is_planar(field) else "in-plane ")


def _compute_magnitude(field: xr.Dataset, components: Sequence[str], prefix: str) -> xr.DataArray:
    long_name = prefix + ("speed" if field.attrs["quantity"] == "velocity" else "displacement")
    magnitude = reduce(np.hypot, (field[name].data for name in components))
    return get_first_component(field).copy(data=magnitude).rename("speed").assign_attrs(long_name=long_name)
