"""Agreement between the processes of a run. A process that failed alone would leave the others blocked."""

import hashlib
import json
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from uraft_jax.config.tables import Table
from uraft_jax.errors import UraftError

_MESSAGE_BYTES = 8192
_MAX_ERROR_LENGTH = 600  # characters; JSON encodes one in up to 12 bytes


def is_leader() -> bool:
    """Return whether this is process 0, which writes the logs."""
    return jax.process_index() == 0


def run_on_all_hosts(function: Callable[[], Any]) -> list[Any]:
    """Call `function` in every process and gather the results. Every process must call it.

    Args:
        function: returns a JSON value of at most 8 kB.

    Returns:
        The result of each process, by process index.

    Raises:
        UraftError: in every process of a cluster, if `function` raised `UraftError` or `OSError` in any.
    """
    if jax.process_count() == 1:
        return [function()]
    try:
        local_outcome = {"result": function()}
    except (UraftError, OSError) as error:
        local_outcome = {"error": str(error)[:_MAX_ERROR_LENGTH]}
    message = np.frombuffer(json.dumps(local_outcome).encode().ljust(_MESSAGE_BYTES), np.uint8)
    outcomes = [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(message)]
    for process_index, outcome in enumerate(outcomes):
        if "error" in outcome:
            raise UraftError(f"{outcome['error']} (process {process_index})")
    return [outcome["result"] for outcome in outcomes]


def run_on_leader(function: Callable[[], Any]) -> Any:
    """Call `function` in process 0 only, and broadcast its result or error as `run_on_all_hosts` does."""
    return run_on_all_hosts(function if is_leader() else lambda: None)[0]


def require_identical_config(config: Table) -> None:
    """Raise `UraftError` unless every process has the same `config`."""
    digests = run_on_all_hosts(hashlib.sha256(json.dumps(config).encode()).hexdigest)
    if mismatches := [process_index for process_index, digest in enumerate(digests) if digest != digests[0]]:
        raise UraftError(f"process {mismatches[0]} has a different config, or different data, than process 0")


def require_common_workdir(workdir: Path) -> None:
    """Raise `UraftError` unless all hosts see the same `workdir`, where each writes its part of a checkpoint."""
    if jax.process_count() == 1:
        return

    def create_marker() -> str:
        name = f".shared-{uuid.uuid4().hex}"
        (workdir / name).write_bytes(b"")
        return name

    marker_path = workdir / run_on_leader(create_marker)
    is_visible = run_on_all_hosts(marker_path.exists)
    run_on_leader(marker_path.unlink)
    if not all(is_visible):
        raise UraftError(
            f"{workdir}: process {is_visible.index(False)} does not see the directory that process 0 sees; "
            "use a shared file system or gs://"
        )
