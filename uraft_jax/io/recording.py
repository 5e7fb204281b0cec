"""A recording as a sequence of named frame pairs, from a directory, a glob pattern, a video or a stack."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.io import names
from uraft_jax.io.frame_index import Frame, index_frames
from uraft_jax.io.listing import exclude_masks, list_images

Pairing = Literal["double-frame", "time-resolved", "stacked"]
Source = str | Path | Sequence[str | Path]
"""A directory, a glob pattern such as "run/*.tif", a multi-frame file, or a list of files."""


class NamedPair(NamedTuple):
    """Two decoded (y, x) frames with their `Frame.name`s."""

    name_a: str
    name_b: str
    frame_a: np.ndarray
    frame_b: np.ndarray


@dataclass(frozen=True)
class Recording:
    """A lazy, thread-safe sequence of pairs. `recording[i]` decodes pair i only, and may raise `UraftError`."""

    pairs: Sequence[tuple[Frame, Frame]]
    pairing: Pairing
    positions: Sequence[int]
    """Each pair's index in the full recording: that of frame A if time-resolved, otherwise that of the pair."""
    total_counts: tuple[int, int]
    """The frame count and the pair count of the full recording, before the frame range and stride apply."""
    notes: Sequence[str]
    """Warnings for the user: skipped files and gaps in the numbering."""
    time_indices: Sequence[int]
    """Each pair's time in acquisition intervals, counting dropped frames."""

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> NamedPair:
        first, second = self.pairs[index]
        return NamedPair(first.name, second.name, first.read(), second.read())


def open_recording(
    source: Source,
    pairing: Pairing | None = None,
    stride: int = 1,
    frames: str | None = None,
    exclude: Collection[str | Path] = (),
) -> Recording:
    """Find the frame pairs in `source`, without decoding them.

    Args:
        source: A directory, a glob pattern, a multi-frame file, or a list of files.
        pairing: "double-frame" (1-2, 3-4), "time-resolved" (1-2, 2-3) or "stacked" (A above B in each image).
            Required unless the names (001a, 001b) or the frame counts (two per file, or in total) determine it.
        stride: The step between the frames of a time-resolved recording, or between the pairs of any other.
        frames: The frame range "START:STOP", from 0 and excluding STOP.
        exclude: Files in `source` that are not frames, such as an image of a calibration target.

    Returns:
        A sequence that decodes each pair when it is indexed.

    Raises:
        UraftError: An argument is invalid, `source` holds no pair or several series, or `pairing` is required.
    """
    if pairing not in (None, *get_args(Pairing)):
        raise UraftError(f"pairing must be one of {', '.join(get_args(Pairing))}; got {pairing!r}")
    if stride < 1:
        raise UraftError(f"stride must be at least 1; got {stride}")
    images, files, has_markers = _select_files(source, exclude)
    label = source if isinstance(source, str | Path) else names.format_names([str(path) for path in images])
    all_frames = index_frames(files)
    if pairing is None and not (has_markers or len(all_frames) <= 2 or all_frames[0].page_count == 2):
        raise UraftError(
            f"{label}: the file names do not determine the pairing of the {len(all_frames)} frames; pass "
            "--pairing double-frame (1-2, 3-4), time-resolved (1-2, 2-3) or stacked (A above B in each image)"
        )
    pairing = pairing or "double-frame"
    selected_indices = range(len(all_frames))[_parse_range(frames)]
    if pairing == "time-resolved":
        index_pairs = list(pairwise(selected_indices[::stride]))
        positions, unpaired = [first for first, _ in index_pairs], []
        pair_count, all_time_indices = len(all_frames) - 1, _compute_time_indices(all_frames)
    else:
        if pairing == "stacked":
            index_pairs = [(index, index) for index in range(len(all_frames))]
        else:
            index_pairs = _pair_double_frames(all_frames)
        pair_count = len(index_pairs)
        all_time_indices = _compute_time_indices([all_frames[first] for first, _ in index_pairs])
        unpaired = sorted(set(selected_indices).difference(*index_pairs))
        positions = [
            index
            for index, (first, second) in enumerate(index_pairs)
            if first in selected_indices and second in selected_indices
        ]
        positions = positions[::stride]
        index_pairs = [index_pairs[index] for index in positions]
    if not index_pairs:
        hint = "; if it shows frame A above frame B, pass --pairing stacked" if len(all_frames) == 1 else ""
        raise UraftError(f"{label}: no pair in {len(selected_indices)} of {len(all_frames)} frames{hint}")
    pairs = [(all_frames[first], all_frames[second]) for first, second in index_pairs]
    if pairing == "stacked":
        pairs = [(replace(first, half="top"), replace(second, half="bottom")) for first, second in pairs]
    runs = names.split_at_gaps(files[::2] if has_markers else files)
    items_by_warning = {
        "skipped files, unpaired or with a different name pattern": [
            path.name for path in names.sort_naturally(set(images) - set(files))
        ],
        "unpaired frames": [all_frames[index].name for index in unpaired],
        "gap in the numbering": [
            f"between {before[-1].name} and {after[0].name}" for before, after in pairwise(runs)
        ],
    }
    notes = [f"{warning}: {names.format_names(items)}" for warning, items in items_by_warning.items() if items]
    time_indices = [all_time_indices[index] for index in positions]
    return Recording(pairs, pairing, positions, (len(all_frames), pair_count), notes, time_indices)


def _select_files(source: Source, exclude: Collection[str | Path]) -> tuple[list[Path], list[Path], bool]:
    """Return all images of `source`, the frame files among them in order, and whether those have A/B markers."""
    if isinstance(source, str | Path):
        images = exclude_masks(list_images(source), exclude)
    else:
        images = [Path(path) for path in source]
        if len(images) == 2:
            return images, images, False  # keep the given order, even if frame B comes first
        images = exclude_masks(names.sort_naturally(images), exclude)  # shells sort img_10 before img_2
    if not images:
        raise UraftError(f"{source}: holds no frames")
    if marked_pairs := names.find_marked_pairs(images):
        return images, [path for pair in marked_pairs for path in pair], True
    return images, names.select_main_series(images), False


def _pair_double_frames(frames: list[Frame]) -> list[tuple[int, int]]:
    """Return the indices of frames A and B. A dropped file removes its own pair and shifts no later pair."""
    files = [frame.path for frame in frames]
    numbers = names.extract_counters(files)
    first_indices: list[int] = []
    start = 0
    runs = names.split_at_gaps(files)
    in_bursts = all(len(run) == 2 for run in runs)  # some cameras count 1, 2, 4, 5
    for run in runs:
        starts_with_b = not in_bursts and (numbers[start] - numbers[0]) % 2
        first_indices += range(start + starts_with_b, start + len(run) - 1, 2)
        start += len(run)
    return [(first, first + 1) for first in first_indices]


def _compute_time_indices(frames: list[Frame]) -> list[int]:
    """Count the acquisition intervals from the first frame to each frame, including dropped frames."""
    numbers = names.extract_counters([frame.path for frame in frames]) if frames else []
    step = min((after - before for before, after in pairwise(numbers)), default=0)
    return [round((number - numbers[0]) / step) for number in numbers] if step > 0 else list(range(len(frames)))


def _parse_range(frames: str | None) -> slice:
    match = re.fullmatch(r"\s*([0-9]*)\s*:\s*([0-9]*)\s*", frames or ":")
    if match is None:
        raise UraftError(f"frames must be START:STOP, such as 100:200; got {frames!r}")
    return slice(*(int(bound) if bound else None for bound in match.groups()))
