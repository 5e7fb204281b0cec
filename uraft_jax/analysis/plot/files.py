"""`uraft_jax.plot`: drawing a result as a figure or an animation, and writing it to a file."""

from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from uraft_jax.analysis.field import get_first_component
from uraft_jax.analysis.flags import Include, include_vectors
from uraft_jax.analysis.plot import SUFFIXES, animation, save_figure
from uraft_jax.analysis.plot.figures import CHARTS, MapStyle, create_figure
from uraft_jax.analysis.snapshots import is_series, select_snapshot
from uraft_jax.errors import UraftError
from uraft_jax.io.paths import check_output
from uraft_jax.io.results import ensure_open_result


def plot(
    result: xr.Dataset | str | Path,
    output: str | Path | None = None,
    kind: str = "field",
    *,
    pair: int | None = None,
    include: Include = None,
    title: str | None = None,
    fps: float = 10,
    overwrite: bool = False,
    **style: Any,
) -> Figure | None:
    """Draw a result as a figure, or a series as an animation.

    Args:
        result: a field, a series or statistics, or the path of its file.
        output: a .png, .pdf or .svg to save the figure as, or an .mp4 or .gif for an animation.
        kind: "field", "vectors" or "streamlines" (in-plane); "magnitude" (of all components); the name of a
            variable, such as "u", "w", "p", "flags", "vorticity" or "tke"; or "histogram", "profile", "spectrum"
            or "pod".
        pair: the index of the field to draw from a series; by default the first whose pair did not fail.
        include: "filled" also uses the filled vectors where only valid ones would count, and "doubtful" every
            vector that has a value.
        title: by default the name of the result's file, and for one field of a series its time.
        fps: the frame rate of an animation, in Hz.
        overwrite: whether to replace an existing `output`.
        **style: `arrows`, `limits`, `smooth` or `image`, as in `uraft plot`.

    Returns:
        The figure, or None for an animation.

    Raises:
        UraftError: if an argument is invalid, `result` lacks what `kind` shows, or `output` exists.
    """
    map_style = MapStyle(kind, **style)
    name = "" if isinstance(result, xr.Dataset) else Path(result).name
    with ensure_open_result(result) as opened:
        source = include_vectors(opened, include)
        if output is not None:
            check_output(Path(output), SUFFIXES + animation.SUFFIXES, overwrite)
        if output is not None and Path(output).suffix.lower() in animation.SUFFIXES:
            if pair is not None:
                raise UraftError(
                    f"{output}: an animation shows every pair; for pair={pair}, write a .png, .pdf or .svg"
                )
            animation.save_animation(source, Path(output), name if title is None else title, map_style, fps)
            return None
        selected = source if kind in CHARTS and pair is None else select_snapshot(source, pair)
        if "time" in get_first_component(selected).coords and not is_series(selected):
            name = f"{name}  {animation.format_time(selected)}".strip()
        figure = create_figure(selected, name if title is None else title, map_style)
    if output is not None:
        save_figure(figure, output)
    return figure
