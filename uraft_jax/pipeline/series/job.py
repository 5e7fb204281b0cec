"""A recording bound to its settings: its plan, and how to read each of its pairs."""

from collections import Counter
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from flax import linen as nn

from uraft_jax.errors import UraftError
from uraft_jax.inference.preprocessing import Pairs
from uraft_jax.io.frame_index import Frame
from uraft_jax.io.listing import list_images
from uraft_jax.io.polygons import SUFFIXES as POLYGON_SUFFIXES
from uraft_jax.io.recording import Pairing, Source, open_recording
from uraft_jax.pipeline.background import compute_backgrounds
from uraft_jax.pipeline.inputs import FrameSize, check_finite
from uraft_jax.pipeline.plan import create_plan
from uraft_jax.pipeline.settings import Settings, get_file_name

_CACHED_FRAMES = 4  # consecutive time-resolved pairs share one
_SIZE_SAMPLES = 3


class Job:
    """The pairs that `open_recording` selects from `source`, and the plan for measuring them."""

    def __init__(
        self,
        source: Source,
        pairing: Pairing | None,
        stride: int,
        frames: str | None,
        settings: Settings,
        network: nn.Module | None = None,
    ) -> None:
        self.recording = open_recording(source, pairing, stride, frames, exclude=_list_auxiliary_images(settings))
        self.selection: dict[str, Any] = {"pairing": self.recording.pairing, "stride": stride, "frames": frames}
        self.source = get_file_name(source) or [str(path) for path in source]  # type: ignore[union-attr]
        self._read_frame = lru_cache(_CACHED_FRAMES)(Frame.read)
        self._size = self._find_frame_size()
        backgrounds = partial(compute_backgrounds, self._read_frames, len(self))
        self.plan = create_plan(settings, self._size, network, backgrounds)
        self.plan.masks.check_count(*self.recording.total_counts)

    def __len__(self) -> int:
        return len(self.recording)

    def list_notes(self) -> list[str]:
        """List what the user should know before the run."""
        notes, stride, dt = list(self.recording.notes), self.selection["stride"], self.plan.settings.dt
        if dt and stride > 1 and self.recording.pairing == "time-resolved":
            notes.append(f"dt = {dt} is taken as the time across all {stride} frames of a stride")
        return notes

    def read_pair(self, index: int) -> Pairs:
        """Read the (y, x) frames and the moving mask of a pair. A `UraftError` names the file that is wrong."""
        frame_a, frame_b = self._read_frames(index)
        return Pairs(frame_a, frame_b, self.plan.masks.read_union(self.list_mask_files(index)))

    def list_mask_files(self, index: int) -> list[Frame]:
        """List the moving masks of a pair."""
        moving, (frame_count, _) = self.plan.masks.moving, self.recording.total_counts
        if len(moving) == frame_count:
            return [moving[frame.index] for frame in self.recording.pairs[index]]
        return [moving[self.recording.positions[index]]] if moving else []

    def _read_frames(self, index: int) -> list[np.ndarray]:
        frames = []
        for frame in self.recording.pairs[index]:
            pixels = self._size.check(check_finite(self._read_frame(frame), frame.name), frame.name)
            if pixels.min() == pixels.max():
                raise UraftError(f"{frame.name}: is blank; every pixel is {pixels.flat[0]}")
            frames.append(pixels)
        return frames

    def _find_frame_size(self) -> FrameSize:
        """Take the majority of the first readable frames, so that one of another size fails only its own pair."""
        sizes: list[FrameSize] = []
        errors: list[UraftError] = []
        for frame in dict.fromkeys(frame for pair in self.recording.pairs for frame in pair):
            try:
                sizes.append(FrameSize(self._read_frame(frame).shape, frame.name))
            except UraftError as error:
                errors.append(error)
            if len(sizes) == _SIZE_SAMPLES:
                break
        if not sizes:
            raise errors[0]
        counts = Counter(size.shape for size in sizes)
        return max(sizes, key=lambda size: counts[size.shape])


def _list_auxiliary_images(settings: Settings) -> list[Path]:
    """List the image files that `settings` names, which may lie among the frames."""
    paths = [Path(name) for name in map(get_file_name, (settings.background, settings.target)) if name]
    mask = get_file_name(settings.mask)
    return paths + (list_images(mask) if mask and Path(mask).suffix.lower() not in POLYGON_SUFFIXES else [])
