"""`uraft_jax.analyze`: a recording in, one (time, y, x) result out."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr
from flax import linen as nn
from rich.filesize import decimal

from uraft_jax.calibration.units import FREQUENCY_UNITS, parse_quantity
from uraft_jax.errors import UraftError
from uraft_jax.inference.preprocessing import Pairs
from uraft_jax.inference.validation import Fields
from uraft_jax.io.paths import RESULT_SUFFIXES, check_output
from uraft_jax.io.recording import Pairing, Source
from uraft_jax.io.results import open_result
from uraft_jax.io.series_file import count_field_bytes
from uraft_jax.pipeline.executor import Executor
from uraft_jax.pipeline.series.job import Job
from uraft_jax.pipeline.series.output import create_header, find_reusable_pairs, has_fingerprint, merge_shards
from uraft_jax.pipeline.series.shard_store import ShardStore
from uraft_jax.pipeline.settings import Settings
from uraft_jax.runtime.formatting import format_pair_count
from uraft_jax.runtime.progress import ProgressReporter


@dataclass(frozen=True)
class Outcome:
    """What one call of `analyze` did."""

    complete: bool
    """False while other shards' pairs are missing, and so is the result."""
    measured: int
    """The number of pairs that this call measured."""
    skipped: int
    """The number of pairs that an earlier run had finished."""
    failures: dict[int, str]
    """The cause, by pair index: of the whole result if it is complete, and otherwise of this shard."""
    notes: Sequence[str]
    """Files left out, and gaps in the numbering."""


