"""The return type and the frame size limit of all readers."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uraft_jax.errors import UraftError

MAX_PIXELS = 80_000_000
"""The largest frame. A larger one is rejected from its header, before it is decoded."""


class Stack(NamedTuple):
    """The frames in one file."""

    length: int
    read: Callable[[int], np.ndarray]
    """Decodes the frame with a given index, top row first. Thread-safe."""


def check_size(path: Path, height: int, width: int) -> None:
    """Raise `UraftError` if a frame of `height` x `width` exceeds `MAX_PIXELS`."""
    if height * width > MAX_PIXELS:
        raise UraftError(f"{path}: {height * width:,} pixels exceed the limit of {MAX_PIXELS:,} for a frame")
