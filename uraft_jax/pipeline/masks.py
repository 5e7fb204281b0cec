"""Masks from images and polygons: (y, x) arrays that are true on the pixels to exclude."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.io import polygons
from uraft_jax.io.frame_index import Frame, index_frames
from uraft_jax.io.listing import list_images
from uraft_jax.io.masks import binarise_mask
from uraft_jax.pipeline.inputs import FrameSize
from uraft_jax.pipeline.settings import Settings, get_file_name
from uraft_jax.runtime.formatting import format_size


@dataclass(frozen=True)
class Masks:
    """No mask, one `fixed` mask for all pairs, or `moving` masks: a file for each frame or each pair."""

    size: FrameSize
    inverted: bool
    fixed: Any = None
    moving: Sequence[Frame] = ()

    def read_union(self, files: Sequence[Frame]) -> np.ndarray | None:
        """Read what a pair's own among the `moving` files exclude; None without any."""
        if not files:
            return None
        return np.logical_or.reduce([_read_mask(file, self.size) != self.inverted for file in files])

    def check_count(self, frame_count: int, pair_count: int) -> None:
        if self.moving and len(self.moving) not in (frame_count, pair_count):
            raise UraftError(
                f"{self.moving[0].path.parent}: {len(self.moving)} masks, but the recording has {frame_count} "
                f"frames in {pair_count} pairs; give one mask, one for each frame or one for each pair"
            )


def load_masks(settings: Settings, size: FrameSize) -> Masks:
    """Load `settings.mask` for frames of `size`. A `UraftError` names a mask that is wrong or excludes all."""
    name, inverted = get_file_name(settings.mask), settings.invert_mask
    if settings.mask is None:
        return Masks(size, inverted)
    if name is None:
        marked = size.load(settings.mask, "the mask") != 0
    elif Path(name).suffix.lower() in polygons.SUFFIXES:
        marked = rasterise_polygons(polygons.read_polygons(Path(name)), size.shape)
        if not marked.any():
            raise UraftError(
                f"{name}: covers no pixel of the {format_size(size.shape)} frame; x and y are in pixels"
            )
    else:
        files = index_frames(list_images(name))
        if len(files) > 1:
            return Masks(size, inverted, moving=files)
        marked = _read_mask(files[0], size)
    excluded = marked != inverted
    if excluded.all():
        raise UraftError(f"{name or 'the mask'}: excludes every pixel; only black (zero) pixels are analysed")
    return Masks(size, inverted, fixed=excluded)


def rasterise_polygons(vertex_lists: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Mark the pixels whose centres lie in any of the (vertex, 2) polygons, by the even-odd rule."""
    height, width = shape
    inside = np.zeros(shape, bool)
    for vertices in vertex_lists:
        top, bottom = np.ceil([vertices[:, 1].min(), vertices[:, 1].max()]).clip(0, height).astype(int)
        left, right = np.ceil([vertices[:, 0].min(), vertices[:, 0].max()]).clip(0, width).astype(int)
        crossings = np.zeros((bottom - top, right - left + 1), bool)
        for (x0, y0), (x1, y1) in zip(vertices, np.roll(vertices, 1, axis=0), strict=True):
            rows = np.arange(*np.ceil(sorted([y0, y1])).clip(0, height).astype(int))
            columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0 or 1)).clip(left, right).astype(int)
            crossings[rows - top, columns - left] ^= True
        inside[top:bottom, left:right] |= np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
    return inside


def _read_mask(file: Frame, size: FrameSize) -> np.ndarray:
    return binarise_mask(size.check(file.read(), file.name), file.path)
