"""Drawing the layers of a (y, x) field on axes, in the orientation of the camera's image."""

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from matplotlib.quiver import Quiver

from uraft_jax.analysis.field import (
    compute_in_plane_speed,
    get_first_component,
    get_grid_spacing,
    select_vectors,
    subsample_field,
)
from uraft_jax.analysis.flags import stack_samples
from uraft_jax.calibration.scale import get_pixel_length
from uraft_jax.schema import IN_PLANE_COMPONENTS, Flag

_MISSING_COLOUR = "0.8"
_VALID_COLOUR, _REJECTED_COLOUR, _FILLED_COLOUR, _OVERLAY_COLOUR = "white", "tab:red", "tab:orange", "#7dff6e"
_SCALE_PERCENTILE = 99.5  # scales ignore the few outliers that would compress all other values
_MAX_ARROW_LENGTH = 1.5  # times the scale's upper limit, or outliers would cover their neighbours
_STREAMLINE_GRID_SIZE = 256  # grid points per side; more do not improve Matplotlib's streamlines
_SUPERSCRIPTS = str.maketrans("23", "\N{SUPERSCRIPT TWO}\N{SUPERSCRIPT THREE}")
# Okabe and Ito's colour-blind-safe palette. A vector with several flags gets the colour of the last one here.
_FLAG_COLOURS = {
    Flag.POOR_MATCH: "#E69F00",
    Flag.NO_PARTICLES: "#56B4E9",
    Flag.OUT_OF_LIMITS: "#CC79A7",
    Flag.OUTLIER: "#D55E00",
    Flag.FILLED: "#009E73",
    Flag.MASKED: "0.55",
    Flag.FAILED: "black",
}


def draw_map(
    axes: Axes, array: xr.DataArray, limits: tuple[float, float], colour_map: str = "viridis"
) -> AxesImage:
    """Draw an evenly spaced (y, x) `array` in colour, with labelled axes and a colour bar."""
    colours = colormaps[colour_map].with_extremes(bad=_MISSING_COLOUR)
    image = axes.imshow(array.data, cmap=colours, clim=limits, origin="upper", extent=_compute_extent(array))
    _add_colour_bar(axes, image, format_label(array), "max" if limits[0] == 0 else "both")
    _configure_axes(axes, array)
    return image


