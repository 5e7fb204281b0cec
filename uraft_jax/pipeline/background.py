"""The static background of a recording: reflections, walls and the sensor's fixed pattern."""

from collections.abc import Callable
from typing import Any

import numpy as np

from uraft_jax.errors import UraftError

STATISTICS = ("min", "mean")
_MIN_PAIRS = 3
_MAX_PAIRS = 100  # a longer recording is sampled evenly


def compute_backgrounds(read_pair: Callable[[int], Any], pair_count: int, statistic: str) -> np.ndarray:
    """Compute each pixel's `statistic` over the pairs that `read_pair` returns without a `UraftError`.

    Returns:
        (2, y, x) float32 intensities, for frame A and for frame B.

    Raises:
        UraftError: if too few pairs are readable.
    """
    combine = np.minimum if statistic == "min" else np.add
    total, used_count = None, 0
    for index in np.linspace(0, pair_count - 1, min(pair_count, _MAX_PAIRS)).round().astype(int):
        try:
            frames = np.asarray(read_pair(index), np.float32)
        except UraftError:
            continue  # the failure is reported when the pair is measured
        total, used_count = frames if total is None else combine(total, frames), used_count + 1
    if total is None or used_count < _MIN_PAIRS:
        raise UraftError(
            f"background={statistic!r} needs at least {_MIN_PAIRS} readable pairs; got {used_count}. "
            "Give a background image instead"
        )
    return total / used_count if statistic == "mean" else total
