"""Connect the processes of a run through `jax.distributed`. A run without a cluster plan opens no port."""

import re
from collections.abc import Mapping
from typing import Any

from uraft_jax.errors import UraftError

ClusterPlan = dict[str, Any]
"""The arguments of `jax.distributed.initialize`."""

_FIRST_PORT, _PORT_COUNT = 61000, 4500  # above Linux's range of ephemeral ports


def join_cluster(plan: ClusterPlan | None) -> None:
    """Connect to the other processes of `plan`, if any, and wait for them. Call it before any device is used."""
    if plan is not None:
        import jax

        jax.distributed.initialize(**plan)


def build_tpu_pod_plan() -> ClusterPlan:
    """Return the plan of a TPU pod, which is empty because JAX reads all arguments from the pod's metadata."""
    return {}


def build_explicit_plan(coordinator: str, process_count: int, process_id: int) -> ClusterPlan:
    """Build the plan of one process from an explicit coordinator address.

    Args:
        coordinator: HOST:PORT. Process 0 listens at this address only.
        process_count: the number of processes in the run.
        process_id: the index of this process, from 0.

    Returns:
        The arguments of `jax.distributed.initialize`.

    Raises:
        UraftError: `coordinator` is malformed, or `process_id` is out of range.
    """
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise UraftError(f"--coordinator must be HOST:PORT, such as 10.0.0.1:61000; got {coordinator}")
    if not 0 <= process_id < process_count:
        raise UraftError(
            f"--process-id must be from 0 to {process_count - 1} with --processes {process_count}; "
            f"got {process_id}"
        )
    return _build_plan(coordinator, process_count, process_id) | {"coordinator_bind_address": coordinator}


def build_slurm_plan(environment: Mapping[str, str]) -> ClusterPlan | None:
    """Build the plan of one task of `srun`.

    Args:
        environment: the task's environment variables.

    Returns:
        The arguments of `jax.distributed.initialize`. None for a single task, and outside `srun`, as in a batch
        script's own shell.
    """
    if "SLURM_STEP_NODELIST" not in environment or int(environment.get("SLURM_STEP_NUM_TASKS", 1)) == 1:
        return None
    # Jobs and steps that share a node must not share a port.
    port_offset = (16 * int(environment["SLURM_JOB_ID"]) + int(environment.get("SLURM_STEP_ID", 0))) % _PORT_COUNT
    coordinator = f"{_parse_first_node(environment['SLURM_STEP_NODELIST'])}:{_FIRST_PORT + port_offset}"
    plan = _build_plan(coordinator, int(environment["SLURM_STEP_NUM_TASKS"]), int(environment["SLURM_PROCID"]))
    return plan | {"local_device_ids": _select_local_gpus(environment)}


def _build_plan(coordinator: str, process_count: int, process_id: int) -> ClusterPlan:
    return {
        "coordinator_address": coordinator,
        "num_processes": process_count,
        "process_id": process_id,
        # Detection gives a task one GPU even if it is the node's only task, and may query a cloud's metadata.
        "cluster_detection_method": "deactivate",
    }


def _parse_first_node(node_list: str) -> str:
    """Return the first host name of a SLURM node list such as "gpu[07-09,12],big1"."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", node_list).partition(",")[0]


def _select_local_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Return the indices of the visible GPUs that belong to this task, or None for all of them."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment["SLURM_STEP_TASKS_PER_NODE"])  # such as "8(x2),4"
    task_counts = [int(task_count) for task_count, node_count in groups for _ in range(int(node_count or 1))]
    task_count = task_counts[int(environment["SLURM_NODEID"])]
    task_index, visible_gpus = int(environment["SLURM_LOCALID"]), environment.get("CUDA_VISIBLE_DEVICES")
    if task_count == 1 or "SLURM_GPUS_PER_TASK" in environment:
        return None
    if visible_gpus is None:
        return [task_index]
    gpus_per_task = len(visible_gpus.split(",")) // task_count  # 0 if SLURM has already bound GPUs to tasks
    return list(range(task_index * gpus_per_task, (task_index + 1) * gpus_per_task)) or None
