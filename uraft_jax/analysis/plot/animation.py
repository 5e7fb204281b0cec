"""Animations of a series, with one colour scale for all frames."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from uraft_jax.analysis.plot.figures import CHARTS, MapStyle
from uraft_jax.analysis.snapshots import (
    count_snapshots,
    get_time_unit,
    is_series,
    iterate_snapshots,
    subsample_times,
)
from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import atomic_path

SUFFIXES = (".mp4", ".gif")
MAX_GIF_FRAMES = 500
"""Pillow holds all frames of a GIF in memory. An MP4 has no limit."""
_SCALE_FIELD_COUNT = 8  # the colour scale is fitted to this many fields
_WIDTH_INCHES, _DPI = 8, 120
_H264_OPTIONS = {"crf": "18", "preset": "veryfast"}


def save_animation(series: xr.Dataset, path: Path, title: str, style: MapStyle, fps: float = 10) -> None:
    """Write an animation with one frame for each pair.

    Args:
        series: a (time, y, x) series.
        path: an .mp4 or a .gif.
        title: the text before each frame's time.
        style: the options of the map.
        fps: the frame rate, in Hz.

    Raises:
        UraftError: if `series` is one field or too long for a GIF, the kind is a chart, or `fps` is out of range.
    """
    pair_count, is_gif = count_snapshots(series), path.suffix.lower() == ".gif"
    if not is_series(series):
        raise UraftError(f"{path}: an animation needs a series; got a single field")
    if style.kind in CHARTS:
        raise UraftError(f"{path}: an animation needs a kind that is a map; got kind={style.kind!r}")
    if not 0.1 <= fps <= 100:
        raise UraftError(f"fps must be from 0.1 to 100; got {fps}")
    if is_gif and pair_count > MAX_GIF_FRAMES:
        raise UraftError(f"{path}: a GIF holds at most {MAX_GIF_FRAMES} pairs; got {pair_count}, so write an .mp4")
    style = style.fit_limits(list(iterate_snapshots(subsample_times(series, _SCALE_FIELD_COUNT))))
    with atomic_path(path) as temporary_path:
        (_write_gif if is_gif else _write_mp4)(_render_frames(series, title, style), temporary_path, fps)


def format_time(field: xr.Dataset) -> str:
    """Format the time at which one field of a series was recorded."""
    time, unit = float(field.time), get_time_unit(field)
    return f"t = {time:.6g} s" if unit == "s" else f"{unit} {time:.0f}"


def _render_frames(series: xr.Dataset, title: str, style: MapStyle) -> Iterator[np.ndarray]:
    """Yield a (y, x, 3) uint8 image for each pair. The layout is fixed, so that no label shifts the map."""
    map_inches = float(np.clip(5.4 * series.sizes["y"] / series.sizes["x"], 1.5, 6))
    height = round(map_inches + 1.2, 1)  # a tenth of an inch is an even number of pixels, as H.264 requires
    figure = Figure(figsize=(_WIDTH_INCHES, height), dpi=_DPI)
    canvas = FigureCanvasAgg(figure)
    for field in iterate_snapshots(series):
        figure.clear()
        axes = figure.add_axes((0.11, 0.7 / height, 5.4 / _WIDTH_INCHES, map_inches / height))
        style.draw(axes, field)
        axes.set_title(f"{title}  {format_time(field)}".strip(), parse_math=False)
        canvas.draw()
        pixels = np.asarray(canvas.buffer_rgba())
        yield pixels[: len(pixels) // 2 * 2, :, :3].copy()


def _write_gif(frames: Iterator[np.ndarray], path: Path, fps: float) -> None:
    from PIL import Image

    images = map(Image.fromarray, frames)
    next(images).save(path, save_all=True, append_images=images, duration=1000 / fps, loop=0)


def _write_mp4(frames: Iterator[np.ndarray], path: Path, fps: float) -> None:
    import av

    first_frame = next(frames)
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        layout = {"height": first_frame.shape[0], "width": first_frame.shape[1], "pix_fmt": "yuv420p"}
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(100), _H264_OPTIONS, **layout)
        for frame in chain([first_frame], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
