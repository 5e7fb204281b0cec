"""Measurement of the time, throughput, memory and accuracy of workloads."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax

from uraft_jax.benchmark.machine import get_peak_memory, measure_matmul_rate
from uraft_jax.benchmark.settings import WORKLOAD_NAMES, BenchmarkSettings
from uraft_jax.benchmark.timing import TimeSummary, time_interleaved
from uraft_jax.benchmark.workloads import Workload, WorkloadFactory
from uraft_jax.errors import UraftError
from uraft_jax.inference.estimator import MIN_SIDE
from uraft_jax.inference.loading import load_estimator
from uraft_jax.tasks.piv import PivConfig
from uraft_jax.training.parallel import require_divisible_batch


class Timing(NamedTuple):
    """The measurements of one workload. The field names are the keys of a row in the JSON output."""

    work: str
    """One of `WORKLOAD_NAMES`."""
    devices: int
    pairs: int
    """Image pairs per call, summed over the devices."""
    shape: tuple[int, int]
    precision: str
    compile_seconds: float
    """Duration of the first call minus the median: tracing, and compiling or reading the compilation cache."""
    seconds: list[float]
    """Duration of each call after the first."""
    pairs_per_second: float
    flops: float
    """Operations in matrix products and convolutions, per call and device."""
    matmul_rate: float
    """FLOP/s of one device in a large matrix product at this precision."""
    peak_bytes: int | None
    """Peak memory so far: of the device, or of the process on a CPU."""
    aee: float | None
    """Average endpoint error in px, or None if the workload has none."""

    def format_cells(self) -> dict[str, object]:
        """Return the table cells by column heading."""
        summary = TimeSummary.from_seconds(self.seconds)
        flop_rate = self.flops / summary.median
        return {
            "Workload": self.work,
            "Devices": self.devices,
            "Pairs": "{} of {} x {}".format(self.pairs, *self.shape),
            "Precision": self.precision,
            "Compile (s)": f"{self.compile_seconds:.1f}",
            **summary.format_cells(),
            "Pairs/s": f"{self.pairs_per_second:.1f}",
            "GFLOP/s": f"{flop_rate / 1e9:.1f}",
            "Fraction of matmul": f"{flop_rate / self.matmul_rate:.0%}",
            "Peak memory (MB)": "" if self.peak_bytes is None else f"{self.peak_bytes / 1e6:.0f}",
            "AEE (px)": "" if self.aee is None else f"{self.aee:.3f}",
        }


def time_workload(name: str, workload: Workload, rounds: int) -> Timing:
    """Call `workload` once to compile it, then time `rounds` further calls."""
    start = time.perf_counter()
    result = jax.block_until_ready(workload.call())
    first_call_seconds = time.perf_counter() - start
    aee = workload.compute_aee(result) if workload.compute_aee else None
    del result  # otherwise it counts towards the peak memory
    seconds = time_interleaved({name: workload.call}, rounds)[name]
    median = TimeSummary.from_seconds(seconds).median
    return Timing(
        name,
        workload.devices,
        workload.pairs,
        workload.shape,
        workload.precision,
        compile_seconds=max(first_call_seconds - median, 0),
        seconds=seconds,
        pairs_per_second=workload.pairs / median,
        peak_bytes=get_peak_memory(),
        flops=workload.count_flops(),
        matmul_rate=measure_matmul_rate(workload.precision),
        aee=aee,
    )


def time_workloads(config: PivConfig, settings: BenchmarkSettings) -> Iterator[Timing]:
    """Time the workloads that `settings` selects. The settings are validated before any workload runs.

    Args:
        config: The network, generator, batch size and precision.
        settings: The workloads, the number of rounds, and the frame shape and model for the analysis.

    Returns:
        A lazy iterator with one `Timing` per workload, in the order of `WORKLOAD_NAMES`.

    Raises:
        UraftError: If the source reads files, the batch size is not divisible over the devices, the frame is too
            small, or the model cannot be loaded.
    """
    factory, batch_size = WorkloadFactory(config), config.train.batch_size
    if "training" in settings.workloads:
        require_divisible_batch(batch_size, jax.device_count(), config.train.accumulation)
    if "analysis" in settings.workloads:
        if min(settings.frame) < MIN_SIDE:
            raise UraftError(f"frame must have sides of at least {MIN_SIDE} px; got {settings.frame}")
        if settings.model:
            load_estimator(settings.model)
    builders: dict[str, Callable[[], Workload]] = {
        "generation": factory.build_generation,
        "forward": factory.build_forward,
        "training": lambda: factory.build_training(jax.device_count(), batch_size),
        "analysis": lambda: factory.build_analysis(settings.frame, settings.model),
    }
    return (
        time_workload(name, builders[name](), settings.rounds)
        for name in WORKLOAD_NAMES
        if name in settings.workloads
    )
