"""The kinds of plot, and the figure of each."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uraft_jax.analysis.field import compute_in_plane_speed, compute_speed
from uraft_jax.analysis.flags import select_samples
from uraft_jax.analysis.plot import charts, draw_field, maps
from uraft_jax.analysis.stats.gradients import add_gradients
from uraft_jax.errors import UraftError
from uraft_jax.io.frame_index import read_frame_by_name
from uraft_jax.runtime.formatting import format_size
from uraft_jax.schema import describe_all_variables, describe_gradients, describe_statistics, describe_variables

if TYPE_CHECKING:
    from uraft_jax.calibration.dewarp import Dewarp

CHARTS = {
    "histogram": charts.create_histogram_figure,
    "profile": charts.create_profile_figure,
    "spectrum": charts.create_spectrum_figure,
    "pod": charts.create_pod_figure,
}
_SPEED_KINDS = ("field", "vectors", "magnitude", "streamlines")
_PANEL_INCHES = 6.5


def get_plot_kinds() -> tuple[str, ...]:
    """Return the kinds of plot: those of the speed, a map of each variable of the schema, and the charts."""
    return (*_SPEED_KINDS, *describe_all_variables(), *CHARTS)


@dataclass(frozen=True)
class MapStyle:
    """The options for drawing one field. An animation uses the same ones for all its fields."""

    kind: str = "field"
    arrows: int = 32
    """The approximate number of arrows along the longer side."""
    limits: tuple[float, float] | None = None
    """The ends of the colour scale; by default they cover all values but the outliers."""
    smooth: float = 0.0
    """The sigma, in pixels, of a Gaussian filter over gradients."""
    image: str | Path | None = None
    """The image to draw vectors over; by default the pair's frame A."""

    def __post_init__(self) -> None:
        if self.kind not in get_plot_kinds():
            raise UraftError(f"kind must be one of {', '.join(get_plot_kinds())}; got {self.kind!r}")
        if self.arrows < 1:
            raise UraftError(f"arrows must be at least 1; got {self.arrows}")
        if self.limits is not None and not -np.inf < self.limits[0] < self.limits[1] < np.inf:
            raise UraftError(f"limits must be finite and satisfy low < high; got {self.limits}")

    @property
    def is_signed(self) -> bool:
        """Whether the colour scale is centred on zero."""
        return self.kind not in _SPEED_KINDS and describe_all_variables()[self.kind].is_signed

    def fit_limits(self, fields: list[xr.Dataset]) -> Self:
        """Return this style with limits that suit all `fields`, unless it already has limits."""
        if self.limits is not None or self.kind == "flags":
            return self
        values = []
        for field in fields:
            array = self._compute_array(field)
            values.append(select_samples(field, array) if self.kind in _SPEED_KINDS else array.data)
        upper_limit = maps.compute_scale_limit(np.concatenate(values, axis=None))
        return replace(self, limits=(-upper_limit if self.is_signed else 0, upper_limit))

    def draw(self, axes: Axes, field: xr.Dataset) -> None:
        """Draw a (y, x) `field` on `axes`."""
        limits = self.fit_limits([field]).limits or (0, 1)
        if self.kind == "field":
            draw_field(axes, field, self.arrows, limits)
        elif self.kind == "vectors":
            maps.draw_vectors_over_image(axes, field, _read_frame(field, self.image), limits[1], self.arrows)
        elif self.kind == "streamlines":
            maps.draw_streamlines(axes, field, limits)
        elif self.kind == "flags":
            maps.draw_flags(axes, field)
        else:
            colour_map = "RdBu_r" if self.is_signed else "viridis" if self.kind == "magnitude" else "magma"
            maps.draw_map(axes, self._compute_array(field), limits, colour_map)

    def _compute_array(self, field: xr.Dataset) -> xr.DataArray:
        """Compute or look up the (y, x) array that sets the scale."""
        if self.kind in _SPEED_KINDS:
            return compute_speed(field) if self.kind == "magnitude" else compute_in_plane_speed(field)
        if self.kind in describe_gradients(field) and (self.smooth or self.kind not in field):
            field = add_gradients(field, self.smooth)
        if self.kind in field:
            return field[self.kind]
        if self.kind in describe_statistics(field):
            raise UraftError(f"kind={self.kind!r} requires a result of `uraft stats`")
        raise UraftError(
            f"kind={self.kind!r} requires the variable {self.kind}; "
            f"the result has {', '.join(describe_variables(field))}"
        )


def create_figure(field: xr.Dataset, title: str = "", style: MapStyle | None = None) -> Figure:
    """Create a map of a (y, x) field, or a chart of any result. `title` is not parsed as mathematics."""
    style = style or MapStyle()
    if style.kind in CHARTS:
        figure = CHARTS[style.kind](field)
        figure.suptitle(title, parse_math=False)
        return figure
    figure = Figure(figsize=(_PANEL_INCHES, _PANEL_INCHES))
    axes = figure.subplots()
    style.draw(axes, field)
    axes.set_title(title, parse_math=False)
    return figure


def _read_frame(field: xr.Dataset, image: str | Path | None) -> np.ndarray:
    """Read `image` or the field's frame A, dewarped if the analysis dewarped its frames."""
    name = str(image or (field.frame_a.item() if "frame_a" in field.coords else field.attrs.get("frame_a")))
    shape = field.attrs["frame_height_px"], field.attrs["frame_width_px"]
    if field.coords.get("failure", xr.DataArray("")).item() and image is None:
        return np.zeros(shape)
    try:
        frame = read_frame_by_name(name)
    except UraftError as error:
        raise UraftError(f"{error}; name the frame to draw the vectors over with --image") from error
    if frame.shape != shape:
        raise UraftError(
            f"{name}: is {format_size(frame.shape)}; expected {format_size(shape)}, like the analysed frames"
        )
    target = json.loads(field.attrs.get("settings", "{}")).get("target")
    return _load_dewarp(target).resample_frame(frame) if target else frame


@lru_cache(maxsize=1)
def _load_dewarp(target: str) -> Dewarp:
    from uraft_jax.calibration.dewarp import fit_dewarp

    return fit_dewarp(read_frame_by_name(target), target)
