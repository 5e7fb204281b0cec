"""The files of a work directory, and the checks that a run may write there."""

import json
from pathlib import Path

from flax.traverse_util import flatten_dict

from uraft_jax.config.tables import Table
from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import check_accessible
from uraft_jax.runtime.storage import write_atomically

CONFIG_FILE, METRICS_FILE = "config.json", "metrics.jsonl"
WEIGHTS_FILE, BEST_WEIGHTS_FILE = "weights.safetensors", "best.safetensors"
CHECKPOINT_DIRECTORY, TENSORBOARD_DIRECTORY = "checkpoints", "tensorboard"

FORMAT = "uraft-run"
FORMAT_VERSION = 1
"""The format version of the whole directory, including its checkpoints."""


def write_run_config(workdir: Path, config: Table) -> None:
    """Write `config` and the format version to the config file of `workdir`."""
    header = {"format": FORMAT, "format_version": FORMAT_VERSION}
    write_atomically(workdir / CONFIG_FILE, (json.dumps(header | config, indent=2) + "\n").encode())


def read_run_config(workdir: Path) -> Table | None:
    """Read the config of the run in a work directory.

    Args:
        workdir: a local or remote directory, which need not exist.

    Returns:
        The stored table, or None if there is no config file.

    Raises:
        UraftError: the file is corrupt, belongs to another program, or has a newer format version.
    """
    if not (path := check_accessible(workdir / CONFIG_FILE)).exists():
        return None
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise UraftError(f"{path}: truncated or corrupt, so its run cannot resume") from error
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise UraftError(f"{path}: not the config of a uraft run; use another work directory")
    if (version := stored["format_version"]) > FORMAT_VERSION:
        raise UraftError(f"{workdir}: run format {version} is newer than {FORMAT_VERSION}; upgrade uraft-jax")
    return stored


def require_no_orphaned_files(workdir: Path) -> None:
    """Raise `UraftError` if a run from step 0 would overwrite files that no killed run can have left.

    A run writes its config before its metrics, and a checkpoint before any weights.
    """
    weights_files = WEIGHTS_FILE, BEST_WEIGHTS_FILE
    for name in weights_files if read_run_config(workdir) else (*weights_files, METRICS_FILE):
        if (workdir / name).exists():
            raise UraftError(
                f"{workdir}: contains {name} but no checkpoints to resume; use another work directory"
            )


def require_same_run(workdir: Path, config: Table, defaults: Table) -> None:
    """Check that a config describes the run that is stored in a work directory.

    Args:
        workdir: a directory that contains checkpoints.
        config: the table of the run that resumes.
        defaults: the values assumed for the settings that are newer than the stored run.

    Raises:
        UraftError: the stored config is missing, or differs in a setting that must not change.
    """
    if (stored := read_run_config(workdir)) is None:
        raise UraftError(f"{workdir}: contains checkpoints but no {CONFIG_FILE}, so they cannot be resumed")
    previous = flatten_dict(defaults) | flatten_dict(stored)
    for key, value in flatten_dict(config).items():
        if not _can_change_on_resume(key) and previous.get(key, value) != value:
            change = f"{'.'.join(key)} was {previous[key]!r} and is now {value!r}"
            raise UraftError(f"{workdir}: cannot resume, because {change}; use another work directory")


def _can_change_on_resume(key: tuple[str, ...]) -> bool:
    """Return whether a setting may change: the training procedure may; the model, data and objective may not."""
    if key in (("train", "seed"), ("train", "validation_samples")):
        return False  # they select the validation samples, on which the best loss so far was measured
    # Each optimiser method has its own state structure.
    return key[0] == "train" or (key[0].endswith("optimizer") and key[-1] != "method")
