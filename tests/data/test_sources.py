"""Each file-based source returns the stored data, and names the file in its errors."""

import struct
from contextlib import closing

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from tensorboardX.record_writer import RecordWriter

from uraft_jax.analysis.evaluation.cases import cases
from uraft_jax.cli.main import main
from uraft_jax.data.augment import OrientationAugment
from uraft_jax.data.camera import Camera
from uraft_jax.data.directory import DirectorySource
from uraft_jax.data.fields import Fields
from uraft_jax.data.pairs import get_pair_name
from uraft_jax.data.particles import Particles
from uraft_jax.data.tfds import Tfds
from uraft_jax.data.tfrecords import TFRecords
from uraft_jax.errors import UraftError
from uraft_jax.runtime.random_keys import SampleIndex


def make_scene(seed, shape=(32, 32), displacement=(2, -4)):
    """Make two 8-bit frames of blurred noise, the second translated by `displacement` (u, v), and that field."""
    intensity = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), 0.8, mode="wrap")
    a = (255 * (intensity - intensity.min()) / np.ptp(intensity)).astype(np.uint8)
    return a, np.roll(a, displacement[::-1], (0, 1)), np.full((*shape, 2), displacement, np.float32)


def write_cai_pair(directory, name, seed):
    a, b, flow = make_scene(seed, (24, 32), (seed, -1))
    directory.mkdir(parents=True, exist_ok=True)
    Image.fromarray(a).save(directory / f"{name}_img1.tif")
    Image.fromarray(b).save(directory / f"{name}_img2.tif")
    (directory / f"{name}_flow.flo").write_bytes(struct.pack("<fii", 202021.25, 32, 24) + flow.tobytes())


@pytest.fixture
def cai_directory(tmp_path):
    for seed, name in enumerate(["SQG/SQG_00001", "SQG/SQG_00002", "backstep/backstep_Re800_00361"]):
        write_cai_pair((tmp_path / "cai" / name).parent, name.partition("/")[2], seed)
    return tmp_path / "cai"


def assert_pairs_match_scenes(pairs):
    assert sorted(pair.flow[0, 0, 0] for pair in pairs) == [0, 1, 2]
    for index, pair in enumerate(pairs):
        assert get_pair_name(pairs, index) == pair.name
        seed = int(pair.flow[0, 0, 0])
        assert ["SQG_00001", "SQG_00002", "Re800_00361"][seed] in pair.name
        for actual, stored in zip(pair[1:4], make_scene(seed, (24, 32), (seed, -1)), strict=True):
            np.testing.assert_array_equal(actual, stored, strict=True)


def test_cai_data_set_is_read_with_its_subdirectories(cai_directory):
    assert_pairs_match_scenes(DirectorySource(str(cai_directory)).pairs())


def test_recording_without_truth_gives_masked_crops(tmp_path):
    for index in range(4):
        Image.fromarray(make_scene(index)[0]).save(tmp_path / f"frame_{index}.png")
    Image.fromarray(255 * np.tri(32, dtype=np.uint8)).save(tmp_path / "wall.png")
    loader = DirectorySource(str(tmp_path), "time-resolved", mask=str(tmp_path / "wall.png"), size=32).open()
    sample = loader.load(SampleIndex(0, 0))
    assert (loader.contents, set(sample)) == ("3 records", {"frame_a", "frame_b", "mask"})
    assert sample["mask"].sum() == 32 * 31 / 2


