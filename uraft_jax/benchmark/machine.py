"""The hardware and software that a benchmark runs on: description, peak memory and matmul throughput."""

import sys
from functools import cache
from importlib.metadata import version

import jax
import jax.numpy as jnp

from uraft_jax.benchmark.timing import time_interleaved
from uraft_jax.runtime.compilation import count_usable_cores

_CPU_MATRIX_SIZE, _ACCELERATOR_MATRIX_SIZE = 1024, 8192  # a product then takes a few milliseconds


def is_simulated() -> bool:
    """Return whether the devices are simulated on one CPU."""
    return jax.default_backend() == "cpu" and jax.local_device_count() > 1


def describe_machine(*packages: str) -> str:
    """Return one line with the devices, the CPU core count, and the versions of JAX and of `packages`."""
    devices = f"{jax.device_count()} x {jax.devices()[0].device_kind}{' (simulated)' if is_simulated() else ''}"
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", *packages))
    return f"JAX on {devices}; CPU cores: {count_usable_cores()}; {versions}"


def get_peak_memory() -> int | None:
    """Return the peak memory use so far in bytes: of the first accelerator, or else of this process.

    Returns None on Windows without an accelerator.
    """
    if statistics := jax.local_devices()[0].memory_stats():
        return statistics["peak_bytes_in_use"]
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@cache
def measure_matmul_rate(precision: str) -> float:
    """Measure the FLOP/s of a large matrix product with dtype `precision` on one device, as the best of 10."""
    size = _CPU_MATRIX_SIZE if jax.default_backend() == "cpu" else _ACCELERATOR_MATRIX_SIZE
    # Random values, because an accelerator sustains a higher clock rate on constant matrices.
    matrix = jax.random.uniform(jax.random.key(0), (size, size)).astype(precision)
    multiply = jax.jit(jnp.matmul)
    seconds = time_interleaved({"matmul": lambda: multiply(matrix, matrix)}, rounds=10)["matmul"]
    return 2 * size**3 / min(seconds)
