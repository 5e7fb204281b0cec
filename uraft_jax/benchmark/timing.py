"""Timing of calls that dispatch asynchronously to a device."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np


class TimeSummary(NamedTuple):
    """The minimum, median and maximum of repeated timings, in seconds."""

    minimum: float
    median: float
    maximum: float

    @classmethod
    def from_seconds(cls, seconds: Sequence[float]) -> TimeSummary:
        return cls(*np.percentile(seconds, [0, 50, 100]).tolist())

    def format_cells(self) -> dict[str, str]:
        """Return the median and range cells in milliseconds, by column heading."""
        minimum, median, maximum = (f"{1000 * seconds:.{2 if self.median < 0.01 else 1}f}" for seconds in self)
        return {"Median (ms)": median, "Range (ms)": f"{minimum} to {maximum}"}


def time_interleaved(
    calls: Mapping[str, Callable[[], object]], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> dict[str, list[float]]:
    """Time several functions in interleaved rounds, so that a change in machine load affects them all alike.

    Args:
        calls: The functions by name. Each is timed until the JAX arrays that it returns are ready.
        rounds: Calls per function.
        clock: Returns the current time in seconds.

    Returns:
        For each name, the duration in seconds of its call in each round.
    """
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start = clock()
            jax.block_until_ready(call())
            seconds[name].append(clock() - start)
    return seconds
