"""The training loop: the host side of a run, and all of its side effects."""

import math
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
from jax.sharding import Mesh

from uraft_jax.config.tables import Table, get_default_table, to_table
from uraft_jax.errors import UraftError
from uraft_jax.models.weights import fill_params, load_weights
from uraft_jax.runtime.progress import ProgressReporter
from uraft_jax.runtime.storage import remove_new_empty_directories, resolve_location
from uraft_jax.training.checkpoints import CheckpointStore
from uraft_jax.training.hosts import (
    is_leader,
    require_common_workdir,
    require_identical_config,
    run_on_all_hosts,
    run_on_leader,
)
from uraft_jax.training.image_summaries import NamedImages
from uraft_jax.training.lock import lock_workdir
from uraft_jax.training.parallel import create_batch_mesh, get_replicated_sharding
from uraft_jax.training.profiling import profile_steps
from uraft_jax.training.records import MetricsRow, find_best_validation, format_row
from uraft_jax.training.run_logger import RunLogger, read_rows_until
from uraft_jax.training.settings import TrainSettings
from uraft_jax.training.state import FAST_COMPILE_OPTIONS, TrainState, initial_state
from uraft_jax.training.stepping import run_steps
from uraft_jax.training.stopping import Preempted, watch_for_preemption
from uraft_jax.training.task import RunConfig, Task, get_loader
from uraft_jax.training.validation import count_validation_samples
from uraft_jax.training.workdir import (
    BEST_WEIGHTS_FILE,
    CHECKPOINT_DIRECTORY,
    TENSORBOARD_DIRECTORY,
    WEIGHTS_FILE,
    read_run_config,
    require_no_orphaned_files,
    require_same_run,
)


class Run(NamedTuple):
    """The result of `train`."""

    history: list[MetricsRow]
    """The rows of `metrics.jsonl`, including those from before a resume. Empty except in process 0."""
    weights: Path
    """The weights file of the last step."""
    state: TrainState
    images: NamedImages
    """The images of the last validation, if this call ran one."""
    best: Path | None
    """The weights file with the lowest validation loss, if there was a validation."""


def train(config: RunConfig, workdir: str | Path, show_progress: bool = True) -> Run:
    """Train up to `config.train.steps`, resuming from the checkpoint in `workdir` if there is one.

    Every process of a cluster must call it with the same arguments.

    Args:
        config: the run's config, such as one from `uraft_jax.tasks.load_config`.
        workdir: the local or gs:// directory for weights, logs and checkpoints.
        show_progress: whether to report progress on standard error.

    Returns:
        The logged metrics, the paths of the weights files and the final state.

    Raises:
        UraftError: the config is invalid, `workdir` is in use or cannot be resumed with `config`, a checkpoint
            cannot be written, or `train.max_nonfinite_steps` consecutive steps are not finite.
        Preempted: the process received SIGTERM, and the run was saved.
    """
    task, settings, workdir = config.task(), config.train, resolve_location(workdir)
    mesh = create_batch_mesh(settings.batch_size, settings.accumulation)
    run_on_all_hosts(partial(count_validation_samples, task, settings))  # opens the source before any write
    config_table = _describe_run(config, task)
    require_identical_config(config_table)

    with ExitStack() as stack:
        is_preempted = stack.enter_context(watch_for_preemption())
        checkpoints = _open_workdir(stack, workdir)
        start_step, defaults = checkpoints.latest_step, get_default_table(config)
        run_on_leader(partial(_require_resumable, workdir, config_table, defaults, start_step, settings.steps))
        best_loss, best_step = run_on_leader(lambda: find_best_validation(read_rows_until(workdir, start_step)))
        reporter = ProgressReporter(show_progress and is_leader())
        _report_resume(reporter, start_step, settings.steps)
        advance = stack.enter_context(
            reporter.track_progress(
                "step",
                settings.steps,
                unit="steps",
                completed=start_step,
                status="compiling",
                log_interval=math.inf,
            )
        )
        state, last_images = _restore_or_initialise(task, settings, mesh, checkpoints), NamedImages()

        def open_logger() -> RunLogger:
            new_logger = RunLogger(workdir, task, config_table, start_step)
            stack.callback(new_logger.flush)
            return new_logger

        if logger := open_logger() if start_step and is_leader() else None:
            logger.save_weights(start_step, state.variables, start_step == best_step, only_missing=True)
        profiled_range = settings.profile_steps if is_leader() else None
        update_profiler = stack.enter_context(profile_steps(profiled_range, workdir / TENSORBOARD_DIRECTORY))
        update_profiler(start_step, state)

        step_results = stack.enter_context(closing(run_steps(task, settings, mesh, state)))
        for step, state, row, images in step_results:
            if step == 1 and is_leader():  # not earlier, because tracing the step may still reject a new run
                logger = open_logger()
            update_profiler(step, state)
            last_images = images or last_images
            best_loss, best_step = min((best_loss, best_step), find_best_validation([row] if row else []))
            if row and logger:
                logger.log_step(row, images)
            advance(status=format_row(row, task.headline) if row else None)
            should_stop = is_preempted(step) and step < settings.steps
            if should_stop or step in (best_step, settings.steps) or step % settings.checkpoint_every == 0:
                _save_step(checkpoints, logger, step, state, best_step)
            if should_stop:
                raise Preempted(step)
    history = read_rows_until(workdir, settings.steps) if logger else []
    best_path = workdir / BEST_WEIGHTS_FILE if best_step else None
    return Run(history, workdir / WEIGHTS_FILE, state, last_images, best_path)


