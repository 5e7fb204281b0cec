"""Runs that are stopped and then repeated. `echo` returns frame A as u and frame B as v."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from PIL import Image

from uraft_jax import UraftError
from uraft_jax.io.results import read_result
from uraft_jax.pipeline.series import shard_file
from uraft_jax.pipeline.series.run import analyze
from uraft_jax.pipeline.series.shard_store import ShardStore

pytestmark = pytest.mark.usefixtures("echo")


def test_interrupted_run_resumes_and_measures_a_replaced_frame_again(write_frames, frames, interrupt_analysis):
    directory = write_frames(frames, double=True)
    interrupt_analysis()
    Image.fromarray(frames[19]).save(directory / "001a.png")
    outcome = analyze("frames", "run.nc")
    assert (outcome.skipped, outcome.measured) == (3, 7)
    np.testing.assert_array_equal(read_result("run.nc").u, [frames[19], *frames[2::2]])


@pytest.mark.parametrize("damage", ["truncated shard file", "unwritten field", "empty record"])
def test_pairs_that_a_power_failure_corrupts_are_measured_again(write_frames, frames, interrupt_analysis, damage):
    write_frames(frames, double=True)
    interrupt_analysis()
    (path,), records = (sorted(Path("run.nc.parts").rglob(f"*.{kind}")) for kind in ("shard", "record"))
    if damage == "empty record":
        records[1].write_bytes(b"")
    elif damage == "truncated shard file":
        os.truncate(path, path.stat().st_size // 2)
    else:
        field = frames[2].astype(np.float32).tobytes()
        path.write_bytes(path.read_bytes().replace(field, bytes(len(field))))
    corrupt_count = 4 if damage == "truncated shard file" else 1
    with pytest.raises(UraftError, match=f"{corrupt_count} pairs? corrupt"):
        analyze("frames", "run.nc")
    assert analyze("frames", "run.nc").measured == corrupt_count
    result = read_result("run.nc")
    np.testing.assert_array_equal([result.u, result.v], [frames[::2], frames[1::2]])


def test_pairs_whose_shard_file_is_gone_are_measured_again(write_frames, frames, interrupt_analysis):
    write_frames(frames, double=True)
    interrupt_analysis()
    next(Path("run.nc.parts").rglob("*.shard")).unlink()
    assert analyze("frames", "run.nc").measured == 10


@pytest.mark.parametrize("change", ["setting", "mask's pixels"])
def test_parts_of_other_settings_are_never_mixed_in(write_frames, frames, interrupt_analysis, change):
    write_frames(frames, double=True)
    np.save("mask.npy", frames[0] > 190)
    interrupt_analysis(mask="mask.npy")
    other = {"mask": "mask.npy"} | ({"y_axis": "up"} if change == "setting" else {})
    if change != "setting":
        np.save("mask.npy", frames[1] > 190)
    with pytest.raises(UraftError, match="unfinished run with other settings"):
        analyze("frames", "run.nc", **other)
    assert analyze("frames", "run.nc", overwrite=True, **other).measured == 10
    assert not Path("run.nc.parts").exists()


@pytest.mark.parametrize("interrupted", [False, True])
def test_each_field_is_written_once(
    write_frames, frames, interrupt_analysis, assert_complete_result, written_indices, interrupted
):
    write_frames(frames, double=True)
    if interrupted:
        interrupt_analysis()
    analyze("frames", "run.nc")
    assert sorted(written_indices) == list(range(10))
    assert_complete_result()


def test_resumed_result_has_the_rate_and_stamps_of_the_last_run(write_frames, frames, interrupt_analysis):
    directory = write_frames(frames, double=True)
    for rate in ("5Hz", "10Hz"):
        interrupt_analysis(rate=rate)
        os.utime(directory / "001a.png", (len(rate), len(rate)))
    analyze("frames", "run.nc", rate="10Hz")
    analyze("frames", "fresh.nc", rate="10Hz")
    xr.testing.assert_identical(read_result("run.nc"), read_result("fresh.nc"))


def test_shard_file_with_incomplete_labels_is_only_copied_from(
    write_frames, frames, assert_complete_result, monkeypatch
):
    def corrupt_labels(path, labels):
        with h5py.File(path, "r+") as file:
            del file["failure"]
        raise KeyboardInterrupt

    write_frames(frames, double=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shard_file, "write_labels", corrupt_labels)
        analyze("frames", "run.nc")
    assert analyze("frames", "run.nc").skipped == 10
    assert_complete_result()


def test_run_that_another_takes_over_stops_and_says_so(write_frames, frames, assert_complete_result, monkeypatch):
    write_frames(frames, double=True)
    write = ShardStore.write

    def write_then_take_over(store, index, field):
        write(store, index, field)
        monkeypatch.setattr(ShardStore, "write", write)
        assert analyze("frames", "run.nc").skipped == 1

    monkeypatch.setattr(
        "uraft_jax.pipeline.executor.prefetch_map", lambda call, items, *_: (call(each) for each in items)
    )
    monkeypatch.setattr(ShardStore, "write", write_then_take_over)
    with pytest.raises(UraftError, match="another run has taken over"):
        analyze("frames", "run.nc")
    assert_complete_result()


@pytest.mark.parametrize("edit", [lambda run: run.isel(x=slice(9)), lambda run: run.transpose("time", "x", "y")])
def test_pairs_are_not_kept_from_a_result_that_was_cropped_or_transposed(write_frames, frames, edit):
    write_frames([0 * frames[0], *frames[1:4]], double=True)
    analyze("frames", "run.nc")
    edit(read_result("run.nc")).drop_encoding().to_netcdf("run.nc", engine="h5netcdf")
    write_frames(frames[:1], double=True)
    with pytest.raises(UraftError, match="cropped or transposed"):
        analyze("frames", "run.nc")


KILLED_ON_TWO_DEVICES = """
import os, signal, sys
import jax
from uraft_jax.inference.estimator import Estimator
from uraft_jax.inference.validation import Fields
from uraft_jax.pipeline import plan, schedule
from uraft_jax.pipeline.series.run import analyze
from uraft_jax.pipeline.series.shard_store import ShardStore

def apply(params, a, b, mask):
    return Fields(a, 0 * a + jax.lax.axis_index("pair"), a, (0 * a).astype("uint8"))

def write_or_kill(store, index, field, write=ShardStore.write):
    if sys.argv[1] == "kill" and index == 9:
        os.kill(os.getpid(), signal.SIGKILL)
    write(store, index, field)

plan.get_cached_estimator = lambda *_: Estimator("device index", "0", {}, apply)
ShardStore.write = write_or_kill
schedule._MAX_PAIRS_PER_DEVICE = 1
print(analyze("frames", "run.nc").skipped)
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_killed_run_resumes_and_uses_every_device(write_frames, frames):
    write_frames(frames, double=True)
    command, environment = [sys.executable, "-c", KILLED_ON_TWO_DEVICES], os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    assert subprocess.run([*command, "kill"], env=environment, capture_output=True).returncode == -9
    assert not Path("run.nc").exists()
    assert int(subprocess.check_output([*command, "finish"], env=environment)) >= 1
    result = read_result("run.nc")
    np.testing.assert_array_equal(result.u, frames[::2])
    assert np.unique(result.v).tolist() == [0, 1]
