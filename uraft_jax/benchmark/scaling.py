"""Weak and strong scaling of the training step with the device count."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import jax

from uraft_jax.benchmark.measure import Timing, time_workload
from uraft_jax.benchmark.workloads import WorkloadFactory
from uraft_jax.tasks.piv import PivConfig

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ScalingRow(NamedTuple):
    """The timing of the training step at one device count."""

    kind: str
    """Either "weak" (the config's batch size per device) or "strong" (the config's batch size in total)."""
    timing: Timing
    speedup: float
    """Throughput relative to one device."""

    def format_cells(self) -> dict[str, object]:
        """Return the table cells by column heading."""
        headings = ("Devices", "Pairs", "Compile (s)", "Median (ms)", "Range (ms)", "Pairs/s")
        timing = {key: self.timing.format_cells()[key] for key in headings}
        efficiency = self.speedup / self.timing.devices
        return {
            "Scaling": self.kind,
            **timing,
            "Speed-up": f"{self.speedup:.2f}",
            "Efficiency": f"{efficiency:.0%}",
        }


def list_device_counts(available_count: int) -> list[int]:
    """Return the powers of two below `available_count`, followed by `available_count`."""
    return [2**power for power in range((available_count - 1).bit_length())] + [available_count]


def measure_scaling(config: PivConfig, rounds: int) -> list[ScalingRow]:
    """Time the training step on 1, 2, 4, ... devices.

    Args:
        config: The training config.
        rounds: Timed calls per device count.

    Returns:
        The weak-scaling rows, then the strong-scaling rows. Strong scaling omits the device counts over which
        the batch size is not divisible.

    Raises:
        UraftError: If the config's source reads files.
    """
    factory, batch_size, counts = (
        WorkloadFactory(config),
        config.train.batch_size,
        list_device_counts(jax.device_count()),
    )

    @cache
    def time_training(device_count: int, pair_count: int) -> Timing:
        return time_workload("training", factory.build_training(device_count, pair_count), rounds)

    runs = [("weak", time_training(count, count * batch_size)) for count in counts]
    divisible_counts = [count for count in counts if batch_size % (count * config.train.accumulation) == 0]
    runs += [("strong", time_training(count, batch_size)) for count in divisible_counts]
    single_device_rate = time_training(1, batch_size).pairs_per_second
    return [ScalingRow(kind, timing, timing.pairs_per_second / single_device_rate) for kind, timing in runs]


def create_scaling_figure(rows: Sequence[ScalingRow], simulated: bool) -> Figure:
    """Plot the speed-up against the device count. `simulated` marks the axis label of simulated devices."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 4))
    axes = figure.subplots()
    counts = sorted({row.timing.devices for row in rows})
    axes.plot(counts, counts, ":", color="0.5", label="ideal")
    for kind, marker in (("weak", "o"), ("strong", "s")):
        points = [(row.timing.devices, row.speedup) for row in rows if row.kind == kind]
        axes.plot(*zip(*points, strict=True), marker=marker, label=kind)
    axes.set(xticks=counts, ylim=(0, None), ylabel="Speed-up over one device", title="Training step")
    axes.set_xlabel("Simulated devices, sharing one CPU" if simulated else "Devices")
    axes.legend()
    return figure
