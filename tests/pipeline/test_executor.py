"""Batching and concurrency. `echo` returns frame A as u and frame B as v."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import xarray as xr

import uraft_jax
from tests.particle_images import render_batch
from uraft_jax.inference.program import DeviceProgram
from uraft_jax.io.results import read_result
from uraft_jax.pipeline.schedule import Schedule

FRAMES = np.random.default_rng(0).integers(1, 200, (20, 24, 32), np.uint8)


@pytest.fixture
def use_schedule(monkeypatch):
    return lambda schedule: monkeypatch.setattr("uraft_jax.pipeline.executor.choose_schedule", lambda *_: schedule)


def test_integer_batches_go_up_without_the_failed_pairs_and_the_padding_is_dropped(
    echo, write_frames, use_schedule
):
    write_frames([*FRAMES[:5], 0 * FRAMES[5], *FRAMES[6:]], double=True)
    use_schedule(Schedule(device_count=1, batch_size=4, concurrency=2))
    assert list(uraft_jax.analyze("frames", "run.nc", progress=False).failures) == [2]
    assert [(pairs.frames_a.shape, pairs.frames_a.dtype) for pairs in echo.calls] == [((4, 24, 32), np.uint8)] * 3
    np.testing.assert_array_equal(read_result("run.nc").v.dropna("time"), np.delete(FRAMES[1::2], 2, 0))


def test_pairs_of_different_bit_depths_are_batched_together(echo, use_schedule):
    use_schedule(Schedule(device_count=1, batch_size=3, concurrency=1))
    frames = [FRAMES[0], 257 * FRAMES[1].astype(np.uint16), FRAMES[2] / 4]
    np.testing.assert_array_equal(uraft_jax.estimate_batch(frames, frames).u, frames)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_exactly_the_scheduled_number_of_batches_is_in_flight(echo, monkeypatch, use_schedule, concurrency):
    barrier, slots = threading.Barrier(concurrency), threading.Semaphore(concurrency)
    launch = DeviceProgram.__call__

    def launch_together(*arguments):
        assert slots.acquire(blocking=False)
        barrier.wait(timeout=60)
        slots.release()
        return launch(*arguments)

    monkeypatch.setattr(DeviceProgram, "__call__", launch_together)
    use_schedule(Schedule(device_count=1, batch_size=2, concurrency=concurrency))
    np.testing.assert_array_equal(uraft_jax.estimate_batch(FRAMES[:12], FRAMES[:12]).u, FRAMES[:12])


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
def test_ctrl_c_keeps_every_pair_that_was_measured(echo, write_frames, monkeypatch, use_schedule, request):
    # A process that a shell starts in the background ignores SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    write_frames(np.tile(FRAMES, (4, 1, 1)), double=True)
    use_schedule(Schedule(device_count=1, batch_size=2, concurrency=2))
    launch, call_numbers = DeviceProgram.__call__, itertools.count()

    def interrupt_and_launch(*arguments):
        if next(call_numbers) == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return launch(*arguments)

    monkeypatch.setattr(DeviceProgram, "__call__", interrupt_and_launch)
    with pytest.raises(KeyboardInterrupt):
        uraft_jax.analyze("frames", "run.nc", progress=False)
    measured_count = 2 * len(echo.calls)
    assert 12 <= measured_count < 40
    assert uraft_jax.analyze("frames", "run.nc", progress=False).skipped == measured_count


PLACEMENT = """
import jax, numpy as np, uraft_jax
from uraft_jax.inference.estimator import Estimator
from uraft_jax.inference.program import DeviceProgram
from uraft_jax.inference.validation import Fields
from uraft_jax.pipeline import plan

estimator = Estimator("", "", {}, lambda _, a, b, mask: Fields(a, b, a, a.astype("uint8")))
plan.get_cached_estimator = lambda *_: estimator
launch, placements = DeviceProgram.__call__, set()

def launch_and_record(*arguments):
    fields = launch(*arguments)
    placements.add((*sorted(device.id for device in fields.u.devices()), jax.config.jax_default_matmul_precision))
    return fields

DeviceProgram.__call__ = launch_and_record
frames = np.random.default_rng(0).random((4, 16, 16), np.float32)
sharded = jax.device_put(frames, jax.NamedSharding(jax.make_mesh((2,), ("pair",)), jax.P("pair")))
np.testing.assert_array_equal(uraft_jax.estimate_batch(sharded, sharded).u, frames)
assert placements == {(0, 1, None)}, placements
with jax.default_device(jax.devices()[1]), jax.default_matmul_precision("highest"):
    uraft_jax.estimate_batch(frames, frames)
assert placements == {(0, 1, None), (1, "highest")}, placements
"""


def test_a_batch_uses_every_device_unless_the_caller_has_chosen_one():
    subprocess.run([sys.executable, "-c", PLACEMENT], env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}, check=True)


ANALYZE = """
import json, sys
import uraft_jax
from uraft_jax.inference.program import DeviceProgram
from uraft_jax.pipeline import schedule

launch, placements = DeviceProgram.__call__, set()

def launch_and_record(*arguments):
    fields = launch(*arguments)
    placements.add((len(fields.u), len(fields.u.sharding.device_set)))
    return fields

DeviceProgram.__call__, schedule._MAX_PAIRS_PER_DEVICE = launch_and_record, 2
settings = {"mask": "masks.npy", "background": "min", "target": "target.npy", "roi": (2, 0, 64, 46)}
uraft_jax.analyze("frames", sys.argv[1], median_test=2, grid=2, **settings)
print(json.dumps(sorted(placements)))
"""


@pytest.mark.slow
def test_recording_on_four_devices_equals_the_same_on_one(write_frames, tmp_path):
    displacements = np.random.default_rng(0).uniform(-4, 4, (19, 2))  # three batches, the last of them short
    frames = render_batch(displacements, (48, 64)).swapaxes(0, 1).reshape(-1, 48, 64)
    frames[4] = 0
    write_frames(frames, double=True)
    np.save(tmp_path / "masks.npy", [np.tri(48, 64, -26 - index, bool) for index in range(19)])
    np.save(tmp_path / "target.npy", 1.0 * (np.hypot(*np.indices((48, 64)) % 12 - 6) < 2.5))
    for device_count, expected_batch_size in ((1, 1), (4, 8)):
        command = [sys.executable, "-c", ANALYZE, f"{device_count}.nc"]
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(device_count)}
        placements = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))
        assert placements == [[expected_batch_size, device_count]]
    on_one, on_four = read_result(tmp_path / "1.nc"), read_result(tmp_path / "4.nc")
    xr.testing.assert_allclose(on_four, on_one, rtol=0, atol=1e-4)
    assert on_four.attrs == on_one.attrs
    displacements[2] = np.nan
    np.testing.assert_allclose(on_four.u.median(("y", "x")), displacements[:, 0], atol=0.05)
