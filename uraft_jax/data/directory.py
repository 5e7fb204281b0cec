"""The source "folder": a recording, or a directory of pairs with or without ground-truth fields."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from uraft_jax.data.pairs import LazyPairs, Pair
from uraft_jax.data.stored import StoredPairs, require_equal_sizes
from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import expand_home

if TYPE_CHECKING:
    from uraft_jax.io.frame_index import Frame

# The suffix that identifies frame A, as in NAME_img1, NAME_a and NAME_0.
_FRAME_A_MARKER = re.compile(r"[_-]?(img|image|frame)?[_-]?[a01]$")
_TRUTH_SUFFIX = "_flow"


@dataclass(frozen=True)
class DirectorySource(StoredPairs):
    """Pairs read from image or video files."""

    path: str
    """A directory, a glob pattern, a video or a stack. A directory without images is searched recursively."""
    pairing: Literal["double-frame", "time-resolved", "stacked"] | None = None
    """Required unless the file names determine it."""
    stride: int = 1
    mask: str | None = None
    """An image that is not black on the pixels to exclude from every pair."""
    frames: str | None = None
    """The frame range START:STOP of each recording, from 0."""
    truth: bool = True
    """Whether to read ground-truth fields, if present: NAME_flow.flo (.npy, .h5, .mat) for NAME_img1.tif."""

    def pairs(self) -> Sequence[Pair]:
        from uraft_jax.io.flow_files import read_flow
        from uraft_jax.io.frames import read_frame
        from uraft_jax.io.masks import binarise_mask
        from uraft_jax.io.recording import open_recording

        mask_file = expand_home(self.mask) if self.mask else None
        frame_pairs: list[tuple[Frame, Frame]] = []
        truth_files: dict[tuple[Path, str], Path] = {}
        for source in _find_recordings(expand_home(self.path)):
            local_truth_files = _find_truth_files(source)
            excluded: list[str | Path] = [*local_truth_files.values(), *([mask_file] if mask_file else [])]
            frame_pairs += open_recording(source, self.pairing, self.stride, self.frames, excluded).pairs
            truth_files |= local_truth_files
        flow_paths = (
            _match_truth_files([first.path for first, _ in frame_pairs], truth_files) if self.truth else []
        )
        mask = binarise_mask(read_frame(mask_file), mask_file) if mask_file else None

        def read_pair(index: int) -> Pair:
            first, second = frame_pairs[index]
            flow = read_flow(flow_paths[index]) if flow_paths else None
            return require_equal_sizes(Pair(first.name, first.read(), second.read(), flow, mask))

        return LazyPairs(len(frame_pairs), read_pair, lambda index: frame_pairs[index][0].name)


def _find_recordings(path: Path) -> list[Path]:
    """Find the topmost directories under `path` that hold images; without any, return `path` itself."""
    from uraft_jax.io.names import sort_naturally
    from uraft_jax.io.readers import READERS

    recordings, visited = [], set()
    for directory, subdirectories, files in os.walk(path, followlinks=True):
        # Sorted, so that all hosts find a directory under the same path.
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith((".", "__")))
        if (resolved := Path(directory).resolve()) in visited:  # a duplicate could leak pairs into validation
            subdirectories.clear()
            continue
        visited.add(resolved)
        if any(Path(name).suffix.lower() in READERS and not name.startswith(".") for name in files):
            recordings.append(Path(directory))
            subdirectories.clear()  # a recording's subdirectories hold its calibration or its results
    return sort_naturally(recordings) or [path]


def _find_truth_files(source: Path) -> dict[tuple[Path, str], Path]:
    """Find the ground-truth files in the directory of `source`, keyed by that directory and the pair's NAME."""
    from uraft_jax.io.flow_files import list_field_files

    files = list_field_files(source if source.is_dir() else source.parent)
    stems = {path: path.stem.casefold() for path in files}
    return {
        (path.parent, stem.removesuffix(_TRUTH_SUFFIX)): path
        for path, stem in stems.items()
        if stem.endswith(_TRUTH_SUFFIX) or path.suffix.lower() == ".flo"
    }


def _match_truth_files(frame_paths: list[Path], truth_files: dict[tuple[Path, str], Path]) -> list[Path]:
    """Return the ground-truth file of each frame A, or an empty list if no frame has one."""

    def find_truth_file(frame: Path) -> Path | None:
        directory, stem = frame.parent, frame.stem.casefold()
        return truth_files.get((directory, stem)) or truth_files.get((directory, _FRAME_A_MARKER.sub("", stem)))

    matches = [find_truth_file(frame) for frame in frame_paths]
    if any(matches) and not all(matches):
        raise UraftError(
            f"{frame_paths[matches.index(None)]}: has no ground-truth field, but other pairs have one; "
            "add it, or set data.truth=false"
        )
    flow_paths = [path for path in matches if path]
    if len(set(flow_paths)) < len(flow_paths):
        raise UraftError(f"{flow_paths[0]}: is the ground-truth field of several pairs; expected one per pair")
    return flow_paths
