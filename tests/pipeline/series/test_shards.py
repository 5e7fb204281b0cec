"""Sharded runs, and the merge that ends them. `echo` returns frame A as u and frame B as v."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from uraft_jax import estimate
from uraft_jax.cli.main import main
from uraft_jax.io.results import read_result
from uraft_jax.pipeline.series.output import merge_shards
from uraft_jax.pipeline.series.run import analyze

pytestmark = pytest.mark.usefixtures("echo")


@pytest.mark.parametrize("order", [(2, 0, 1), (1, 2, 3)], ids=["from 0", "from 1"])
def test_last_shard_writes_the_result(write_frames, frames, echo, order):
    write_frames(frames, double=True)
    for shard in order:
        assert not Path("run.nc").exists()
        assert main(f"analyze frames -o run.nc --shard {shard}/3".split()) == 0
    assert len(echo.calls) == 10
    np.testing.assert_array_equal(read_result("run.nc").u, frames[::2])


def test_shards_may_run_at_once(write_frames, frames):
    write_frames(frames, double=True)
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(
            pool.map(lambda index: analyze("frames", "run.nc", shard=f"{index}/4", progress=False), range(4))
        )
    assert any(outcome.complete for outcome in outcomes)
    np.testing.assert_array_equal(read_result("run.nc").u, frames[::2])


def call_before_merge(monkeypatch, event):
    """Call `event` once, just after a shard has found that every pair is stored."""

    def call_event_and_merge(*arguments):
        monkeypatch.setattr("uraft_jax.pipeline.series.run.merge_shards", merge_shards)
        event()
        merge_shards(*arguments)

    monkeypatch.setattr("uraft_jax.pipeline.series.run.merge_shards", call_event_and_merge)


def test_shard_that_loses_the_race_to_merge_reports_the_result_and_leaves_nothing(
    write_frames, frames, monkeypatch
):
    write_frames(frames, double=True)
    call_before_merge(monkeypatch, lambda: analyze("frames", "run.nc"))
    assert analyze("frames", "run.nc").complete
    assert sorted(path.name for path in Path().iterdir()) == ["frames", "run.nc"]


def test_retry_during_a_merge_loses_no_pair_and_no_old_result_passes_for_the_new(
    write_frames, frames, echo, monkeypatch
):
    write_frames([0 * frames[0], *frames[1:]], double=True)
    analyze("frames", "run.nc", grid=2)
    call_before_merge(monkeypatch, lambda: next(Path("run.nc.parts").rglob("*.failed")).unlink())
    assert not analyze("frames", "run.nc", overwrite=True).complete
    assert analyze("frames", "run.nc", overwrite=True).skipped == 9
    np.testing.assert_array_equal(read_result("run.nc").u[1:], frames[2::2])


def test_result_of_other_settings_does_not_pass_for_one_whose_parts_are_gone(write_frames, frames, monkeypatch):
    write_frames(frames[:4], double=True)
    call_before_merge(monkeypatch, lambda: analyze("frames", "run.nc", grid=2, overwrite=True))
    assert not analyze("frames", "run.nc").complete


def test_failure_whose_cause_a_power_failure_emptied_stays_a_failure(write_frames, frames):
    write_frames([0 * frames[0], *frames[1:4]], double=True)
    analyze("frames", "run.nc", shard="0/2")
    next(Path("run.nc.parts").rglob("*.failed")).write_bytes(b"")
    assert list(analyze("frames", "run.nc", shard="1/2").failures) == [0]


def test_shards_give_the_fields_of_single_pairs_under_every_setting(write_frames, frames):
    write_frames(frames[:6], double=True)
    settings = {"roi": (1, 2, 30, 23), "grid": 2, "fill": 8, "max_speed": 150, "pixel_size": "1mm", "dt": "1ms"}
    for shard in range(4):  # one has no pair
        analyze("frames", "run.nc", shard=f"{shard}/4", **settings)
    for index in range(3):
        stored = read_result("run.nc").isel(time=index).reset_coords(drop=True)
        xr.testing.assert_equal(stored, estimate(*frames[2 * index : 2 * index + 2], **settings))
