import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from uraft_jax import UraftError
from uraft_jax.io.frames import read_frame

GREY8 = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
GREY16 = np.random.default_rng(1).integers(0, 65536, (20, 30), np.uint16)


def save_image(path, pixels):
    if path.suffix == ".npy":
        np.save(path, pixels)
    else:
        Image.fromarray(pixels).save(path)
    return path


@pytest.mark.parametrize("name", ["a.tif", "a.TIFF", "a.png", "a.PNG", "a.pgm", "a.npy", "é ü.png"])
@pytest.mark.parametrize("pixels", [GREY8, GREY16], ids=["8-bit", "16-bit"])
def test_lossless_files_keep_every_bit(tmp_path, name, pixels):
    np.testing.assert_array_equal(read_frame(save_image(tmp_path / name, pixels)), pixels)


def test_bmp_is_read_top_row_first(tmp_path):
    np.testing.assert_array_equal(read_frame(save_image(tmp_path / "a.bmp", GREY8)), GREY8)


def test_jpeg_is_read_within_its_quantisation_error(tmp_path):
    Image.fromarray(GREY8).save(tmp_path / "a.jpg", quality=100)
    np.testing.assert_allclose(read_frame(tmp_path / "a.jpg"), GREY8.astype(int), atol=2)


def test_lzw_tiff_is_decoded(tmp_path):
    Image.fromarray(GREY16).save(tmp_path / "a.tif", compression="tiff_lzw")
    np.testing.assert_array_equal(read_frame(tmp_path / "a.tif"), GREY16)


def test_16_bit_colour_png_keeps_its_low_bits(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([GREY16] * 3)))
    np.testing.assert_array_equal(read_frame(tmp_path / "a.png"), GREY16)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".bmp"])
def test_palette_gives_intensities_not_indices(tmp_path, suffix):
    levels = np.random.default_rng(2).permutation(256).astype(np.uint8)
    image = Image.fromarray(GREY8)
    image.putpalette(np.repeat(levels, 3).tobytes())
    image.save(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read_frame(tmp_path / f"a{suffix}"), levels[GREY8])


@pytest.mark.parametrize("suffix", [".tif", ".png", ".npy"])
def test_colours_are_averaged_and_alpha_is_dropped(tmp_path, suffix):
    pixels = np.dstack([0 * GREY8, GREY8, 0 * GREY8, GREY8[::-1]])
    np.testing.assert_allclose(read_frame(save_image(tmp_path / f"a{suffix}", pixels)), GREY8 / 3, rtol=1e-6)


def test_tiff_with_separate_colour_planes_is_one_frame(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GREY8] * 3), photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(read_frame(tmp_path / "a.tif"), GREY8)


@pytest.mark.parametrize(
    "stored", [GREY8, GREY8 // 2, GREY8 > 99, GREY8 < 0], ids=["full", "pale", "bits", "white"]
)
def test_white_is_zero_tiff_matches_pillow(tmp_path, stored):
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite")
    with Image.open(tmp_path / "a.tif") as image:
        np.testing.assert_array_equal(read_frame(tmp_path / "a.tif"), np.asarray(image))


def test_three_page_tiff_is_not_read_as_colour(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GREY8] * 3), photometric="minisblack")
    with pytest.raises(UraftError, match=r"a\.tif: holds 3 frames"):
        read_frame(tmp_path / "a.tif")


def test_big_endian_array_becomes_native(tmp_path):
    frame = read_frame(save_image(tmp_path / "a.npy", GREY16.astype(">u2")))
    assert frame.dtype == np.uint16
    np.testing.assert_array_equal(frame, GREY16)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".bmp", ".jpg", ".pgm", ".npy"])
@pytest.mark.parametrize("fraction", [0, 0.02, 0.7])
def test_truncated_file_is_named_in_one_line(tmp_path, suffix, fraction):
    path = save_image(tmp_path / f"a{suffix}", GREY8)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(UraftError, match=rf"\A.*a\{suffix}: truncated.*\Z"):
        read_frame(path)


@pytest.mark.parametrize("side", [9_000, 10_000, 50_000])
def test_oversized_image_is_rejected_from_its_header(tmp_path, side, recwarn):
    (tmp_path / "a.pgm").write_bytes(f"P5 {side} {side} 255\n".encode())
    with pytest.raises(UraftError, match="exceed the limit of 80,000,000"):
        read_frame(tmp_path / "a.pgm")
    assert not recwarn


def test_oversized_tiff_is_rejected_from_its_header(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, GREY8)
    pack_tag = struct.Struct("<HHII").pack
    path.write_bytes(path.read_bytes().replace(pack_tag(256, 4, 1, 30), pack_tag(256, 4, 1, 5_000_000)))
    with pytest.raises(UraftError, match="exceed the limit"):
        read_frame(path)


def test_pickled_array_is_rejected(tmp_path):
    with pytest.raises(UraftError, match=r"a\.npy"):
        read_frame(save_image(tmp_path / "a.npy", np.array([[{}]])))


def test_missing_file_directory_and_unknown_suffix_have_distinct_errors(tmp_path):
    (tmp_path / "notes.txt").touch()
    for name, cause in [
        ("a.tif", "no such file"),
        ("", "is a directory"),
        ("notes.txt", "unsupported image suffix"),
    ]:
        with pytest.raises(UraftError, match=cause):
            read_frame(tmp_path / name)
