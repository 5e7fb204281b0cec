"""Snapshots of decaying turbulence, computed once and stored in the user's cache directory."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from uraft_jax.config.tables import require_at_least
from uraft_jax.data.physical.spectral import (
    advance_scalar,
    compute_gradient,
    compute_stream_function,
    sample_initial_condition,
)
from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import atomic_path, get_cache_directory

Split = Literal["train", "test"]
_FORMAT_VERSION = 1  # part of the file name; increment it whenever a bank's contents change
_PEAK_WAVENUMBER_RANGE = (1.5, 4.0)  # of the initial condition, in cycles per domain length
_TRAIN_RUNS_PER_TEST_RUN = 4
_MAX_RESOLUTION = 1024
# By order, in units of 1 / peak wavenumber. Spin-up lasts until the cascade reaches the grid scale.
_SPIN_UP_TIME = {1: 9.0, 2: 6.0}
_SNAPSHOT_INTERVAL = {1: 2.0, 2: 2.0}


@dataclass(frozen=True)
class Bank:
    """The settings of a set of turbulence simulations."""

    resolution: int = 256
    """Grid points per side."""
    runs: int = 8
    """Independent simulations in the training split. The test split has a quarter as many, with other seeds."""
    snapshots: int = 4
    """Snapshots per run."""
    seed: int = 0

    def __post_init__(self) -> None:
        require_at_least(1, self, "runs", "snapshots")
        require_at_least(0, self, "seed")
        if self.resolution % 2 or not 32 <= self.resolution <= _MAX_RESOLUTION:
            raise UraftError(f"resolution must be even and from 32 to {_MAX_RESOLUTION}; got {self.resolution}")


@cache
def load_bank(bank: Bank, order: int, split: Split) -> np.ndarray:
    """Load the snapshots of `bank` from the cache, or compute and cache them.

    Args:
        bank: The settings.
        order: 2 for two-dimensional turbulence, 1 for surface quasi-geostrophic flow.
        split: "train" or "test".

    Returns:
        (snapshots, y, x) stream functions on the periodic unit square, each with a maximum speed of 1.
    """
    size = f"{bank.resolution}-{bank.runs}x{bank.snapshots}"
    path = get_cache_directory() / "flows" / f"v{_FORMAT_VERSION}-order{order}-{split}-{size}-seed{bank.seed}.npy"
    with suppress(OSError, ValueError, EOFError):  # missing or corrupt: solve again
        return np.load(path)
    runs = bank.runs if split == "train" else -(-bank.runs // _TRAIN_RUNS_PER_TEST_RUN)
    # This is usually called inside a trace. Tracing is thread-local, so a new thread runs eagerly.
    with ThreadPoolExecutor(1) as executor:
        fields = np.concatenate(
            [executor.submit(_solve_run, bank, order, split, run).result() for run in range(runs)]
        )
    with (
        suppress(OSError),
        atomic_path(path) as temporary,
    ):  # with a read-only cache, the next process solves again
        np.save(temporary, fields)
    return fields


def _solve_run(bank: Bank, order: int, split: Split, run: int) -> np.ndarray:
    rng = np.random.default_rng([bank.seed, order, int(split == "test"), run])
    peak_wavenumber = rng.uniform(*_PEAK_WAVENUMBER_RANGE)
    scalar, fields = sample_initial_condition(rng, bank.resolution, order, peak_wavenumber), []
    for duration in [_SPIN_UP_TIME[order]] + [_SNAPSHOT_INTERVAL[order]] * (bank.snapshots - 1):
        scalar = advance_scalar(scalar, duration / peak_wavenumber, order)
        stream = compute_stream_function(scalar, order)
        fields.append(np.fft.irfft2(stream) / (2 * np.pi * np.hypot(*compute_gradient(stream)).max()))
    return np.array(fields, np.float32)
