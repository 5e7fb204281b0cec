"""The source "tfrecords": RAFT-PIV's data sets, read without TensorFlow.

A record holds the raw little-endian float32 features `target` (both frames) and `flow`, without their shapes.
"""

import glob
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from uraft_jax.data.pairs import LazyPairs, Pair
from uraft_jax.data.stored import StoredPairs
from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import check_accessible, expand_home

Layout = Literal["channels-first", "channels-last"]

_CHECKED_RECORD_COUNT = 8
_MIN_CORRELATION = 0.1


@dataclass(frozen=True)
class TFRecords(StoredPairs):
    """Pairs read from TFRecord files."""

    path: str
    """A file, a glob pattern, or a directory of files with "tfrecord" in their names."""
    layout: Layout = "channels-first"
    """[2, y, x] or [y, x, 2]. A layout under which the frames do not correlate is rejected."""
    shape: tuple[int, int] | None = None
    """Height and width. If None, the frames are square."""

    def pairs(self) -> Sequence[Pair]:
        from uraft_jax.io.tfrecord import RecordFile

        files = [RecordFile(path) for path in _list_record_files(expand_home(self.path))]
        start_indices = np.cumsum([0, *map(len, files)])

        def locate_record(index: int) -> tuple[RecordFile, int]:
            file_index = int(np.searchsorted(start_indices, index, "right")) - 1
            return files[file_index], int(index - start_indices[file_index])

        def read_pair(index: int, layout: Layout = self.layout) -> Pair:
            file, record_index = locate_record(index)
            name, features = (
                file.get_record_name(record_index),
                file.read_features(record_index, ("target", "flow")),
            )
            frames, flow = (self._decode_planes(name, key, content, layout) for key, content in features.items())
            return Pair(name, frames[..., 0], frames[..., 1], flow)

        checked_indices = np.unique(np.linspace(0, start_indices[-1] - 1, _CHECKED_RECORD_COUNT).astype(int))
        other_layout: Layout = "channels-last" if self.layout == "channels-first" else "channels-first"
        correlation, other_correlation = (
            np.mean([_correlate_aligned_frames(read_pair(index, layout)) for index in checked_indices])
            for layout in (self.layout, other_layout)
        )
        # In the wrong layout, adjacent pixels can correlate like two frames, so a threshold alone is insufficient.
        if correlation < other_correlation or correlation < _MIN_CORRELATION:
            hint = (
                f"set data.layout={other_layout}" if other_correlation >= _MIN_CORRELATION else "check data.shape"
            )
            raise UraftError(
                f"{files[0].path}: read as {self.layout}, the frames correlate by {correlation:.2f} along the "
                f"stored flow, and as {other_layout} by {other_correlation:.2f}; {hint}"
            )
        return LazyPairs(
            int(start_indices[-1]), read_pair, lambda index: RecordFile.get_record_name(*locate_record(index))
        )

    def _decode_planes(self, name: str, key: str, content: bytes, layout: Layout) -> np.ndarray:
        """Decode the feature `key` of the record `name` to (y, x, 2) float32."""
        height, width = self.shape or (math.isqrt(len(content) // 8),) * 2
        if len(content) != 8 * height * width or min(height, width) < 1:
            size = f"{height} x {width}" if self.shape else "square"
            raise UraftError(f"{name}: {key} is not two {size} planes of float32; set data.shape=[HEIGHT, WIDTH]")
        values = np.frombuffer(content, "<f4")
        if layout == "channels-last":
            return values.reshape(height, width, 2)
        return np.moveaxis(values.reshape(2, height, width), 0, -1)


def _list_record_files(path: Path) -> list[Path]:
    candidates = list(path.glob("*tfrecord*")) if check_accessible(path).is_dir() else [path]
    if not path.exists():
        candidates = [Path(name) for name in glob.glob(str(path))]  # noqa: PTH207 (may be absolute)
    files = sorted(file for file in candidates if file.suffix != ".idx" and not file.name.startswith("."))
    if not files:
        raise UraftError(f"{path}: no TFRecord files found")
    return files


def _correlate_aligned_frames(pair: Pair) -> float:
    """Correlate the high-pass filtered frames after warping each to the midpoint by the ground truth."""
    from scipy import ndimage

    assert pair.flow is not None
    grid, half_flow = np.indices(pair.frame_a.shape), np.nan_to_num(np.moveaxis(pair.flow[..., ::-1], -1, 0)) / 2
    a, b = (
        ndimage.map_coordinates(
            frame - ndimage.uniform_filter(frame, 9), grid + sign * half_flow, order=1, cval=np.nan
        )
        for frame, sign in ((pair.frame_a, -1), (pair.frame_b, 1))
    )
    inside = np.isfinite(a + b)
    a, b = a[inside].astype(float), b[inside].astype(float)
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-30))
