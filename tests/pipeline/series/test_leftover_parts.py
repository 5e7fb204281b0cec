"""Runs that stop after the result appears but before its parts are gone. `echo` returns the frames as u and v."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from uraft_jax import UraftError
from uraft_jax.cli.main import main
from uraft_jax.io.results import read_result
from uraft_jax.pipeline.series.run import analyze
from uraft_jax.pipeline.series.shard_store import ShardStore

pytestmark = pytest.mark.usefixtures("echo")


def test_ctrl_c_just_after_the_result_appears_leaves_no_parts(
    write_frames, frames, assert_complete_result, monkeypatch
):
    write_frames(frames, double=True)
    replace = Path.replace

    def replace_and_interrupt(path, target):
        replace(path, target)
        if target.name == "run.nc":
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", replace_and_interrupt)
    assert main(["analyze", "frames", "-o", "run.nc"]) == 130
    assert_complete_result()


@pytest.fixture
def kill_at(monkeypatch, patch_to_raise):
    def analyze_until_killed(owner, name, **settings):
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch_to_raise(patch, owner, name, SystemExit)
            analyze("frames", "run.nc", **settings)
        assert Path("run.nc").exists() and Path("run.nc.parts").exists()

    return analyze_until_killed


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize(
    "target", [(ShardStore, "remove"), (shutil, "rmtree"), (Path, "rmdir")], ids=lambda target: target[1]
)
def test_parts_that_a_kill_left_beside_the_result_go_with_the_next_run(
    write_frames, frames, kill_at, assert_complete_result, target, shards
):
    write_frames(frames, double=True)
    for shard in range(1, shards):
        analyze("frames", "run.nc", shard=f"{shard}/{shards}")
    kill_at(*target, shard=f"0/{shards}")
    with pytest.raises(UraftError, match="this whole analysis"):
        analyze("frames", "run.nc", shard=f"0/{shards}")
    assert_complete_result()


def test_killed_run_with_a_failed_pair_ends_without_parts_when_repeated(write_frames, frames, kill_at):
    write_frames([0 * frames[0], *frames[1:4]], double=True)
    kill_at(ShardStore, "remove")
    assert list(analyze("frames", "run.nc").failures) == [0]
    assert not Path("run.nc.parts").exists()
    np.testing.assert_array_equal(read_result("run.nc").u[1], frames[2])


@pytest.mark.parametrize("target", [(ShardStore, "publish"), (Path, "replace")], ids=lambda target: target[1])
def test_refused_run_keeps_the_parts_that_are_to_replace_the_result(
    write_frames, frames, kill_at, assert_complete_result, target
):
    write_frames(frames, double=True)
    kill_at(ShardStore, "remove")
    kill_at(ShardStore, "fetch", overwrite=True)
    kill_at(*target, overwrite=True)
    with pytest.raises(UraftError, match="this whole analysis"):
        analyze("frames", "run.nc")
    assert analyze("frames", "run.nc", overwrite=True).skipped == 10
    assert_complete_result()
