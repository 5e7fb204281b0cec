"""Tasks bind a model, an objective and a source for the trainer. A config's top-level `task` key names one."""

from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from uraft_jax.config.files import read_config
from uraft_jax.config.tables import from_table
from uraft_jax.errors import UraftError

if TYPE_CHECKING:
    from uraft_jax.training.task import RunConfig

TASKS = {
    "piv": "uraft_jax.tasks.piv:PivConfig",
    "superres": "uraft_jax.tasks.superres.task:SuperresConfig",
    "rope": "uraft_jax.tasks.rope.task:RopeConfig",
}
"""The config class of each task. Each is imported on use, so that no task requires another's dependencies."""


def load_config(name_or_path: str | Path, overrides: Iterable[str] = ()) -> RunConfig:
    """Load the config of any task.

    Args:
        name_or_path: The name of a shipped config, or the path of a TOML file.
        overrides: Settings to replace, each as `section.key=value`.

    Returns:
        The config dataclass of the task that the top-level `task` key names (default: "piv").

    Raises:
        UraftError: If the config does not exist, or has an unknown task, an unknown key or an invalid value.
    """
    table = read_config(name_or_path, overrides)
    task = table.pop("task", "piv")
    if not isinstance(task, type) and task not in list(TASKS):
        raise UraftError(f"task must be one of {', '.join(TASKS)} or FILE.py:NAME; got {task!r}")
    return from_table(task if isinstance(task, type) else resolve_name(TASKS[task]), table)
