"""How many pairs go into a batch, and how many batches run at once."""

import math
from typing import NamedTuple

_CPU_PIXELS = 5_000_000  # in flight at once, unless one pair has more; they take about 0.7 GB
_ACCELERATOR_PIXELS = 2**23  # in one device's part of a batch, unless one pair has more
_MAX_PAIRS_PER_DEVICE = 64
_ACCELERATOR_CONCURRENCY = 3  # one batch uploads and another downloads while a third computes


class Schedule(NamedTuple):
    device_count: int
    batch_size: int
    """A multiple of `device_count`."""
    concurrency: int
    """The number of batches in flight."""
    single_core: bool = False
    """Each batch runs on one core of a CPU."""


def choose_schedule(
    platform: str, device_count: int, core_count: int, pixel_count: int, pair_count: int
) -> Schedule:
    """Choose a schedule for `pair_count` pairs of `pixel_count` pixels each.

    Several devices on the platform "cpu" are simulated, and are scheduled like the accelerators they simulate.
    """
    if platform == "cpu" and device_count == 1:
        capacity = max(min(_CPU_PIXELS // pixel_count, pair_count), 1)
        # Cores that each have a pair never wait for one another. Otherwise a second pair fills the cores that
        # the small kernels of the first leave idle.
        single_core = 1 < core_count <= capacity
        return Schedule(1, 1, core_count if single_core else min(capacity, 2), single_core)
    device_count = min(device_count, pair_count)
    # Each batch size is compiled anew, which costs more than padding, so short recordings use powers of two.
    needed = 2 ** math.ceil(math.log2(pair_count / device_count))
    batch_size = device_count * max(min(_ACCELERATOR_PIXELS // pixel_count, _MAX_PAIRS_PER_DEVICE, needed), 1)
    # A very large frame leaves no memory for a second batch.
    concurrency = _ACCELERATOR_CONCURRENCY if pixel_count <= 2 * _ACCELERATOR_PIXELS else 1
    return Schedule(device_count, batch_size, concurrency)
