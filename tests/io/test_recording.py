from pathlib import Path

import numpy as np
import pytest
import tifffile

from uraft_jax import UraftError
from uraft_jax.io.frame_index import read_frame_by_name
from uraft_jax.io.recording import open_recording

FRAMES = np.random.default_rng(0).integers(0, 4096, (7, 10, 12), np.uint16)


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def find_pairs(files, *arguments, **options):
    """Create `files`, empty since nothing is decoded, and return the paired stems as "a+b c+d" and the notes."""
    for name in files.split():
        Path(name if "." in name else f"{name}.tif").touch()
    recording = open_recording(".", *arguments, **options)
    return " ".join(f"{a.path.stem}+{b.path.stem}" for a, b in recording.pairs), "\n".join(recording.notes)


def test_natural_order_with_the_gap_reported():
    assert find_pairs("img_1 img_10 img_2", "time-resolved") == (
        "img_1+img_2 img_2+img_10",
        "gap in the numbering: between img_2.tif and img_10.tif",
    )


def test_list_from_a_shell_pattern_is_put_in_natural_order():
    pairs = open_recording(["f10.tif", "f8.tif", "f9.tif", "mask.tif"], "time-resolved").pairs
    assert [(a.name, b.name) for a, b in pairs] == [("f8.tif", "f9.tif"), ("f9.tif", "f10.tif")]


def test_four_frames_need_a_pairing():
    assert find_pairs("f1 f2 f3 f4", "time-resolved") == ("f1+f2 f2+f3 f3+f4", "")
    assert find_pairs("", "double-frame") == ("f1+f2 f3+f4", "")
    with pytest.raises(UraftError, match="pass --pairing"):
        find_pairs("")


@pytest.mark.parametrize(
    "pairs",
    [
        "001a+001b 002a+002b",
        "Jet_9A+Jet_9B Jet_10A+Jet_10B",
        "A001_1+A001_2 A002_1+A002_2",
        "p1_0+p1_1 p2_0+p2_1",
        "cylinder_7_img1+cylinder_7_img2 sqg_3_img1+sqg_3_img2",
        "A_01+B_01 A_02+B_02",
        "frameA_1+frameB_1 frameA_2+frameB_2",
    ],
)
def test_names_determine_double_frames(pairs):
    assert find_pairs(pairs.replace("+", " ")) == (pairs, "")


@pytest.mark.parametrize(
    ("files", "pairing", "pairs", "unpaired"),
    [
        ("001a 001b 002a 002b 003a", None, "001a+001b 002a+002b", "003a.tif"),
        ("001a 001b 002b 003a 003b", None, "001a+001b 003a+003b", "002b.tif"),
        ("f1 f2 f3 f4 f5", "double-frame", "f1+f2 f3+f4", "f5.tif"),
        ("f1 f2 f4 f5 f6", "double-frame", "f1+f2 f5+f6", "f4.tif"),
    ],
)
def test_unpaired_frame_is_reported_and_shifts_no_later_pair(files, pairing, pairs, unpaired):
    actual, notes = find_pairs(files, pairing)
    assert actual == pairs and f": {unpaired}" in notes


@pytest.mark.parametrize("frames", ["f1 f2 f3 f4", "f1a f1b f2a f2b"])
def test_other_files_in_the_directory_are_skipped(frames):
    other_files = "readme.txt Thumbs.db ._f1.tif Mask.tif plate.tif run.png run.nc"
    actual, notes = find_pairs(f"{frames} {other_files}", "double-frame", exclude=["plate.tif"])
    assert actual.replace("+", " ") == frames
    assert notes.endswith(": run.png")


def test_two_series_in_a_directory_require_a_pattern():
    with pytest.raises(UraftError, match="several series"):
        find_pairs("left1 left2 left3 right1 right2 right3", "time-resolved")
    assert len(open_recording("right*.tif", "time-resolved")) == 2


@pytest.mark.parametrize(
    ("pairing", "options", "pairs"),
    [
        ("time-resolved", {"stride": 2, "frames": "1:"}, "f1+f3 f3+f5 f5+f7"),
        ("double-frame", {"stride": 2}, "f0+f1 f4+f5"),
        ("double-frame", {"frames": "1:7"}, "f2+f3 f4+f5"),
    ],
)
def test_stride_and_range(pairing, options, pairs):
    assert find_pairs("f0 f1 f2 f3 f4 f5 f6 f7", pairing, **options)[0] == pairs


def test_stack_split_over_files_is_one_recording_whose_names_resolve_to_its_frames():
    tifffile.imwrite("é run[1].tif", FRAMES[:3], photometric="minisblack", compression="lzw")
    tifffile.imwrite("é run[2].tif", FRAMES[3:], photometric="minisblack")
    pairs = list(open_recording(".", "time-resolved"))
    np.testing.assert_array_equal([pair.frame_a for pair in pairs], FRAMES[:-1])
    assert pairs[2][:2] == ("é run[1].tif[2]", "é run[2].tif[0]")
    np.testing.assert_array_equal(read_frame_by_name(pairs[4].name_b), FRAMES[5])


def test_two_page_files_are_pairs_and_a_one_page_file_fails_only_its_pair():
    for name, pages in {"1.tif": FRAMES[0], "2.tif": FRAMES[2:4], "3.tif": FRAMES[4:6]}.items():
        tifffile.imwrite(name, pages)
    recording = open_recording(".")
    np.testing.assert_array_equal(recording[2][2:], FRAMES[4:6])
    with pytest.raises(UraftError, match=r"1\.tif: holds 1 frames, but the other files hold 2"):
        recording[0]


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("nowhere", {}, "no such file or directory"),
        ("*.png", {}, "no images found"),
        ("one.npy", {}, "--pairing stacked"),
        ("one.npy", {"pairing": "both"}, "must be one of"),
        ("one.npy", {"stride": 0}, "at least 1"),
        ("one.npy", {"frames": "1-5"}, "START:STOP"),
    ],
)
def test_invalid_source_is_rejected(source, options, cause):
    np.save("one.npy", FRAMES[0])
    with pytest.raises(UraftError, match=cause):
        open_recording(source, **options)


def test_unrelated_image_in_a_file_list_shifts_no_pair():
    pairs = open_recording(["calib.tif", "f1.tif", "f2.tif", "f3.tif", "f4.tif"], "double-frame").pairs
    assert [(a.name, b.name) for a, b in pairs] == [("f1.tif", "f2.tif"), ("f3.tif", "f4.tif")]


def test_dropped_files_remove_only_their_own_pairs_and_preserve_time_indices():
    assert find_pairs("f0 f1 f3 f4 f5 f6 f8 f9 f10 f11", "double-frame")[0] == "f0+f1 f4+f5 f8+f9 f10+f11"
    assert open_recording(".", "double-frame").time_indices == [0, 2, 4, 5]


def test_time_indices_count_a_dropped_marked_pair():
    find_pairs("001a 001b 002a 002b 003a 004a 004b")
    assert open_recording(".").time_indices == [0, 1, 3]