def test_jpeg_mask_in_the_home_directory_excludes_only_white_pixels(cai_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    wall = np.tri(24, 32, dtype=np.uint8)
    Image.fromarray(255 * wall).save(tmp_path / "wall.jpg")
    np.testing.assert_array_equal(DirectorySource("~/cai", mask="~/wall.jpg").pairs()[0].mask, wall)


def test_evaluating_the_first_pairs_of_each_class_reads_no_others(cai_directory):
    (cai_directory / "SQG" / "SQG_00002_flow.flo").write_bytes(b"unreadable")
    assert sorted(case.group for case in cases(DirectorySource(str(cai_directory)), pairs=1)) == [
        "SQG",
        "backstep",
    ]


@pytest.mark.parametrize(("frames", "first_indices"), [("1:4", [1, 2]), ("3:", [3, 4]), (":2", [0])])
def test_frame_range_applies_to_each_recording(tmp_path, frames, first_indices):
    for recording, start in (("one", 0), ("two", 10)):
        (tmp_path / recording).mkdir()
        for index in range(6):
            Image.new("L", (8, 8), start + index).save(tmp_path / recording / f"frame_{index}.png")
    pairs = DirectorySource(str(tmp_path), "time-resolved", frames=frames).pairs()
    expected = [(start + first, start + first + 1) for start in (0, 10) for first in first_indices]
    assert [(pair.frame_a[0, 0], pair.frame_b[0, 0]) for pair in pairs] == expected


def test_symlinked_directory_is_read_once(cai_directory):
    (cai_directory / "latest").symlink_to("SQG")
    (cai_directory / "all").symlink_to(".")
    assert_pairs_match_scenes(DirectorySource(str(cai_directory)).pairs())


def test_npy_field_is_not_read_as_a_frame(tmp_path):
    for name, array in zip(("001a", "001b", "001_flow"), make_scene(0), strict=True):
        np.save(tmp_path / name, array)
    (pair,) = DirectorySource(str(tmp_path)).pairs()
    assert tuple(pair.flow[0, 0]) == (2, -4)


def test_empty_incomplete_or_corrupt_directory_is_named_in_the_error(cai_directory, tmp_path):
    (tmp_path / "empty").mkdir()
    for source in (DirectorySource, Fields, TFRecords):
        with pytest.raises(UraftError, match=r"empty: (no images|holds no flow fields|no TFRecord)"):
            source(str(tmp_path / "empty")).open()
    flo = cai_directory / "SQG" / "SQG_00002_flow.flo"
    flo.write_bytes(flo.read_bytes()[:-4])
    with pytest.raises(UraftError, match=r"SQG_00002_flow\.flo: truncated.* take 6,156 bytes, and it has 6,152"):
        list(DirectorySource(str(cai_directory)).pairs())
    flo.write_bytes(struct.pack("<fii", 202021.25, 4, 3) + bytes(96))
    with pytest.raises(UraftError, match=r"SQG_00002_img1\.tif: .* its ground-truth field has 4 x 3"):
        list(DirectorySource(str(cai_directory)).pairs())
    flo.unlink()
    with pytest.raises(UraftError, match=r"SQG_00002_img1\.tif: has no ground-truth field"):
        DirectorySource(str(cai_directory)).pairs()
    assert [pair.flow for pair in DirectorySource(str(cai_directory), truth=False).pairs()] == [None] * 3


def write_tfrecord(path, scenes, channel_axis=0):
    """Write `scenes` with TensorFlow's message classes, which TFDS includes, and tensorboardX's record framing."""
    protos = pytest.importorskip("tensorflow_datasets.proto.tf_example_generated_pb2")
    with closing(RecordWriter(str(path))) as writer:
        for a, b, flow in scenes:
            example = protos.Example()
            planes = {"target": np.stack([a, b], channel_axis), "flow": np.moveaxis(flow, -1, channel_axis)}
            for key, array in planes.items():
                example.features.feature[key].bytes_list.value.append(array.astype("<f4").tobytes())
            example.features.feature["label"].int64_list.value.append(300)
            writer.write(example.SerializeToString())


@pytest.mark.parametrize(("axis", "correct", "wrong"), [(0, "first", "last"), (-1, "last", "first")])
@pytest.mark.parametrize("displacement", [(2, -4), (0, 0)])
def test_tfrecords_are_read_in_their_layout_and_rejected_in_the_other(
    tmp_path, axis, correct, wrong, displacement
):
    scenes = [make_scene(seed, displacement=displacement) for seed in range(3)]
    write_tfrecord(tmp_path / "set.tfrecord-00000-of-00002", scenes[:2], axis)
    write_tfrecord(tmp_path / "set.tfrecord-00001-of-00002", scenes[2:], axis)
    (tmp_path / "set.tfrecord-00000-of-00002.idx").write_text("0 100\n")
    for pair, stored in zip(TFRecords(str(tmp_path), f"channels-{correct}").pairs(), scenes, strict=True):
        jax.tree.map(np.testing.assert_array_equal, pair[1:4], stored)
    with pytest.raises(UraftError, match=rf"00000-of-00002: read as channels-{wrong}.*layout=channels-{correct}"):
        TFRecords(str(tmp_path), f"channels-{wrong}").pairs()


def test_non_square_tfrecords_require_their_shape(tmp_path):
    write_tfrecord(path := tmp_path / "set", [make_scene(0, (24, 40))])
    pairs = TFRecords(str(path), shape=(24, 40)).pairs()
    assert (pairs[0].frame_a.shape, get_pair_name(pairs, 0)) == ((24, 40), f"{path}, record 0")
    with pytest.raises(UraftError, match=r"set, record 0: target is not two square planes.*data\.shape"):
        TFRecords(str(path)).pairs()
    with pytest.raises(UraftError, match=r"check data\.shape"):
        TFRecords(str(path), shape=(40, 24)).pairs()


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: content[:-1], "record 1: is truncated"),
        (lambda content: content + b"\x01\x02", "record 2: is truncated"),
        (lambda content: content[:-99] + bytes([content[-99] ^ 1]) + content[-98:], "record 1: .* checksum"),
        (lambda content: b"x" + content, "record 0: is corrupt, or the file is not a TFRecord file"),
        (lambda content: b"\x1f\x8b" + content, "record 0: is compressed"),
    ],
)
def test_corrupted_tfrecord_is_named_with_the_cause(tmp_path, corrupt, message):
    write_tfrecord(path := tmp_path / "set.tfrecord", [make_scene(0), make_scene(1)])
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(UraftError, match=rf"set\.tfrecord, {message}"):
        TFRecords(str(path)).pairs()


