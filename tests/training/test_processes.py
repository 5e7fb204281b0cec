"""Several devices, several processes and killed processes, against an uninterrupted run on one device."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from uraft_jax.training.loop import train
from uraft_jax.training.records import read_metrics

TEST_DIRECTORY = Path(__file__).parent
toy = SimpleNamespace(**run_path(str(TEST_DIRECTORY / "toy.py")))
COMPARED_METRICS = ("loss", "x", "gradient_norm", "power/loss", "power/gradient_norm")

pytestmark = pytest.mark.slow


def start_worker(directory, device_count, *arguments):
    environment = {key: value for key, value in os.environ.items() if "_proxy" not in key.lower()}
    command = [sys.executable, TEST_DIRECTORY / "worker.py", *map(str, arguments)]
    return subprocess.Popen(command, cwd=directory, env=environment | {"JAX_NUM_CPU_DEVICES": str(device_count)})


def wait_for_workers(*processes):
    try:
        assert [process.wait(timeout=900) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


def create_stored_config(steps):
    return toy.create_config(stored=True, steps=steps, validation_samples=64)


@pytest.fixture(scope="module")
def reference_runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("one")
    return {
        "generated": train(toy.create_config(), directory / "a"),
        "stored": train(create_stored_config(10), directory / "b"),
    }


@pytest.fixture(scope="module")
def four_device_runs(tmp_path_factory):
    wait_for_workers(
        start_worker(directory := tmp_path_factory.mktemp("four_device_runs"), 4, "train_on_four_devices")
    )
    return directory


@pytest.fixture(scope="module")
def two_process_runs(tmp_path_factory, four_device_runs):
    directory = tmp_path_factory.mktemp("two_process_runs")
    shutil.copytree(four_device_runs / "jit", directory / "from-four")
    # While it is bound the system assigns the port to no other socket; it does not listen, so the coordinator can.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        reserved.bind(("127.0.0.1", 0))
        wait_for_workers(
            *(
                start_worker(directory, 2, "train_as_one_of_two", reserved.getsockname()[1], process)
                for process in (0, 1)
            )
        )
    return directory


@pytest.fixture
def reports(two_process_runs):
    return [json.loads((two_process_runs / f"report-{process}.json").read_text()) for process in (0, 1)]


def assert_same_curves(rows, reference, step_count, names=COMPARED_METRICS):
    assert toy.get_column(rows, "step") == list(range(1, step_count + 1))
    for name in names:
        assert toy.get_column(rows, name) == pytest.approx(
            toy.get_column(reference.history[:step_count], name), 1e-4, 1e-6
        )


@pytest.mark.parametrize("layout", ["four_device_runs", "two_process_runs"])
@pytest.mark.parametrize("run", ["generated", "jit", "pmap"])
def test_the_losses_are_those_of_one_device(request, reference_runs, layout, run):
    rows = read_metrics(request.getfixturevalue(layout) / run / "metrics.jsonl")
    assert_same_curves(rows, reference_runs["generated" if run == "generated" else "stored"], 5)


def test_accumulation_gives_the_losses_of_the_whole_batch(reference_runs, four_device_runs):
    # The second group's loss compares the samples within a microbatch, so it depends on the accumulation.
    assert_same_curves(
        read_metrics(four_device_runs / "accumulated" / "metrics.jsonl"),
        reference_runs["stored"],
        5,
        COMPARED_METRICS[:3],
    )


@pytest.mark.parametrize(
    ("layout", "run"), [("four_device_runs", "jit"), ("four_device_runs", "pmap"), ("two_process_runs", "jit")]
)
def test_a_run_resumes_on_one_device_from_a_relative_path(
    request, reference_runs, tmp_path, monkeypatch, layout, run
):
    shutil.copytree(request.getfixturevalue(layout) / run, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    resumed = train(create_stored_config(10), "./run")
    assert_same_curves(resumed.history, reference_runs["stored"], 10)
    jax.tree.map(
        partial(np.testing.assert_allclose, atol=1e-5),
        resumed.state.variables,
        reference_runs["stored"].state.variables,
    )


def test_a_run_of_one_process_resumes_on_two(reference_runs, two_process_runs):
    assert_same_curves(
        read_metrics(two_process_runs / "from-four" / "metrics.jsonl"), reference_runs["stored"], 10
    )


def test_two_processes_count_each_of_13_validation_samples_once(two_process_runs):
    last = read_metrics(two_process_runs / "jit" / "metrics.jsonl")[-1]
    assert last["validation/x"] == pytest.approx(toy.TABLE[:13, 0].mean(), abs=1e-6)


def test_each_host_reads_its_own_shard_and_one_logs(two_process_runs, reports):
    assert [report["indices"] for report in reports] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert len(list((two_process_runs / "jit" / "tensorboard").iterdir())) == 1


def test_an_error_reaches_every_process(reports):
    for report in reports:
        assert "process 1 does not see the directory that process 0 sees" in report["unshared"]
        assert "process 1 has a different config" in report["mismatched"]
        assert "noise was 0.1 and is now 0.5" in report["changed"]


def test_sigterm_to_one_process_stops_both_at_one_saved_step(two_process_runs, reports):
    step = read_metrics(two_process_runs / "preempted" / "metrics.jsonl")[-1]["step"]
    assert [report["stopped_at"] for report in reports] == [step, step]
    assert (two_process_runs / "preempted" / "checkpoints" / str(step)).is_dir()


def test_twenty_kills_change_no_bit_and_no_row(tmp_path):
    wait_for_workers(start_worker(tmp_path, 1, "train_with_repeated_kills", 20))
    assert json.loads((tmp_path / "statuses.json").read_text()) == [0, *[-signal.SIGKILL] * 20, 0]
    for name in ("weights.safetensors", "best.safetensors"):
        assert (tmp_path / "killed" / name).read_bytes() == (tmp_path / "uninterrupted" / name).read_bytes()
    killed, uninterrupted = (read_metrics(tmp_path / run / "metrics.jsonl") for run in ("killed", "uninterrupted"))
    assert toy.get_column(killed, "step") == list(range(2, 131, 2))
    for name in ("loss", "learning_rate", "validation/x"):
        assert toy.get_column(killed, name) == toy.get_column(uninterrupted, name)
    assert {path.name for path in (tmp_path / "killed" / "checkpoints").iterdir()} == {"10", "130"}
