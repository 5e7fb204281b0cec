"""`uraft_jax.ensemble`: the mean field of a steady flow that is too sparsely seeded for single pairs.

Each interrogation window's correlation planes are summed over all pairs before their peak is located.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import xarray as xr

from uraft_jax.config.tables import Table, from_table, require_at_least
from uraft_jax.errors import UraftError
from uraft_jax.inference.cross_correlation.ensemble import compute_residual_planes, correct_field
from uraft_jax.inference.cross_correlation.grid import Grid
from uraft_jax.inference.loading import CROSS_CORRELATION
from uraft_jax.inference.validation import Fields
from uraft_jax.io.recording import Pairing, Source
from uraft_jax.pipeline.executor import stack_pairs
from uraft_jax.pipeline.series.job import Job
from uraft_jax.pipeline.settings import Settings
from uraft_jax.runtime.prefetch import prefetch_map
from uraft_jax.runtime.progress import ProgressReporter
from uraft_jax.schema import Flag

_THREAD_COUNT = 3


@dataclass(frozen=True)
class EnsembleOptions:
    """The interrogation windows of an ensemble, which overlap by half."""

    search: int = 64
    """The window size of the first pass, in pixels. It finds displacements of up to a third of that."""
    window: int = 16
    """The window size of the later passes, on frames deformed by the current field."""
    iterations: int = 2
    """The number of later passes. Every pass reads the whole recording."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "iterations")
        for key in ("search", "window"):
            if getattr(self, key) not in range(8, 513, 4):
                raise UraftError(f"{key} must be a multiple of 4 from 8 to 512; got {getattr(self, key)}")


def ensemble(
    source: Source,
    model: str = CROSS_CORRELATION,
    *,
    pairing: Pairing | None = None,
    stride: int = 1,
    frames: str | None = None,
    options: Table | None = None,
    progress: bool = True,
    **settings: Any,
) -> xr.Dataset:
    """Measure one field from all pairs of a recording, by ensemble correlation.

    Args:
        source, pairing, stride, frames, progress, settings: as for `uraft_jax.analyze`.
        model: must be "cross-correlation".
        options: the window sizes `search` and `window`, in pixels, and the number of `iterations`.

    Returns:
        A (y, x) field. Its uncertainty comes from the difference between the fields of the even and of the odd
        pairs. Failed pairs are left out, and listed in the attribute `failures`.

    Raises:
        UraftError: if a setting is wrong, or fewer than two pairs are readable.
    """
    if model != CROSS_CORRELATION:
        raise UraftError(f"model must be {CROSS_CORRELATION!r} for an ensemble; got {model!r}")
    windows, reporter = from_table(EnsembleOptions, options or {}), ProgressReporter(progress)
    job = Job(source, pairing, stride, frames, Settings(model, **settings))
    _require_two_pairs(len(job), ())
    for note in job.list_notes():
        reporter.print_message(f"note: {note}")
    plan, failures = job.plan, dict[int, str]()
    u = v = np.zeros((1, *plan.region.shape), np.float32)
    sizes = [windows.search] + windows.iterations * [windows.window]
    for number, size in enumerate(sizes, 1):
        grid = Grid(plan.region.shape, size, size // 2)
        with reporter.track_progress(f"pass {number} of {len(sizes)}", len(job)) as advance:
            plane_sums, masked = _sum_planes(job, grid, u, v, failures, advance)
        u, v, sigma, flags = jax.device_get(correct_field(grid, plane_sums, u, v))
    for index, cause in sorted(failures.items()):
        reporter.print_message(f"pair {index} failed: {cause}")

    rows, columns = np.ix_(*(np.arange(side) // grid.step for side in plan.region.shape))
    flags = np.where(masked, Flag.MASKED.value, flags[rows, columns]).astype(np.uint8)
    missing = flags & (Flag.MASKED | Flag.NO_PARTICLES).value != 0
    fields = Fields._make([*(np.where(missing, np.nan, each) for each in (u, v, sigma[rows, columns])), flags])
    recorded = plan.settings.to_table() | job.selection | {"options": options, "ensemble": True}
    first_pair = next(pair for index, pair in enumerate(job.recording.pairs) if index not in failures)
    return plan.create_dataset(plan.program.run_postprocess(plan.shared_inputs.thresholds, fields)).assign_attrs(
        source=json.dumps(job.source),
        settings=json.dumps(recorded),
        frame_a=first_pair[0].name,
        frame_b=first_pair[1].name,
        pairs=len(job) - len(failures),
        failures=json.dumps(failures, sort_keys=True),
    )


def _sum_planes(
    job: Job, grid: Grid, u: np.ndarray, v: np.ndarray, failures: dict[int, str], advance: Callable[[], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Sum the planes of the even and of the odd readable pairs, and find the (1, y, x) pixels that all mask."""
    program = job.plan.program
    corrections, flow = program.upload(job.plan.shared_inputs).corrections, jax.device_put((u, v))

    def correlate_pair(index: int) -> Any:
        try:
            pair = program.run_preprocess(corrections, stack_pairs([job.read_pair(index)]))
        except UraftError as error:
            failures[index] = str(error)
            return None
        return jax.device_get((compute_residual_planes(grid, pair, *flow), pair.masks))

    plane_sums: list[Any] = [0.0, 0.0]
    masked, pair_count = np.ones((1, *grid.frame), bool), 0
    for result in prefetch_map(correlate_pair, range(len(job)), _THREAD_COUNT):
        if result is not None:
            planes, mask = result
            plane_sums[pair_count % 2] += planes
            masked &= False if mask is None else mask
            pair_count += 1
        advance()
    _require_two_pairs(pair_count, failures.values())
    return np.stack(plane_sums), masked


def _require_two_pairs(pair_count: int, causes: Iterable[str]) -> None:
    if pair_count < 2:
        raise UraftError(
            "; ".join([f"an ensemble needs at least 2 readable pairs; got {pair_count}", *causes][:2])
        )
