"""Giving measured arrays their names, coordinates and units."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from uraft_jax.schema import get_pixel_attributes

_NAMES = ("u", "v", "uncertainty", "flags")


def label_field(
    u: ArrayLike,
    v: ArrayLike,
    uncertainty: ArrayLike,
    flags: ArrayLike,
    corner: tuple[int, int] = (0, 0),
    frame_shape: tuple[int, ...] | None = None,
    spacing: int = 1,
) -> xr.Dataset:
    """Label a field in pixels, with y down. The centre of pixel (j, i) is at y = j, x = i.

    Args:
        u, v, uncertainty, flags: (y, x) or (1, y, x) arrays. The dataset shares memory with those on the host.
        corner: the row and column of the first vector in the frame.
        frame_shape: the height and width of the frame; by default those of the arrays.
        spacing: the distance between vectors, in pixels.
    """
    shape = np.shape(u)[-2:]
    field = _create_template(shape, corner, frame_shape or shape, spacing).copy()
    # The data comes last, since a device may still be computing it.
    for name, array in zip(_NAMES, (u, v, uncertainty, flags), strict=True):
        field.variables[name].attrs = get_pixel_attributes(name)
        field.variables[name].data = np.asarray(array).reshape(shape)
    return field


def create_time_axis(indices: Sequence[int], counted: str, rate_hz: float | None = None) -> xr.Variable:
    """Create the `time` coordinate: seconds if `rate_hz` is known, else the number of the frame or pair."""
    if rate_hz is None:
        return xr.Variable("time", np.array(indices, float), {"long_name": f"{counted} number", "units": "1"})
    return xr.Variable("time", np.array(indices, float) / rate_hz, {"long_name": "time", "units": "s"})


@lru_cache(maxsize=8)  # building a dataset takes ten times as long as copying one
def _create_template(
    shape: tuple[int, int], corner: tuple[int, int], frame_shape: tuple[int, ...], spacing: int
) -> xr.Dataset:
    coordinates = {
        name: (name, start + spacing * np.arange(count, dtype=float), {"long_name": name, "units": "px"})
        for name, start, count in zip("yx", corner, shape, strict=True)
    }
    return xr.Dataset(
        dict.fromkeys(_NAMES, (("y", "x"), np.broadcast_to(0, shape))),
        coordinates,
        attrs={
            "quantity": "displacement",
            "y_axis": "down",
            "anchor": "midpoint",
            "frame_height_px": frame_shape[0],
            "frame_width_px": frame_shape[1],
        },
    )
