"""The subprocesses of test_processes.py: python worker.py FUNCTION ARGUMENT..., in a temporary directory."""

import json
import os
import random
import signal
import sys
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import toy

from uraft_jax.errors import UraftError
from uraft_jax.training import cluster, run_logger
from uraft_jax.training.loop import train
from uraft_jax.training.stopping import Preempted

train = partial(train, show_progress=False)


def create_stored_config(**settings):
    return toy.create_config(stored=True, **{"steps": 5, "validation_samples": 64} | settings)


def create_long_config():
    config = create_stored_config(steps=130, checkpoint_every=4, steps_per_epoch=10, log_every=2)
    return replace(config, optimizer=replace(config.optimizer, schedule="plateau", plateau_factor=0.8))


def train_on_four_devices():
    assert jax.device_count() == 4
    train(toy.create_config(steps=5), "generated")
    train(create_stored_config(), "jit")
    train(create_stored_config(parallelism="pmap"), "pmap")
    train(create_stored_config(accumulation=2), "accumulated")


def train_as_one_of_two(port, process_id):
    """Join the other process, with every socket on loopback."""
    from jax._src.lib import _jax

    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    cluster.join_cluster(cluster.build_explicit_plan(f"127.0.0.1:{port}", 2, int(process_id)))
    assert (jax.device_count(), jax.local_device_count()) == (4, 2)
    load, loaded, report = toy.TableLoader.load, [], {}
    toy.TableLoader.load = lambda self, index: loaded.append(index) or load(self, index)

    train(toy.create_config(steps=5), "generated")
    train(create_stored_config(), "jit")
    report["indices"] = sorted({index.position % 8 for index in loaded if not index.validation})
    train(create_stored_config(parallelism="pmap"), "pmap")
    train(create_stored_config(steps=10), "from-four")
    for name, config, workdir in (
        ("unshared", create_stored_config(), f"own-{process_id}"),
        ("mismatched", create_stored_config(seed=int(process_id)), "mismatched"),
        ("changed", replace(create_stored_config(), noise=0.5), "jit"),
    ):
        try:
            train(config, workdir)
        except UraftError as error:
            report[name] = str(error)

    def load_and_signal(self, index):
        if process_id == "1" and index.position == 100:
            os.kill(os.getpid(), signal.SIGTERM)
        return load(self, index)

    toy.TableLoader.load = load_and_signal
    try:
        train(create_stored_config(steps=100_000), "preempted")
    except Preempted as preemption:
        report["stopped_at"] = preemption.step
    Path(f"report-{process_id}.json").write_text(json.dumps(report))


def train_with_repeated_kills(kill_count):
    """Fork each attempt from this process, which has imported everything but has initialised no device."""
    jax.config.update("jax_compilation_cache_dir", "cache")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    rng = random.Random(0)
    kill_times = [(step, rng.uniform(0, 0.1)) for step in sorted(rng.sample(range(110), int(kill_count)))]
    statuses = []
    for workdir, kill_time in [
        ("uninterrupted", None),
        *(("killed", entry) for entry in kill_times),
        ("killed", None),
    ]:
        if not (child := os.fork()):
            if kill_time:
                schedule_kill(*kill_time)
            train(create_long_config(), workdir)
            os._exit(0)
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    Path("statuses.json").write_text(json.dumps(statuses))


def schedule_kill(step, seconds):
    """Send SIGKILL from another thread, `seconds` after the first row at or after `step`."""
    log, timer = run_logger.RunLogger.log_step, threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGKILL))

    def log_and_start_timer(self, row, images):
        log(self, row, images)
        if row["step"] >= step and not timer.ident:
            timer.start()
        if row["step"] >= 120:  # however fast the machine, this attempt does not finish
            threading.Event().wait()

    run_logger.RunLogger.log_step = log_and_start_timer


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
