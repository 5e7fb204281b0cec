"""Whole recordings. `echo` returns frame A as u and frame B as v."""

import json
import os
import sys
import tracemalloc
from collections import deque
from pathlib import Path

import numpy as np
import pytest
import tifffile
import xarray as xr
from PIL import Image

from uraft_jax import UraftError, estimate
from uraft_jax.cli.main import main
from uraft_jax.io.readers import READERS, open_image
from uraft_jax.io.results import read_result
from uraft_jax.pipeline.series.run import analyze
from uraft_jax.schema import Flag

FRAMES = np.random.default_rng(0).integers(1, 200, (20, 24, 32), np.uint8)
pytestmark = pytest.mark.usefixtures("echo")


def run_command(command):
    return main(command.split())


def test_each_field_comes_from_and_names_its_two_files(write_frames, capsys):
    directory = write_frames(FRAMES[:3], "mesure é 1")
    (directory / "img_3.png").rename(directory / "img_10.png")
    assert main(["analyze", directory.name, "-o", "é ü.nc", "--pairing", "time-resolved"]) == 0
    result = read_result("é ü.nc")
    assert result.u.dims == ("time", "y", "x")
    np.testing.assert_array_equal([result.u, result.v], [FRAMES[:2], FRAMES[1:3]])
    assert list(result.frame_a.data) == ["mesure é 1/img_1.png", "mesure é 1/img_2.png"]
    assert result.frame_b[1] == "mesure é 1/img_10.png"
    stderr = capsys.readouterr().err
    assert "gap in the numbering: between img_2.png and img_10.png" in stderr
    assert "will take 20.0 kB" in stderr  # 2 pairs of 24 x 32 vectors of 13 bytes
    assert sorted(path.name for path in Path().iterdir()) == ["mesure é 1", "é ü.nc"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode in names")
def test_names_in_another_encoding_are_escaped(write_frames):
    directory = os.fsdecode(b"d\xe9bit")  # Latin-1
    (write_frames(FRAMES[:4], directory, double=True) / "002b.png").write_bytes(b"")
    assert list(analyze(directory, "run.nc", progress=False).failures) == [1]
    assert run_command(f"analyze {directory}/001a.png {directory}/001b.png -o field.nc") == 0
    assert read_result("run.nc").frame_a[0] == read_result("field.nc").frame_a == "d\\udce9bit/001a.png"


@pytest.mark.parametrize("layout", ["pages", "stacked"])
def test_two_pages_and_stacked_halves_give_the_field_of_two_files(layout):
    tifffile.imwrite("pair.tif", FRAMES[:2] if layout == "pages" else np.vstack(FRAMES[:2]))
    analyze("pair.tif", "run.nc", pairing="stacked" if layout == "stacked" else None)
    xr.testing.assert_equal(read_result("run.nc").isel(time=0).reset_coords(drop=True), estimate(*FRAMES[:2]))


def test_bad_pairs_are_named_the_rest_go_on_and_a_rerun_retries_only_them(write_frames, echo, capsys):
    directory = write_frames(FRAMES, double=True)
    Image.fromarray(0 * FRAMES[0]).save(directory / "004b.png")
    (directory / "001a.png").write_bytes((directory / "001a.png").read_bytes()[:200])
    assert run_command("analyze frames -o run.nc --rate 10Hz") == 1
    stderr, result = capsys.readouterr().err, read_result("run.nc")
    assert "001a.png: truncated" in stderr and "004b.png: is blank" in stderr
    np.testing.assert_allclose(result.time, np.arange(10) / 10)
    assert np.flatnonzero(result.failure != "").tolist() == [0, 3]
    assert result.u[[0, 3]].isnull().all() and (result.flags[[0, 3]] == Flag.FAILED).all()
    np.testing.assert_array_equal(result.u.dropna("time"), np.delete(FRAMES[::2], [0, 3], 0))

    modification_time = Path("run.nc").stat().st_mtime_ns
    assert run_command("analyze frames -o run.nc --rate 10Hz") == 1
    assert (len(echo.calls), Path("run.nc").stat().st_mtime_ns) == (8, modification_time)

    Image.fromarray(FRAMES[0]).save(directory / "001a.png")
    Image.fromarray(FRAMES[7]).save(directory / "004b.png")
    assert run_command("analyze frames -o run.nc --rate 10Hz") == 0
    assert len(echo.calls) == 10
    np.testing.assert_array_equal(read_result("run.nc").v, FRAMES[1::2])


def test_odd_size_and_nan_pixels_fail_their_own_pairs():
    for index, frame in enumerate([FRAMES[0, 1:], *FRAMES[1:5], FRAMES[5] * np.nan]):
        np.save(f"f{index}.npy", frame)
    failures = analyze("f*.npy", "run.nc", pairing="double-frame").failures
    assert list(failures) == [0, 2]
    assert "f0.npy is 32 x 23 px" in failures[0] and "f5.npy: has NaN" in failures[2]


@pytest.mark.parametrize(("settings", "cause"), [({}, "this whole analysis"), ({"grid": 2}, "other settings")])
def test_result_is_replaced_only_when_asked(write_frames, settings, cause):
    write_frames(FRAMES[:4], double=True)
    analyze("frames", "run.nc")
    before = Path("run.nc").read_bytes()
    with pytest.raises(UraftError, match=cause):
        analyze("frames", "run.nc", **settings)
    assert Path("run.nc").read_bytes() == before
    assert analyze("frames", "run.nc", overwrite=True, **settings).measured == 2


def test_unreadable_first_frame_fails_only_its_pair(write_frames, monkeypatch):
    def open_unless_first(path):
        if path.name == "001a.png":
            raise PermissionError(13, "Permission denied")
        return open_image(path)

    write_frames(FRAMES[:6], double=True)
    monkeypatch.setitem(READERS, ".png", open_unless_first)
    assert analyze("frames", "run.nc").failures == {0: "frames/001a.png: no permission to read it"}


@pytest.mark.parametrize(
    ("options", "times", "units"),
    [
        ("--pairing time-resolved --stride 2 --frames 1:6", [1, 3], "1"),
        ("--pairing time-resolved --frames 2:5 --pixel-size 1mm --dt 2ms", [0.004, 0.006], "s"),
        ("--pairing double-frame --stride 2 --pixel-size 1mm --dt 2ms --rate 5Hz", [0, 0.4], "s"),
        ("--pairing double-frame --stride 2 --pixel-size 1mm --dt 2ms", [0, 2], "1"),
    ],
)
def test_time_axis_follows_the_rate_and_not_a_double_frames_dt(write_frames, options, times, units):
    write_frames(FRAMES[:8])
    assert run_command(f"analyze frames -o run.nc {options}") == 0
    result = read_result("run.nc")
    assert (list(result.time.data), result.time.units) == (pytest.approx(times), units)


@pytest.mark.parametrize("statistic", ["min", "mean"])
def test_background_is_of_a_and_b_separately_and_ignores_a_black_frame(write_frames, statistic):
    write_frames([*FRAMES[:8], 0 * FRAMES[8], FRAMES[9]], double=True)
    analyze("frames", "run.nc", background=statistic)
    for name, frames in (("u", FRAMES[0:8:2]), ("v", FRAMES[1:8:2])):
        expected = np.maximum(frames - getattr(frames.astype(float), statistic)(axis=0), 0)
        np.testing.assert_allclose(read_result("run.nc")[name][:4], expected, atol=1e-4)


@pytest.mark.parametrize("count", [6, 3], ids=["a frame", "a pair"])
def test_masks_move_with_the_frames(write_frames, count):
    write_frames(FRAMES[:6], double=True)
    masks = FRAMES[10 : 10 + count] > 150
    write_frames(masks, "masks")
    analyze("frames", "run.nc", mask="masks", frames="2:")
    np.testing.assert_array_equal(read_result("run.nc").flags, masks.reshape(3, -1, 24, 32).any(axis=1)[1:])


def test_stored_settings_give_the_same_series_from_python_and_the_command_line(write_frames):
    write_frames(FRAMES[:6])
    options = "--pairing time-resolved --stride 2 --roi 2 2 30 22 --grid 2 --max-speed 150 --fill --rate 1kHz"
    assert run_command(f"analyze frames -o run.nc {options} --set window=16") == 0
    stored = read_result("run.nc")
    analyze(json.loads(stored.source), "python.nc", **json.loads(stored.settings))
    assert run_command("analyze frames -o like.nc --like run.nc") == 0
    xr.testing.assert_identical(read_result("python.nc"), stored)
    xr.testing.assert_identical(read_result("like.nc"), stored)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "pass --pairing"),
        ("--pairing stacked", "below the minimum"),
        ("--pairing double-frame --shard 5/4", "I/N"),
        ("--pairing double-frame --rate 15", "with a unit"),
        ("--pairing double-frame --background min", "at least 3 readable pairs"),
        ("--pairing double-frame --mask masks", "3 masks, but the recording has 4 frames in 2 pairs"),
    ],
)
def test_user_error_gets_one_line_and_leaves_no_file(write_frames, capsys, options, cause):
    write_frames(FRAMES[:4])
    write_frames(FRAMES[:3] > 150, "masks")
    assert run_command(f"analyze frames -o run.nc {options}") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(Path().glob("run*"))


def test_memory_does_not_grow_with_the_recording(echo):
    echo.calls = deque(maxlen=0)
    np.save("long.npy", np.random.default_rng(0).integers(0, 255, (61, 256, 256), np.uint8))
    tracemalloc.start()
    analyze("long.npy", "run.nc", pairing="time-resolved")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("run.nc").stat().st_size / 3
