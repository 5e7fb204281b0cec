"""Every setting that changes a measured field. A result stores them, so that it can be reproduced."""

import math
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike

from uraft_jax.calibration.scale import Calibration, YAxis
from uraft_jax.config.tables import Table, require_at_least
from uraft_jax.errors import UraftError

Image = ArrayLike | str | Path
"""(y, x) or (y, x, colour) pixels, or the path of an image file."""

ARRAY_NAME = "<array>"
"""The name under which a result records an input that had no file."""


@dataclass(frozen=True, eq=False)
class Settings:
    """The keyword arguments that `estimate`, `estimate_batch`, `analyze` and `ensemble` share."""

    model: str | Path = "compact"
    """The name of a shipped model, or the path of a weights file."""
    options: Table | None = None
    """The model's own settings, such as the windows of `cross-correlation`."""

    mask: Image | None = None
    """What to exclude: an image's non-zero pixels, a polygon file, or a directory, pattern or stack of masks."""
    invert_mask: bool = False
    """Exclude all that the mask does not cover."""
    roi: tuple[int, int, int, int] | None = None
    """Left, top, right and bottom of the region to analyse, in pixels; right and bottom lie outside it."""
    background: Literal["min", "mean"] | Image | None = None
    """To subtract from each frame: an image, or that statistic of a recording."""
    target: Image | None = None
    """An image of a square grid of dots in the light sheet, by which the frames are dewarped."""

    dot_spacing: str | None = None
    """Between the target's dots, such as "5mm". It replaces `pixel_size`."""
    pixel_size: str | None = None
    """In the light sheet, such as "0.05mm". With `dt` it gives velocities in m/s."""
    dt: str | None = None
    """Between the two frames of a pair, such as "100us"."""
    y_axis: YAxis | None = None
    """The direction of y and v: by default "up" for a velocity and "down" for a displacement."""

    median_test: float | None = None
    """Flag vectors whose normalised median residual is above this; 2 is usual."""
    u_limits: tuple[float, float] | None = None
    """Flag vectors outside this range, which is in the result's units and axes."""
    v_limits: tuple[float, float] | None = None
    max_speed: float | None = None
    fill: int = 0
    """Interpolate across gaps of up to this many pixels in width."""
    grid: int = 1
    """Keep one vector in this many pixels, each way."""

    def __post_init__(self) -> None:
        for key, minimum in (("grid", 1), ("fill", 0)):
            if type(getattr(self, key)) is not int:
                raise UraftError(f"{key} must be an integer number of pixels; got {getattr(self, key)!r}")
            require_at_least(minimum, self, key)
        for key in ("median_test", "max_speed"):
            if (value := getattr(self, key)) is not None and (value is True or not 0 < value < math.inf):
                raise UraftError(f"{key} must be a finite number above zero; got {value}")
        for key in ("u_limits", "v_limits"):
            if (limits := getattr(self, key)) is not None and not (len(limits) == 2 and limits[0] < limits[1]):
                raise UraftError(f"{key} must be (low, high) with low < high; got {limits}")
        if self.dot_spacing is not None and (self.target is None or self.pixel_size is not None):
            raise UraftError("dot_spacing requires target and excludes pixel_size")
        if self.invert_mask and self.mask is None:
            raise UraftError("invert_mask requires mask")
        self.parse_calibration()

    def parse_calibration(self, pixels_per_dot: float = 1.0) -> Calibration:
        if self.dot_spacing is None:
            return Calibration.parse(self.pixel_size, self.dt, self.y_axis)
        return Calibration.parse(self.dot_spacing, self.dt, self.y_axis, pixels_per_dot)

    def to_table(self) -> Table:
        """Convert to plain JSON values, which `Settings(**table)` accepts unless an image was an array."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        for key in ("model", "mask", "background", "target"):
            values[key] = None if values[key] is None else get_file_name(values[key]) or ARRAY_NAME
        for key in ("median_test", "max_speed"):
            values[key] = None if values[key] is None else float(values[key])
        for key, convert in (("roi", int), ("u_limits", float), ("v_limits", float)):
            values[key] = None if values[key] is None else [convert(number) for number in values[key]]
        return values


def get_file_name(image: Any) -> str | None:
    """Return the path of `image` as it was given, or None for an array."""
    return os.fspath(image) if isinstance(image, str | os.PathLike) else None
