"""Profiles along a straight line through a field."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from uraft_jax.analysis.field import get_grid_spacing
from uraft_jax.errors import UraftError


def compute_profiles(field: xr.Dataset, line: Sequence[float]) -> xr.Dataset:
    """Interpolate each floating-point (y, x) variable linearly along a line, about once per grid spacing.

    Args:
        field: a (y, x) field.
        line: x0, y0, x1, y1 in the units of the field's axes.

    Returns:
        `profile_NAME` (distance) for each variable, and for x and y.

    Raises:
        UraftError: if the endpoints coincide or lie outside the field.
    """
    start, end = np.reshape(line, (2, 2)).astype(float)
    start_index, end_index = locate_endpoints(field, line)
    fractions = np.linspace(0, 1, max(2, round(float(np.hypot(*(end_index - start_index)))) + 1))
    columns, rows = (start_index + fractions[:, None] * (end_index - start_index)).T
    profiles = {
        f"profile_{name}": ("distance", _interpolate_bilinear(array.data, rows, columns), array.attrs)
        for name, array in field.data_vars.items()
        if array.dims == ("y", "x") and array.dtype.kind == "f"
    }
    x, y = (start + fractions[:, None] * (end - start)).T
    distance = fractions * np.hypot(*(end - start))
    return xr.Dataset(
        {"profile_x": ("distance", x, field.x.attrs), "profile_y": ("distance", y, field.y.attrs)} | profiles,
        coords={"distance": ("distance", distance, field.x.attrs | {"long_name": "distance along the line"})},
    )


def locate_endpoints(field: xr.Dataset, line: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Return the fractional (column, row) indices of both endpoints of `line`, which is x0, y0, x1, y1."""
    if tuple(line[:2]) == tuple(line[2:]):
        raise UraftError(f"profile must have two distinct endpoints; got ({line[0]:g}, {line[1]:g}) twice")
    return locate_point(field, line[:2], "profile endpoint"), locate_point(field, line[2:], "profile endpoint")


def locate_point(field: xr.Dataset, point: Sequence[float], name: str) -> np.ndarray:
    """Return the fractional (column, row) index of `point`, which may be one grid spacing outside the field.

    `name` describes the point in the error message.
    """
    index = np.array(
        [
            (coordinate - field[axis].data[0]) / get_grid_spacing(field, axis)
            for axis, coordinate in zip("xy", point, strict=True)
        ]
    )
    last_index = np.array([field.sizes["x"], field.sizes["y"]]) - 1
    if not ((index >= -1) & (index <= last_index + 1)).all():
        extent = " and ".join(f"{axis} {field[axis].data.min():g} to {field[axis].data.max():g}" for axis in "xy")
        raise UraftError(
            f"{name} ({point[0]:g}, {point[1]:g}) is outside the field, which spans {extent} {field.x.units}"
        )
    return index.clip(0, last_index)


def _interpolate_bilinear(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Interpolate at fractional indices. An integer index reads no neighbour, so it inherits no NaN from one."""
    rows, columns = rows.round(6), columns.round(6)
    top, bottom, left, right = (
        round_index(indices).astype(int) for indices in (rows, columns) for round_index in (np.floor, np.ceil)
    )
    upper, lower = (
        values[row, left] + (columns - left) * (values[row, right] - values[row, left]) for row in (top, bottom)
    )
    return (upper + (rows - top) * (lower - upper)).astype(values.dtype)
