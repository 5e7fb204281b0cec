import numpy as np
import pytest
from PIL import Image

from uraft_jax.data.directory import DirectorySource
from uraft_jax.data.tfrecords import TFRecords


def test_the_tfrecord_file_contains_the_pairs_of_the_directory(import_script, tmp_path):
    pytest.importorskip("tensorflow_datasets")
    frame_a = np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8)
    Image.fromarray(frame_a).save(tmp_path / "a_img1.png")
    Image.fromarray(np.roll(frame_a, 2, axis=1)).save(tmp_path / "a_img2.png")
    np.save(tmp_path / "a_flow.npy", np.full((32, 32, 2), (2, 0), np.float32))
    (expected,) = DirectorySource(str(tmp_path)).pairs()

    import_script("sources").write_records(tmp_path, tmp_path / "pairs.tfrecord")

    (actual,) = TFRecords(str(tmp_path / "pairs.tfrecord")).pairs()
    for name in ("frame_a", "frame_b", "flow"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
