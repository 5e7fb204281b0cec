"""Locate each frame of a recording by file, page and image half."""

import re
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.io.frames import open_stack
from uraft_jax.io.names import escape_non_utf8
from uraft_jax.io.readers.stack import Stack

_PROBED_FILE_COUNT = 5
_FRAME_NAME = re.compile(r"(.*?)(?:\[([0-9]+)\])?(?:\[(top|bottom)\])?", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Frame:
    """The location of one frame."""

    path: Path
    index: int
    """The index among all frames of the recording, from 0."""
    page: int = 0
    page_count: int = 1
    half: Literal["top", "bottom"] | None = None
    stack: Stack | None = field(default=None, compare=False, repr=False)
    """The open file, if it has more than two pages."""

    @property
    def name(self) -> str:
        """The frame's name, such as "run/img_1.tif", "run.cine[17]" or "run/img_1.tif[top]"."""
        page, half = f"[{self.page}]" if self.page_count > 1 else "", f"[{self.half}]" if self.half else ""
        return escape_non_utf8(f"{self.path}{page}{half}")

    def read(self) -> np.ndarray:
        """Read the (y, x) intensities, at the stored bit depth."""
        stack = self.stack or open_stack(self.path)
        if stack.length != self.page_count:
            raise UraftError(
                f"{self.path}: holds {stack.length} frames, but the other files hold {self.page_count}"
            )
        pixels = stack.read(self.page)
        if self.half is None:
            return pixels
        if len(pixels) % 2:
            raise UraftError(f"{self.path}: has {len(pixels)} rows; pairing 'stacked' requires an even number")
        return np.split(pixels, 2)[self.half == "bottom"]


def read_frame_by_name(name: str) -> np.ndarray:
    """Read the (y, x) intensities of the frame with this `Frame.name`, as stored in a result."""
    match: Any = _FRAME_NAME.fullmatch(name)
    path, page, half = match.groups()
    stack = open_stack(path)
    return Frame(Path(path), 0, int(page or 0), stack.length, half, stack).read()


def index_frames(files: list[Path]) -> list[Frame]:
    """Locate all frames in `files`, in order.

    If the first files hold one or two frames, all are assumed to, which avoids opening thousands of files.
    """
    page_count = open_stack(files[0]).length if len(files) == 1 else _probe_page_count(files)
    if page_count <= 2:
        return [
            Frame(path, index, page, page_count)
            for index, (path, page) in enumerate(product(files, range(page_count)))
        ]
    stacks = {path: open_stack(path) for path in files}
    locations = [(path, stack, page) for path, stack in stacks.items() for page in range(stack.length)]
    return [
        Frame(path, index, page, stack.length, stack=stack) for index, (path, stack, page) in enumerate(locations)
    ]


def _probe_page_count(files: list[Path]) -> int:
    lengths = [1]
    for path in files[:_PROBED_FILE_COUNT]:
        try:
            lengths.append(open_stack(path).length)
        except UraftError:
            continue  # the error is reported when the file's pair is read
    return max(lengths)
