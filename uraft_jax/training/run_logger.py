"""The files that process 0 writes to the work directory during a run, other than the checkpoints."""

from pathlib import Path

import jax

from uraft_jax.config.tables import Table
from uraft_jax.models.weights import save_weights
from uraft_jax.runtime.filesystem import remove_temporary_files
from uraft_jax.training.append_log import AppendLog
from uraft_jax.training.image_summaries import NamedImages
from uraft_jax.training.records import MetricsRow, encode_row, read_metrics
from uraft_jax.training.task import Task, Variables
from uraft_jax.training.tensorboard import EventLog
from uraft_jax.training.workdir import (
    BEST_WEIGHTS_FILE,
    CONFIG_FILE,
    METRICS_FILE,
    TENSORBOARD_DIRECTORY,
    WEIGHTS_FILE,
    write_run_config,
)


def read_rows_until(workdir: Path, step: int) -> list[MetricsRow]:
    """Read the metrics up to and including `step`. A run that resumes from `step` rewrites the later rows."""
    rows = read_metrics(workdir / METRICS_FILE) if step and (workdir / METRICS_FILE).exists() else []
    return [row for row in rows if row["step"] <= step]


class RunLogger:
    """Writes a run's config, metrics, TensorBoard events and weights. Rows after `start_step` are discarded."""

    def __init__(self, workdir: Path, task: Task, config: Table, start_step: int) -> None:
        self._workdir, self._task, self._config = workdir, task, config
        for name in (CONFIG_FILE, METRICS_FILE, WEIGHTS_FILE, BEST_WEIGHTS_FILE):
            remove_temporary_files(workdir / name)
        write_run_config(workdir, config)
        earlier_rows = read_rows_until(workdir, start_step)
        self._metrics_log = AppendLog(workdir / METRICS_FILE, b"".join(map(encode_row, earlier_rows)))
        self._event_log = EventLog(workdir / TENSORBOARD_DIRECTORY, start_step)

    def log_step(self, row: MetricsRow, images: NamedImages) -> None:
        self._metrics_log.append(encode_row(row))
        self._event_log.write_step(row, images)

    def save_weights(self, step: int, variables: Variables, is_best: bool, only_missing: bool = False) -> None:
        """Write the latest weights, and the best if `is_best`. With `only_missing`, keep the files that exist."""
        params, provenance = jax.device_get(self._task.export(variables)), {"step": step, "config": self._config}
        for name in (WEIGHTS_FILE, BEST_WEIGHTS_FILE) if is_best else (WEIGHTS_FILE,):
            if not (only_missing and (self._workdir / name).exists()):
                save_weights(self._workdir / name, params, self._task.model_config, provenance)

    def flush(self) -> None:
        self._metrics_log.flush()
        self._event_log.flush()
