"""Drawing a field on Matplotlib axes, and saving figures.

No module of this package uses pyplot's global state, so they work in scripts, in notebooks and on servers.
"""

from pathlib import Path

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uraft_jax.analysis.field import compute_in_plane_speed
from uraft_jax.analysis.flags import select_samples
from uraft_jax.analysis.plot.maps import compute_scale_limit, draw_map, draw_vectors
from uraft_jax.runtime.filesystem import atomic_path

SUFFIXES = (".png", ".pdf", ".svg")


def draw_field(axes: Axes, field: xr.Dataset, arrows: int = 32, limits: tuple[float, float] | None = None) -> None:
    """Draw the in-plane speed of a field in colour, with a colour bar and arrows.

    Valid vectors are white, filled ones orange and other rejected ones red. Grid points without a vector are grey.

    Args:
        axes: the axes to draw on.
        field: a (y, x) field.
        arrows: the approximate number of arrows along the longer side.
        limits: the ends of the colour scale, in the components' units; by default 0 and the 99.5th percentile.
    """
    speed = compute_in_plane_speed(field)
    limits = limits or (0, compute_scale_limit(select_samples(field, speed)))
    draw_map(axes, speed, limits)
    draw_vectors(axes, field, limits[1], arrows)


def save_figure(figure: Figure, path: str | Path) -> None:
    """Write `figure` atomically, cropped to its contents, in the format that the suffix of `path` names."""
    with atomic_path(path) as temporary_path:
        figure.savefig(temporary_path, dpi=200, bbox_inches="tight")