def analyze(
    source: Source,
    output: str | Path,
    model: str | Path = "compact",
    *,
    pairing: Pairing | None = None,
    stride: int = 1,
    frames: str | None = None,
    rate: str | None = None,
    shard: str = "1/1",
    overwrite: bool = False,
    progress: bool = True,
    network: nn.Module | None = None,
    **settings: Any,
) -> Outcome:
    """Measure every pair of a recording into a NetCDF file, on all local devices. Calling it again resumes.

    Args:
        source, pairing, stride, frames: as for `uraft_jax.open_recording`.
        output: the path of the result, ending in .nc.
        model, network, settings: as for `uraft_jax.estimate`.
        rate: the camera's double frames, or time-resolved frames, per second, such as "15Hz".
        shard: "I/N" measures the Ith of N blocks of pairs. The call that finds all of them done writes `output`.
        overwrite: replace an existing result, and discard an unfinished run of other settings.
        progress: show notes, failures and the remaining time on standard error.

    Returns:
        The numbers of measured and skipped pairs, and the failures. A failed pair does not raise: its field is
        NaN with the flag FAILED, and its cause is in the outcome and in the result.

    Raises:
        UraftError: if a setting is wrong, `output` holds something else, or the disk cannot hold the result.
    """
    output, reporter = Path(output), ProgressReporter(progress)
    check_output(output, RESULT_SUFFIXES, overwrite=True)
    rate_hz = None if rate is None else parse_quantity(rate, FREQUENCY_UNITS, "rate")
    shard_index, shard_count = _parse_shard(shard)
    job = Job(source, pairing, stride, frames, Settings(model, **settings), network)
    template = job.plan.create_failed_dataset()
    header = create_header(job, template, rate, rate_hz)
    assigned = range(shard_index * len(job) // shard_count, (shard_index + 1) * len(job) // shard_count)
    store = ShardStore(output, header, template, assigned)
    store.delete_obsolete()
    try:
        reused = find_reusable_pairs(output, header) if output.exists() and not overwrite else set()
    except UraftError:
        store.finish_publishing()  # a run that continues does so at its end
        raise

    unfinished = set(range(len(job))) - reused - store.find_finished(range(len(job))).keys()
    pending = sorted(unfinished.intersection(assigned))
    skipped_count, reclaimable = len(assigned) - len(pending), store.count_reclaimable_bytes(overwrite)
    notice = _check_disk_space(output, job, template, len(unfinished) - len(pending), reclaimable)
    notice += f"; skipping {skipped_count} finished" if skipped_count else ""
    with _translate_write_errors(output):
        store.claim(overwrite)
        for message in (*(f"note: {note}" for note in job.list_notes()), notice):
            reporter.print_message(message)
        failures = _measure_pairs(job, store, pending, reporter)
        complete = _merge_if_done(output, header, template, store, reused, reporter)
    measured_count = len(pending) - len(failures)
    if complete:
        with open_result(output) as result:
            for index, cause in enumerate(result.failure.to_numpy()):
                if cause and index not in failures:
                    failures[index] = str(cause)
                    reporter.print_message(f"pair {index} failed in another shard: {cause}")
    return Outcome(complete, measured_count, skipped_count, failures, job.list_notes())


def _parse_shard(shard: str) -> tuple[int, int]:
    """Parse "I/N" to an index and a count. Job arrays count from 0 or from 1, so shard N is shard 0."""
    match = re.fullmatch(r"\s*([0-9]+)\s*/\s*([1-9][0-9]*)\s*", shard)
    if match is None or int(match[1]) > int(match[2]):
        raise UraftError(f"shard must be I/N with I from 0 to N - 1 or from 1 to N; got {shard!r}")
    return int(match[1]) % int(match[2]), int(match[2])


def _check_disk_space(output: Path, job: Job, template: xr.Dataset, foreign_count: int, reclaimable: int) -> str:
    """Describe the result's size. Refuse unless it fits beside the `foreign_count` pairs of other shards."""
    field_bytes = count_field_bytes(template)
    size = decimal(field_bytes * len(job))
    notice = f"{format_pair_count(len(job))}, {job.recording.pairing}: {output} will take {size}"
    needed, free = field_bytes * (len(job) + foreign_count) - reclaimable, shutil.disk_usage(output.parent).free
    if needed > free:
        raise UraftError(
            f"{notice}; the run needs {decimal(needed)} more, but {decimal(free)} is free; "
            "choose a coarser --grid, a --roi, fewer --frames or another disk"
        )
    return notice


@contextmanager
def _translate_write_errors(output: Path) -> Iterator[None]:
    """Make the file system's errors name `output`, and not an internal shard file."""
    try:
        yield
    except FileNotFoundError as error:
        raise UraftError(f"{output}: another run has taken over, or {output.name}.parts was removed") from error
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error  # HDF5's own text runs to several lines
        raise UraftError(f"{output}: {cause}; the finished pairs are kept, so repeat the command") from error


def _measure_pairs(
    job: Job, store: ShardStore, indices: Sequence[int], reporter: ProgressReporter
) -> dict[int, str]:
    """Measure the pairs `indices` into `store`, and return the cause of each failure."""
    failures: dict[int, str] = {}
    for index in store.find_failed(indices):
        store.delete_failure(index)

    def read_pair(index: int) -> Pairs | None:
        try:
            return job.read_pair(index)
        except UraftError as error:
            failures[index] = str(error)
            store.write_failure(index, str(error))
            reporter.print_message(f"pair {index} failed: {error}")
            advance()
            return None

    def store_fields(index: int, fields: Fields) -> None:
        store.write(index, job.plan.create_dataset(fields))
        advance()

    with reporter.track_progress("measuring", len(indices)) as advance:
        # Scheduled for the whole recording, so that resumed and sharded runs use the same program.
        Executor(job.plan, len(job)).measure_pairs(indices, read_pair, store_fields)
    return dict(sorted(failures.items()))


def _merge_if_done(
    output: Path,
    header: xr.Dataset,
    template: xr.Dataset,
    store: ShardStore,
    reused: set[int],
    reporter: ProgressReporter,
) -> bool:
    """Write `output` if every pair is stored, and return whether this shard or another has written it."""
    needed = sorted(set(range(header.sizes["time"])) - reused)
    finished = store.find_finished(needed)
    failed = store.find_failed(needed) - finished.keys()
    if len(finished) + len(failed) == len(needed):
        # Files vanish if another run has merged or taken them over, or has begun to retry its failed pairs.
        with suppress(FileNotFoundError):
            if reused and not finished:  # the earlier result stays as it is
                store.remove()
                return True
            with reporter.track_progress("merging", header.sizes["time"]) as advance:
                merge_shards(output, template, store, reused, finished, failed, advance)
            return True
    return not store.directory.exists() and has_fingerprint(output, header)
