"""Plans are pure functions of their arguments, so nothing here opens a port."""

import os
import shutil
import subprocess
from pathlib import Path

import jax
import pytest

from uraft_jax.errors import UraftError
from uraft_jax.training.cluster import build_explicit_plan, build_slurm_plan, join_cluster

BATCH_SCRIPT = Path(__file__).parents[2] / "examples" / "train.slurm"


def create_environment(task_count, tasks_per_node, process_id, node_id, local_id, **extra_variables):
    variables = {"STEP_NUM_TASKS": task_count, "PROCID": process_id, "NODEID": node_id, "LOCALID": local_id}
    variables |= {"JOB_ID": 77, "STEP_TASKS_PER_NODE": tasks_per_node, "STEP_NODELIST": "gpu[07-08,12],big1"}
    return {f"SLURM_{name}": str(value) for name, value in variables.items()} | extra_variables


@pytest.mark.parametrize(
    ("environment", "expected_gpus"),
    [
        (create_environment(2, "1(x2)", 1, 1, 0, CUDA_VISIBLE_DEVICES="0,1,2,3"), None),  # a task per node
        (create_environment(8, "4(x2)", 6, 1, 2, CUDA_VISIBLE_DEVICES="0,1,2,3"), [2]),  # a task per GPU
        (create_environment(8, "4(x2)", 6, 1, 2), [2]),
        (create_environment(8, "4(x2)", 6, 1, 2, CUDA_VISIBLE_DEVICES="2"), None),  # bound by SLURM
        (create_environment(4, "2(x2)", 3, 1, 1, CUDA_VISIBLE_DEVICES="2,3", SLURM_GPUS_PER_TASK="2"), None),
        (create_environment(4, "2(x2)", 3, 1, 1, CUDA_VISIBLE_DEVICES="4,5,6,7"), [2, 3]),
        (create_environment(9, "4(x2),1", 8, 2, 0, CUDA_VISIBLE_DEVICES="0,1"), None),
    ],
)
def test_a_slurm_task_takes_its_own_gpus(environment, expected_gpus):
    plan = build_slurm_plan(environment)
    assert plan["local_device_ids"] == expected_gpus
    assert plan["coordinator_address"] == "gpu07:62232"
    assert plan["num_processes"] == int(environment["SLURM_STEP_NUM_TASKS"])
    assert plan["process_id"] == int(environment["SLURM_PROCID"])
    assert plan["cluster_detection_method"] == "deactivate"


@pytest.mark.parametrize(
    "environment",
    [{}, {"SLURM_JOB_ID": "7"}, {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8"}, create_environment(1, "1", 0, 0, 0)],
)
def test_a_plain_run_or_a_job_id_alone_joins_nothing(environment, monkeypatch):
    monkeypatch.setattr(jax.distributed, "initialize", lambda **plan: pytest.fail("a port was opened"))
    join_cluster(build_slurm_plan(environment))


def test_an_explicit_coordinator_listens_only_at_its_address():
    assert build_explicit_plan("127.0.0.1:5000", 2, 1)["coordinator_bind_address"] == "127.0.0.1:5000"
    with pytest.raises(UraftError, match="must be HOST:PORT"):
        build_explicit_plan("127.0.0.1", 2, 1)
    with pytest.raises(UraftError, match="--process-id must be from 0 to 1 with --processes 2; got 2"):
        build_explicit_plan("127.0.0.1:5000", 2, 2)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("srun", "status", "requeued"),
    [("exit 0", 0, False), ("exit 1", 1, False), ("exit 143", 143, True), ("kill $PPID; exit 143", 143, False)],
)
def test_the_batch_script_requeues_only_a_run_that_saved_before_its_time_limit(tmp_path, srun, status, requeued):
    for name, body in {"srun": f'echo "$@"; {srun}', "scontrol": 'echo "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    command = ["bash", BATCH_SCRIPT, "smoke", "run", "--set", "a=1"]
    job = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert job.returncode == status
    assert job.stdout.splitlines() == ["uraft train smoke --workdir run --set a=1", *["requeue 7"] * requeued]