def draw_vectors(
    axes: Axes, field: xr.Dataset, max_speed: float, arrow_count: int, colour: str = _VALID_COLOUR
) -> Quiver:
    """Draw about `arrow_count` in-plane vectors along the longer side; `max_speed` spans 1.5 arrow spacings."""
    stride = max(1, max(field["flags"].shape) // arrow_count)
    subsampled = subsample_field(select_vectors(field), stride)
    spacing = stride * abs(get_grid_spacing(field, "x"))
    max_length = _MAX_ARROW_LENGTH * max_speed
    clip_factor = max_length / np.maximum(compute_in_plane_speed(subsampled).data, max_length)
    flags = subsampled["flags"].data.ravel()
    return axes.quiver(
        subsampled.x.data,
        subsampled.y.data,
        *(subsampled[name].data * clip_factor for name in IN_PLANE_COMPONENTS),
        color=np.select([flags == 0, flags & Flag.FILLED.value != 0], [colour, _FILLED_COLOUR], _REJECTED_COLOUR),
        edgecolor="black",
        linewidth=0.25,
        angles="xy",  # in data coordinates, so that arrows follow the y axis in either direction
        scale_units="xy",
        scale=max_speed / (1.5 * spacing),
        units="xy",
        width=0.11 * spacing,
        pivot="middle",
    )


def draw_vectors_over_image(
    axes: Axes, field: xr.Dataset, image: np.ndarray, max_speed: float, arrow_count: int
) -> None:
    """Draw vectors and a reference arrow over the whole (y, x) frame in which they were measured."""
    (height, width), pixel_length = image.shape, get_pixel_length(field)
    low, high = -pixel_length / 2, (height - 0.5) * pixel_length
    bottom, top = (low, high) if field.attrs["y_axis"] == "up" else (high, low)
    min_intensity, max_intensity = np.percentile(image, [0.5, _SCALE_PERCENTILE])
    extent = (low, (width - 0.5) * pixel_length, bottom, top)
    axes.imshow(image, cmap="gray", vmin=min_intensity, vmax=max_intensity, origin="upper", extent=extent)
    quiver = draw_vectors(axes, field, max_speed, arrow_count, _OVERLAY_COLOUR)
    key_speed = float(f"{max_speed:.1g}")
    axes.quiverkey(quiver, 1.02, 0.92, key_speed, "", labelpos="W", color=_OVERLAY_COLOUR)
    # The key's own label would be cut off when the figure is cropped to its contents.
    axes.text(1.02, 0.95, f"{key_speed:g} {get_first_component(field).units}", transform=axes.transAxes)
    _configure_axes(axes, field)


def draw_streamlines(axes: Axes, field: xr.Dataset, limits: tuple[float, float]) -> None:
    """Draw the in-plane streamlines of the samples, coloured by in-plane speed."""
    flags = field["flags"].data
    stride = min(-(-max(flags.shape) // _STREAMLINE_GRID_SIZE), max(1, min(flags.shape) // 2))
    subsampled = subsample_field(select_vectors(field), stride).sortby("y")
    along_x, along_y = stack_samples(subsampled, IN_PLANE_COMPONENTS)
    background = ListedColormap(["white", _MISSING_COLOUR])
    axes.imshow(flags != 0, cmap=background, vmin=0, vmax=1, origin="upper", extent=_compute_extent(field))
    mappable = ScalarMappable(cmap="viridis")
    mappable.set_clim(limits)
    style = {"cmap": mappable.cmap, "norm": mappable.norm, "density": 1.6, "linewidth": 0.9, "arrowsize": 0.8}
    speed = np.nan_to_num(np.hypot(along_x, along_y))
    axes.streamplot(subsampled.x.data, subsampled.y.data, along_x, along_y, color=speed, **style)  # type: ignore[arg-type]
    _add_colour_bar(axes, mappable, format_label(compute_in_plane_speed(subsampled)), "max")
    _configure_axes(axes, field)


def draw_flags(axes: Axes, field: xr.Dataset) -> None:
    """Draw each vector's reason for rejection, with the fraction of each reason in the legend."""
    flags = field["flags"].data
    classes = np.zeros(flags.shape, np.uint8)
    for index, flag in enumerate(_FLAG_COLOURS, 1):
        classes[flags & flag.value != 0] = index
    colours = ["white", *_FLAG_COLOURS.values()]
    names = ["valid", *(str(flag.name).lower().replace("_", " ") for flag in _FLAG_COLOURS)]
    fractions = np.bincount(classes.ravel(), minlength=len(names)) / classes.size
    style = {"cmap": ListedColormap(colours), "clim": (-0.5, len(colours) - 0.5), "interpolation": "nearest"}
    axes.imshow(classes, origin="upper", extent=_compute_extent(field), **style)  # type: ignore[arg-type]
    entries = [
        Patch(facecolor=colour, edgecolor="black", linewidth=0.5, label=f"{name} {fraction:.1%}")
        for name, colour, fraction in zip(names, colours, fractions, strict=True)
        if fraction
    ]
    axes.legend(handles=entries, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    _configure_axes(axes, field)


def compute_scale_limit(values: np.ndarray) -> float:
    """Compute a positive upper limit for a colour scale, which only outliers of `values` exceed in magnitude."""
    magnitudes = np.abs(values[np.isfinite(values)])
    return float(np.percentile(magnitudes, _SCALE_PERCENTILE) or magnitudes.max()) if magnitudes.any() else 1.0


def format_label(array: xr.DataArray, long_name: str | None = None) -> str:
    """Format an axis label as "long name (units)", by default with the array's own long name."""
    units = array.attrs["units"].translate(_SUPERSCRIPTS)
    return (long_name or array.attrs["long_name"]) + ("" if units == "1" else f" ({units})")


def _add_colour_bar(axes: Axes, mappable: ScalarMappable, label: str, extend: str) -> None:
    colour_bar = axes.figure.colorbar(mappable, cax=axes.inset_axes((1.03, 0, 0.035, 1)), extend=extend)
    colour_bar.set_label(label, parse_math=False)


def _configure_axes(axes: Axes, field: xr.Dataset | xr.DataArray) -> None:
    """Set the limits and labels of `axes` from the coordinates of `field`."""
    left, right, bottom, top = _compute_extent(field)
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_xlabel(format_label(field.x), parse_math=False)
    axes.set_ylabel(format_label(field.y), parse_math=False)


def _compute_extent(field: xr.Dataset | xr.DataArray) -> tuple[float, float, float, float]:
    """Compute the left, right, bottom and top edges of the grid's cells."""
    x, y = field.x.data, field.y.data
    half_x, half_y = (get_grid_spacing(field, axis) / 2 for axis in "xy")
    return x[0] - half_x, x[-1] + half_x, y[-1] + half_y, y[0] - half_y
