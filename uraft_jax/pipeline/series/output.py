"""The result file of a recording: its header, what an earlier one lets a run skip, and merging shards into it."""

import json
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import xarray as xr

from uraft_jax.errors import UraftError
from uraft_jax.io.results import open_result
from uraft_jax.io.series_file import get_field_arrays
from uraft_jax.pipeline.labels import create_time_axis
from uraft_jax.pipeline.series.identity import compute_fingerprint, compute_input_stamp
from uraft_jax.pipeline.series.job import Job
from uraft_jax.pipeline.series.shard_store import ShardStore, StoredPair
from uraft_jax.runtime.formatting import format_pair_count


def create_header(job: Job, template: xr.Dataset, rate: str | None, rate_hz: float | None) -> xr.Dataset:
    """Create the coordinates and attributes of the result, whose fields are like `template`."""
    recording, dt = job.recording, job.plan.calibration.dt
    is_time_resolved = recording.pairing == "time-resolved"
    if rate_hz is None and dt is not None and is_time_resolved:
        rate_hz = job.selection["stride"] / dt
    time = create_time_axis(recording.time_indices, "frame" if is_time_resolved else "pair", rate_hz)
    labels = {
        "frame_a": [first.name for first, _ in recording.pairs],
        "frame_b": [second.name for _, second in recording.pairs],
        "input_stamp": [compute_input_stamp(job, index) for index in range(len(job))],
    }
    coordinates = {"time": time, "y": template.y, "x": template.x}
    attributes = {
        "source": json.dumps(job.source),
        "settings": json.dumps(job.plan.settings.to_table() | job.selection | {"rate": rate}),
        "fingerprint": compute_fingerprint(job),
    }
    return xr.Dataset(
        coords=coordinates | {name: ("time", np.array(texts, object)) for name, texts in labels.items()},
        attrs=template.attrs | attributes,
    )


def find_reusable_pairs(output: Path, header: xr.Dataset) -> set[int]:
    """Find the measured pairs in an earlier result of this same analysis, some of whose pairs failed.

    Raises:
        UraftError: if `output` is any other file, since continuing would replace it.
    """
    remedy = "choose another name or pass --overwrite"
    try:
        earlier = open_result(output)
    except UraftError as error:
        raise UraftError(f"{output}: already exists; {remedy}") from error
    with earlier:
        if any(earlier.attrs.get(key) != header.attrs[key] for key in ("fingerprint", "settings")):
            raise UraftError(
                f"{output}: already exists, made with other settings, weights, frames or version; {remedy}"
            )
        layout = [(name, header.sizes[name]) for name in ("time", "y", "x")]
        if list(earlier["flags"].sizes.items()) != layout:
            raise UraftError(f"{output}: already exists, and was cropped or transposed since; {remedy}")
        is_measured = earlier.failure.to_numpy() == ""
        if (earlier.input_stamp.to_numpy() != header.input_stamp.data)[is_measured].any():
            raise UraftError(f"{output}: already exists, made from files that have changed since; {remedy}")
    if is_measured.all():
        raise UraftError(f"{output}: already exists and holds this whole analysis; {remedy}")
    return set(np.flatnonzero(is_measured).tolist())


def has_fingerprint(output: Path, header: xr.Dataset) -> bool:
    """Return whether `output` is a result of the analysis that `header` describes."""
    with suppress(UraftError), open_result(output) as result:
        return result.attrs.get("fingerprint") == header.fingerprint
    return False


def merge_shards(
    output: Path,
    template: xr.Dataset,
    store: ShardStore,
    reused: set[int],
    finished: Mapping[int, StoredPair],
    failed: set[int],
    advance: Callable[[], None],
) -> None:
    """Write `output` from its own `reused` pairs, the `finished` ones, and `template` for each `failed` one."""
    indices = range(len(reused) + len(finished) + len(failed))
    causes = [store.read_failure(index) if index in failed else "" for index in indices]
    corrupt_count = 0
    with open_result(output) if reused else nullcontext(template) as earlier:
        for index in indices:
            if index in finished:
                corrupt_count += not store.fetch(index, finished[index])
            else:
                field = earlier.isel(time=index) if index in reused else template
                store.shard_file.write(index, get_field_arrays(field, template))
            advance()
    if corrupt_count:
        raise UraftError(
            f"{store.directory.parent}: {format_pair_count(corrupt_count)} corrupt and removed; "
            "repeat the command or all its shards"
        )
    store.publish(causes)
