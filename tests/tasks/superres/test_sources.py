"""UC Merced and Alsat-2B are tested with synthetic images in the layouts of the real data sets."""

import io

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from imagecodecs import png_encode
from PIL import Image

from uraft_jax.data.tfds import import_tfds
from uraft_jax.errors import UraftError
from uraft_jax.runtime.random_keys import SampleIndex
from uraft_jax.tasks.superres.crops import CropLoader
from uraft_jax.tasks.superres.images import read_image
from uraft_jax.tasks.superres.sources import (
    ImageDirectorySource,
    PairedImageSource,
    PhotographSource,
    RectangleSource,
    TfdsSource,
    select_split,
)

SPLITS = ("training", "validation", "test")


def generate_image(seed, height=32, width=40):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def test_tilde_expands_to_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save_image(tmp_path / "high" / "a.png", generate_image(0))
    save_image(tmp_path / "low" / "a.png", generate_image(1, 8, 10))
    for source in (ImageDirectorySource("~/high"), PairedImageSource("~/low", "~/high")):
        np.testing.assert_array_equal(source.list_examples("all")[0]().high, generate_image(0))


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(3, 300))
def test_splits_are_a_partition_without_empty_parts(image_count):
    splits = [select_split(range(image_count), split) for split in SPLITS]
    assert all(splits)
    assert sorted(item for items in splits for item in items) == list(range(image_count))


def test_uc_merced_split_sizes_match_the_paper():
    assert [len(select_split(range(2100), split)) for split in SPLITS] == [1470, 420, 210]


def test_photograph_splits_are_disjoint():
    names = [read().name for split in SPLITS for read in PhotographSource().list_examples(split)]
    assert len(names) == len(set(names)) == 13


def test_directory_source_reads_all_images_in_the_uc_merced_layout(tmp_path):
    for index, label in enumerate(("beach", "harbor", "river")):
        save_image(tmp_path / "Images" / label / f"{label}00.TIF", generate_image(index))
    (tmp_path / "readme.txt").write_text("not an image")
    (tmp_path / "Images" / "._beach00.tif").write_text("AppleDouble metadata")
    images = [read().high for read in ImageDirectorySource(str(tmp_path)).list_examples("all")]
    np.testing.assert_array_equal(images, [generate_image(index) for index in range(3)])


@pytest.mark.slow
def test_tfds_source_reads_all_records_with_the_uc_merced_features(tmp_path):
    tfds = import_tfds()

    def encode_png(pixels):  # TFDS encodes arrays only with TensorFlow
        return io.BytesIO(png_encode(pixels))

    class SyntheticMerced(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("2.0.0")

        def _info(self):
            features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(num_classes=21)}
            features["filename"] = tfds.features.Text()
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for index in range(10):
                image = encode_png(generate_image(index, 32 + index))
                yield index, {"image": image, "label": index, "filename": f"{index}.tif"}

    builder = SyntheticMerced(data_dir=tmp_path, file_format="array_record")
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    source = TfdsSource(builder.name, str(tmp_path))
    images = sorted((read().high for split in SPLITS for read in source.list_examples(split)), key=len)
    expected = [generate_image(index, 32 + index).tobytes() for index in range(10)]
    assert [image.tobytes() for image in images] == expected
    assert CropLoader(source, 16).contents == "7 training and 2 validation pictures"


def test_loader_contents_keep_the_wording_that_stored_runs_compare_on_resuming():
    assert CropLoader(RectangleSource(), 16).contents == "7 training and 2 validation pictures"


@pytest.fixture
def alsat_source(tmp_path):
    for index in (0, 1, 2, 10):
        low = generate_image(index, 8, 10)
        save_image(tmp_path / "LR" / f"LR_{index}.png", low)
        save_image(tmp_path / "HR" / f"HR_{index}.tif", low.repeat(4, 0).repeat(4, 1))
    return PairedImageSource(str(tmp_path / "LR"), str(tmp_path / "HR"))


def test_paired_crops_are_aligned_and_vary(alsat_source):
    loader = CropLoader(alsat_source, 16)
    crops = [loader.load(SampleIndex(0, position)) for position in range(30)]
    for crop in crops:
        np.testing.assert_array_equal(crop.low.repeat(4, 0).repeat(4, 1), crop.high)
    assert len({crop.low.tobytes() for crop in crops}) > 25


def test_unmatched_image_error_names_the_file(alsat_source, tmp_path):
    (tmp_path / "LR" / "LR_1.png").unlink()
    with pytest.raises(UraftError, match=r"HR_1\.tif: has no matching image"):
        alsat_source.list_examples("all")


def test_wrong_scale_error_gives_both_sizes(alsat_source, tmp_path):
    save_image(tmp_path / "LR" / "LR_0.png", generate_image(0, 16, 20))
    with pytest.raises(
        UraftError, match=r"LR_0\.png: is 20 x 16 pixels; expected 10 x 8, 1/4 of the size of .*HR_0\.tif"
    ):
        alsat_source.list_examples("all")[0]()


def test_image_smaller_than_the_crop_is_rejected():
    with pytest.raises(UraftError, match="is 20 x 20 pixels; expected both sides to be at least crop = 32"):
        CropLoader(RectangleSource(size=20), 32)


def test_greyscale_rgba_and_16_bit_files_are_read_as_rgb(tmp_path):
    rgb, rgb_16_bit = generate_image(0), generate_image(0).astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "16_bit.tif", rgb_16_bit, byteorder=">")
    np.testing.assert_array_equal(read_image(tmp_path / "16_bit.tif"), rgb_16_bit)
    np.testing.assert_array_equal(read_image(save_image(tmp_path / "a.png", rgb[..., [0, 1, 2, 0]])), rgb)
    np.testing.assert_array_equal(read_image(save_image(tmp_path / "g.png", rgb[..., 0])), rgb[..., [0, 0, 0]])


def test_jpeg_is_rotated_by_its_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert read_image(save_image(tmp_path / "rotated.jpg", generate_image(0), exif=exif)).shape == (40, 32, 3)


@pytest.mark.parametrize("name", ["partial.png", "partial.jpg", "partial.tif"])
def test_truncated_image_gives_a_one_line_error(tmp_path, name):
    path = save_image(tmp_path / name, generate_image(0))
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(UraftError, match=rf"\A.*{name}: truncated.*replace or remove it\Z"):
        read_image(path)


def test_float_image_is_rejected(tmp_path):
    tifffile.imwrite(tmp_path / "float.tif", np.zeros((8, 8), np.float32))
    with pytest.raises(UraftError, match="float32; expected one RGB or greyscale"):
        read_image(tmp_path / "float.tif")
