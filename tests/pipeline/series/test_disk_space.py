"""Runs on a disk that is too small, or whose writes fail. `echo` returns frame A as u and frame B as v."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from uraft_jax import UraftError
from uraft_jax.pipeline.series import shard_file
from uraft_jax.pipeline.series.run import analyze
from uraft_jax.pipeline.series.shard_store import ShardStore

pytestmark = pytest.mark.usefixtures("echo")


def test_output_too_large_for_the_disk_is_refused_before_any_pair(write_frames, frames, echo, monkeypatch):
    write_frames(frames, double=True)
    set_free_bytes(monkeypatch, 90_000)
    with pytest.raises(UraftError, match=r"90\.0 kB is free"):
        analyze("frames", "run.nc")
    assert not echo.calls and not list(Path().glob("run*"))


def set_free_bytes(monkeypatch, free):
    usage = shutil.disk_usage(".")._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


@pytest.mark.parametrize("settings", [{}, {"y_axis": "up", "overwrite": True}], ids=["resumed", "discarded"])
def test_disk_space_of_an_earlier_shard_file_counts_as_free(
    write_frames, frames, interrupt_analysis, monkeypatch, settings
):
    write_frames(frames, double=True)
    interrupt_analysis()
    set_free_bytes(monkeypatch, 90_000)  # of the result's 99,840
    assert analyze("frames", "run.nc", **settings).complete


def test_first_shard_is_refused_if_the_last_could_not_merge(write_frames, frames, monkeypatch):
    write_frames(frames, double=True)
    set_free_bytes(monkeypatch, 140_000)
    with pytest.raises(UraftError, match=r"needs 149\.8 kB"):  # the result, and the other shard's half
        analyze("frames", "run.nc", shard="1/2")


@pytest.mark.parametrize(
    ("owner", "name", "after", "code"),
    [
        (shard_file, "allocate_series", 0, errno.EFBIG),
        (shard_file, "write_field", 4, errno.ENOSPC),
        (shard_file, "write_labels", 0, errno.ENOSPC),
        (ShardStore, "publish", 0, errno.EACCES),
    ],
)
def test_failed_write_names_the_output_and_loses_nothing(
    write_frames,
    frames,
    patch_to_raise,
    assert_complete_result,
    monkeypatch,
    written_indices,
    owner,
    name,
    after,
    code,
):
    write_frames(frames, double=True)
    with monkeypatch.context() as patch, pytest.raises(UraftError, match=f"^run.nc: {os.strerror(code)};"):
        patch_to_raise(patch, owner, name, OSError(code, "a library's own text"), after)
        analyze("frames", "run.nc")
    finished = len(written_indices)
    assert analyze("frames", "run.nc").skipped == finished
    assert_complete_result()


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_result_larger_than_a_file_may_be_gets_a_message_and_no_crash(frames):
    import resource

    np.save("large.npy", np.tile(frames, (1, 8, 8)))  # for a result of 12 MB
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000_000, limits[1]))
    try:
        with pytest.raises(UraftError, match=r"^run\.nc: File too large"):
            analyze("large.npy", "run.nc", pairing="time-resolved")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(Path("run.nc.parts").rglob("*.shard"))
