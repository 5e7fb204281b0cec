"""Uncropped frame pairs, as a data set stores them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np


class Pair(NamedTuple):
    """Two frames, with an optional ground truth and mask."""

    name: str
    frame_a: np.ndarray
    """(y, x) intensities on any scale."""
    frame_b: np.ndarray
    flow: np.ndarray | None = None
    """(y, x, 2) ground-truth displacement in pixels; NaN where it is unknown, as inside a solid."""
    mask: np.ndarray | None = None
    """(y, x), true on the pixels to exclude."""


class LazyPairs(Sequence[Pair]):
    """A sequence that reads a pair on every access. `get_name` returns a pair's name without reading it."""

    def __init__(
        self, count: int, read_pair: Callable[[int], Pair], get_name: Callable[[int], str] | None = None
    ) -> None:
        self._count, self._read_pair, self.get_name = count, read_pair, get_name

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Pair:  # type: ignore[override]  # no slices
        return self._read_pair(range(self._count)[index])


def get_pair_name(pairs: Sequence[Pair], index: int) -> str:
    """Return the name of pair `index`, without reading the pair if possible."""
    return pairs.get_name(index) if isinstance(pairs, LazyPairs) and pairs.get_name else pairs[index].name