def test_cai_data_set_round_trips_through_tfds_and_a_truncated_shard_is_named(cai_directory, tmp_path, capsys):
    pytest.importorskip("tensorflow_datasets")
    command = ["prepare", "cai", str(cai_directory), "--data-dir", str(tmp_path / "tfds")]
    with pytest.raises(UraftError, match="tfds/cai: no prepared data set"):
        Tfds("cai", str(tmp_path / "tfds")).open()
    assert main(command) == 0
    assert_pairs_match_scenes(Tfds("cai", str(tmp_path / "tfds")).pairs())
    assert main(command) == main(["prepare", "generated", *command[2:]]) == 1
    assert "already holds a prepared set" in capsys.readouterr().err
    (shard,) = (tmp_path / "tfds").rglob("*.array_record*")
    shard.write_bytes(shard.read_bytes()[:1000])
    with pytest.raises(UraftError, match=r"cai/1\.0\.0: .* truncated or corrupt"):
        Tfds("cai", str(tmp_path / "tfds"), size=16).open()


def test_stored_field_displaces_the_rendered_particles(tmp_path):
    field = np.ones((20, 20, 2)) * (1.0, 0.5)
    field[:5] = np.nan
    np.save(tmp_path / "wall.npy", field)
    ideal = Particles((0.1, 0.1), (3, 3), (0, 0), (0.5, 0.5), (0, 0), (0, 0), (0, 0))
    settings = {"particles": ideal, "camera": Camera((0, 0), 0, 0), "augment": OrientationAugment(False, False)}
    source = Fields(str(tmp_path), v_up=True, zoom=2, scale=2, max_displacement=3, size=40, **settings)
    pair = jax.jit(source.sample)(jax.random.key(0), 0, source.open().load(SampleIndex(0, 0)))
    assert not pair.mask[:10].any()
    assert pair.mask[10:].all()
    np.testing.assert_allclose(pair.flow[24:], np.ones((16, 40, 2)) * (2, -1), atol=1e-3)
    np.testing.assert_allclose(pair.frame_b[23:-1, 2:], pair.frame_a[24:, :-2], atol=1.1 / 255)
    assert pair.frame_a[24:].std() > 0.05


def test_fields_are_scaled_to_max_displacement_or_rejected_above_it(tmp_path):
    np.save(path := tmp_path / "fast.npy", np.ones((3, 8, 8, 2)) * (30, 40))
    loader = Fields(str(path), max_displacement=8, size=8).open()
    magnitudes = [np.hypot(*loader.load(SampleIndex(0, position))[0, 0]) for position in range(50)]
    assert 2 <= min(magnitudes) < 3 < 7 < max(magnitudes) <= 8
    with pytest.raises(UraftError, match=r"fast\.npy, field \d: its maximum displacement is 50 px"):
        Fields(str(path), scale=1, size=8).open()
