"""Access to the (y, x) fields of a result, which may be one field or a series too long for memory."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from uraft_jax.analysis.field import get_first_component, select_vectors, subsample_field
from uraft_jax.errors import UraftError

_SAMPLED_PAIR_COUNT, _SAMPLED_VECTOR_COUNT = 50, 20_000
_VECTORS_PER_READ = 50_000  # small fields are read several at once: a read costs milliseconds, however small


def is_series(result: xr.Dataset) -> bool:
    """Return whether the vectors have a time dimension. In statistics, only the POD coefficients have one."""
    return "time" in get_first_component(result).dims


def count_snapshots(result: xr.Dataset) -> int:
    """Count the (y, x) fields of `result`."""
    return get_first_component(result).sizes.get("time", 1)


def iterate_snapshots(result: xr.Dataset) -> Iterator[xr.Dataset]:
    """Yield each (y, x) field of a series, read on demand, or the single field of any other result."""
    if not is_series(result):
        yield result.compute()
        return
    block_size = max(1, _VECTORS_PER_READ // (result.sizes["x"] * result.sizes["y"]))
    for start in range(0, result.sizes["time"], block_size):
        block = result.isel(time=slice(start, start + block_size)).compute()
        yield from (block.isel(time=index) for index in range(block.sizes["time"]))


def subsample_snapshots(result: xr.Dataset) -> Iterator[xr.Dataset]:
    """Yield vectors spaced evenly in space and time, few enough to take bounded time and memory."""
    stride = max(1, int((result.sizes["x"] * result.sizes["y"] / _SAMPLED_VECTOR_COUNT) ** 0.5))
    subset = subsample_times(select_vectors(result), _SAMPLED_PAIR_COUNT)
    return (subsample_field(field, stride) for field in iterate_snapshots(subset))


def subsample_times(result: xr.Dataset, max_count: int) -> xr.Dataset:
    """Keep at most `max_count` evenly spaced fields of `result`."""
    stride = -(-count_snapshots(result) // max_count)
    return result.isel(time=slice(None, None, stride), missing_dims="ignore")


def select_snapshot(result: xr.Dataset, pair: int | None) -> xr.Dataset:
    """Load the field with the index `pair`; by default, the first whose pair did not fail."""
    count = count_snapshots(result)
    if pair is not None and not 0 <= pair < count:
        raise UraftError(f"the result has no pair {pair}; expected an index from 0 to {count - 1}")
    if not is_series(result):
        return result.compute()
    if pair is None:
        pair = int(np.argmax(result.failure.to_numpy() == "")) if "failure" in result.coords else 0
    return result.isel(time=pair).compute()


def get_time_unit(result: xr.Dataset) -> str:
    """Return the unit of the time axis: "s", "pair" or "frame"."""
    return "s" if result.time.units == "s" else result.time.long_name.removesuffix(" number")