def _describe_run(config: RunConfig, task: Task) -> Table:
    """Return the table that identifies a run: the config's class, every setting and the source's contents."""
    loader = get_loader(task)
    source = {} if loader is None else {"source_contents": loader.contents}
    return {"config_class": type(config).__name__} | to_table(config) | source


def _open_workdir(stack: ExitStack, workdir: Path) -> CheckpointStore:
    """Lock `workdir` and open its checkpoints, until `stack` closes."""
    run_on_leader(lambda: stack.enter_context(lock_workdir(workdir)))
    require_common_workdir(workdir)
    run_on_leader(lambda: bool(read_run_config(workdir)))  # rejects a foreign directory before Orbax cleans it
    run_on_leader(lambda: stack.enter_context(remove_new_empty_directories(workdir / CHECKPOINT_DIRECTORY)))
    return stack.enter_context(closing(CheckpointStore(workdir / CHECKPOINT_DIRECTORY)))


def _require_resumable(workdir: Path, config: Table, defaults: Table, start_step: int, total_steps: int) -> None:
    if start_step > total_steps:
        raise UraftError(f"{workdir}: the run is at step {start_step}, past train.steps = {total_steps}")
    if start_step:
        require_same_run(workdir, config, defaults)
    else:
        require_no_orphaned_files(workdir)


def _report_resume(reporter: ProgressReporter, start_step: int, total_steps: int) -> None:
    if start_step == total_steps:
        reporter.print_message(f"The run has already reached step {total_steps}; raise train.steps to continue.")
    elif start_step:
        reporter.print_message(f"Resuming from the checkpoint of step {start_step}.")


def _save_step(
    checkpoints: CheckpointStore, logger: RunLogger | None, step: int, state: TrainState, best_step: int
) -> None:
    """Save the logs, the weights and a checkpoint.

    The checkpoint is written last, so that a run that resumes from it finds the other files up to date. Only the
    first checkpoint precedes the weights, so that a killed run never leaves weights without any checkpoint.
    """
    if logger:
        logger.flush()
    if is_first := not checkpoints.latest_step:
        checkpoints.save(step, state, best_step)
        checkpoints.wait_until_finished()
    if logger:
        logger.save_weights(step, state.variables, step == best_step)
    if not is_first:
        checkpoints.save(step, state, best_step)


def _restore_or_initialise(
    task: Task, settings: TrainSettings, mesh: Mesh, checkpoints: CheckpointStore
) -> TrainState:
    """Return the latest checkpoint's state, or a new state with the weights of `settings.init_from`, if set."""
    initialize = jax.jit(
        partial(initial_state, task, settings.seed),
        out_shardings=get_replicated_sharding(mesh),
        compiler_options=FAST_COMPILE_OPTIONS,
    )
    if checkpoints.latest_step:
        return checkpoints.restore(initialize.eval_shape(), get_replicated_sharding(mesh))
    if (init_from := settings.init_from) is None:
        return initialize()
    run_on_all_hosts(lambda: load_weights(init_from).sha256)  # an unreadable file fails in every process
    state = initialize()
    variables = jax.device_get(state.variables)
    params = fill_params(task.export(variables), load_weights(init_from).params, init_from, settings.init_partial)
    return state._replace(variables=jax.device_put(task.adopt(variables, params), get_replicated_sharding(mesh)))
