"""The conversion from displacements in the image to the units and axes of a result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self, get_args

import numpy as np

from uraft_jax.calibration.units import LENGTH_UNITS, TIME_UNITS, parse_quantity
from uraft_jax.errors import UraftError
from uraft_jax.schema import DIMENSIONLESS, LENGTH, VELOCITY, Dimension, describe_variables

if TYPE_CHECKING:
    import xarray as xr

YAxis = Literal["up", "down"]


@dataclass(frozen=True)
class Calibration:
    """The scale and the y direction of a result. The default leaves a field in pixels, with y down."""

    pixel_size: float | None = None
    """Metres in the light sheet per pixel."""
    dt: float | None = None
    """Seconds between the two frames of a pair."""
    y_axis: YAxis = "down"

    def __post_init__(self) -> None:
        if (self.pixel_size is None) != (self.dt is None):
            raise UraftError(
                "a velocity requires both pixel_size and dt; give both or neither; "
                f"got pixel_size={self.pixel_size} and dt={self.dt}"
            )
        if self.y_axis not in get_args(YAxis):
            raise UraftError(f"y_axis must be 'up' or 'down'; got {self.y_axis!r}")

    @classmethod
    def parse(
        cls, length: str | None, dt: str | None, y_axis: YAxis | None = None, pixels: float | None = None
    ) -> Self:
        """Parse a calibration from quantities with units.

        Args:
            length: the pixel size, such as "0.05mm", or the dot spacing if `pixels` is given.
            dt: the time between the two frames of a pair, such as "100us".
            y_axis: the direction of y; by default up if `length` is given, and otherwise down.
            pixels: the dot spacing in pixels.

        Returns:
            The calibration, in SI units.

        Raises:
            UraftError: if a quantity is invalid, or only one of `length` and `dt` is given.
        """
        name = "pixel_size" if pixels is None else "dot_spacing"
        return cls(
            None if length is None else parse_quantity(length, LENGTH_UNITS, name) / (pixels or 1),
            None if dt is None else parse_quantity(dt, TIME_UNITS, "dt"),
            y_axis or ("down" if length is None else "up"),
        )


def calibrate_field(field: xr.Dataset, calibration: Calibration) -> xr.Dataset:
    """Convert a field in pixels to the units and axes of `calibration`.

    Args:
        field: an uncalibrated (y, x) field or (time, y, x) series.
        calibration: the scale and the y direction.

    Returns:
        The field with x, y and every variable of the schema converted. Other variables are unchanged.
    """
    field = orient_field(field, calibration.y_axis)
    pixel_size, dt = calibration.pixel_size, calibration.dt
    if pixel_size is None or dt is None:
        return field

    def convert_to_si(name: str, dimension: Dimension) -> tuple:
        array, scale = field[name], dimension.compute_scale(pixel_size, dt)
        return array.dims, np.multiply(array.data, scale), array.attrs | {"units": dimension.si_units}

    variables = {
        name: convert_to_si(name, variable.dimension)
        for name, variable in describe_variables(field).items()
        if variable.dimension != DIMENSIONLESS
    }
    converted = field.assign(variables).assign_coords({axis: convert_to_si(axis, LENGTH) for axis in "xy"})
    return converted.assign_attrs(quantity="velocity", pixel_size_m=pixel_size, dt_s=dt)


def orient_field(field: xr.Dataset, y_axis: YAxis) -> xr.Dataset:
    """Point the y axis of `field` in the direction `y_axis`, and negate the variables that are odd in y.

    The origin is the centre of the frame's top or bottom row. Rows keep the frame's order, so index (j, i) stays
    with pixel (j, i); with y up, the y coordinate descends.
    """
    if field.attrs["y_axis"] == y_axis:
        return field
    last_row_y = (field.attrs["frame_height_px"] - 1) * get_pixel_length(field)
    negated = {
        name: field[name].variable.copy(data=-field[name].data)
        for name, variable in describe_variables(field).items()
        if variable.is_odd_in_y
    }
    y = field.y.variable.copy(data=last_row_y - field.y.data)
    return field.assign(negated).assign_coords(y=y).assign_attrs(y_axis=y_axis)


def get_pixel_length(field: xr.Dataset) -> float:
    """Return the length of one pixel, in the units of x and y."""
    return float(field.attrs.get("pixel_size_m", 1.0))


def get_pixel_speed(field: xr.Dataset) -> float:
    """Return a displacement of one pixel, in the units of the components."""
    return VELOCITY.compute_scale(get_pixel_length(field), float(field.attrs.get("dt_s", 1.0)))
