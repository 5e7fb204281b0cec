"""Run the steps of a training run: feed the devices, time the steps and validate. Nothing is written."""

import math
import time
from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from uraft_jax.errors import UraftError
from uraft_jax.runtime.random_keys import SampleIndex
from uraft_jax.training.batches import load_batches
from uraft_jax.training.image_summaries import NamedImages
from uraft_jax.training.parallel import (
    build_sharded_train_step,
    get_local_indices,
    get_replicated_sharding,
    shard_batch,
    shard_sample_indices,
)
from uraft_jax.training.records import MetricsRow
from uraft_jax.training.settings import TrainSettings
from uraft_jax.training.state import TrainState, end_epoch
from uraft_jax.training.step import NONFINITE_DATA, Metrics
from uraft_jax.training.task import Task, get_loader
from uraft_jax.training.validation import build_validator


class StepResult(NamedTuple):
    step: int
    state: TrainState
    """Valid until the next step, to which its buffers are donated."""
    row: MetricsRow
    """Empty unless the step is logged."""
    images: NamedImages
    """Empty unless the step is validated."""


def run_steps(task: Task, settings: TrainSettings, mesh: Mesh, state: TrainState) -> Generator[StepResult]:
    """Run the steps from `state.step` up to `settings.steps`.

    Args:
        task: the task to train.
        settings: the [train] section.
        mesh: from `create_batch_mesh`.
        state: the replicated initial state, whose buffers are donated.

    Yields:
        The result of each step.

    Raises:
        UraftError: at a logged step, if the last `settings.max_nonfinite_steps` steps were all skipped.
    """
    run_step, validate = build_sharded_train_step(task, settings, mesh), build_validator(task, settings, mesh)
    update_schedules = jax.jit(partial(end_epoch, task), out_shardings=get_replicated_sharding(mesh))
    batch_size, start_step = settings.batch_size, int(state.step)
    indices, local_indices = shard_sample_indices(mesh, 0, batch_size), get_local_indices(mesh, batch_size)
    device_booleans = jax.device_put(
        {flag: np.bool_(flag) for flag in (False, True)}, get_replicated_sharding(mesh)
    )
    index_batches = (
        [SampleIndex(settings.seed, step_index * batch_size + i) for i in local_indices]
        for step_index in range(start_step, settings.steps)
    )
    batches = load_batches(get_loader(task), index_batches, len(local_indices), settings.loader_threads)
    last_logged_step, last_logged_time, wait_seconds, metrics = start_step, time.perf_counter(), 0.0, Metrics()

    with closing(batches):
        for step in range(start_step + 1, settings.steps + 1):
            ends_run, ends_epoch = step == settings.steps, step % settings.steps_per_epoch == 0
            is_validated = settings.validation_samples > 0 and (ends_run or ends_epoch)
            is_logged = ends_run or is_validated or step % settings.log_every == 0
            request_time = time.perf_counter()
            local_batch = next(batches)
            # If the previous step is still running, the devices have not waited at all.
            if all(value.is_ready() for value in jax.tree.leaves(metrics)):
                wait_seconds += time.perf_counter() - request_time
            previous_metrics = metrics
            state, metrics = run_step(state, indices, device_booleans[is_logged], shard_batch(mesh, local_batch))
            # One queued step keeps the devices busy. With more, the host would wait for data that no device
            # needs yet, and SIGTERM would wait for the queue.
            jax.block_until_ready(previous_metrics)
            row, images = MetricsRow(), NamedImages()
            if is_logged:
                row = _build_row(step, state, metrics, settings.max_nonfinite_steps)
                elapsed_seconds = time.perf_counter() - last_logged_time
                row["samples_per_second"] = (step - last_logged_step) * batch_size / elapsed_seconds
                row["data_wait"] = wait_seconds / elapsed_seconds
                if is_validated:
                    validation_means, images = validate(state.variables)
                    row |= validation_means
                # Not at a last step inside an epoch, or a run extended later would differ from a longer one.
                if is_validated and ends_epoch:
                    state = state._replace(optimizers=update_schedules(state.optimizers, row["validation/loss"]))
                last_logged_step, last_logged_time, wait_seconds = step, time.perf_counter(), 0.0
            yield StepResult(step, state, row, images)


def _build_row(step: int, state: TrainState, metrics: Metrics, max_nonfinite_steps: int) -> MetricsRow:
    row = {"step": step} | {name: value.item() for name, value in metrics.items()}
    has_nonfinite_data = row.pop(NONFINITE_DATA) > 0
    if (consecutive_count := state.skipped_in_a_row.item()) >= max_nonfinite_steps:
        raise create_nonfinite_error(row, consecutive_count, has_nonfinite_data)
    return row | {"skipped_steps": state.skipped_steps.item()}


def create_nonfinite_error(row: MetricsRow, consecutive_count: int, has_nonfinite_data: bool) -> UraftError:
    """Create the error that explains why the step of `row`, the last of `consecutive_count`, was skipped."""
    terms = [name for name, value in row.items() if "loss/" in name and not math.isfinite(value)]
    if has_nonfinite_data:
        cause = "the batch contains NaN or infinity"
    elif terms:
        cause = f"{terms[0]} is {row[terms[0]]}; a lower optimizer.learning_rate may help"
    elif any(name.endswith("gradient_norm") and not math.isfinite(value) for name, value in row.items()):
        cause = "the loss is finite but its gradient is not, as for a square root or a norm at 0"
    else:
        cause = "the loss and its gradient are finite, but the updated weights or statistics are not"
    return UraftError(
        f"stopped at step {row['step']}, after {consecutive_count} consecutive non-finite steps: {cause}"
    )
