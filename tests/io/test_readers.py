"""Multi-frame files and vendor formats, each written from its byte layout or by another library."""

import struct

import av
import numpy as np
import pytest
import tifffile

from uraft_jax import UraftError
from uraft_jax.io.frames import open_stack, read_frame

FRAMES = np.random.default_rng(0).integers(0, 4096, (3, 16, 20), np.uint16)


def read_all_frames(path):
    stack = open_stack(path)
    return np.array([stack.read(index) for index in range(stack.length)])


def write_b16(path, height=16, width=20):
    path.write_bytes(struct.pack("<4s4I", b"PCO-", 0, 128, width, height).ljust(128, b"\0") + FRAMES[0].tobytes())


def write_mraw(path, height=16, width=20, bits=16):
    size = f"<resolution><width>{width}</width><height>{height}</height></resolution>"
    text = f"<cih><imageDataInfo>{size}<colorInfo><bit>{bits}</bit></colorInfo></imageDataInfo>"
    text += "<frameInfo><totalFrame>3</totalFrame></frameInfo></cih>"
    path.with_suffix(".cihx").write_bytes(b"\xff\0CIHX" + text.encode() + b"\0\xfe")
    packed = bytes.fromhex("".join(f"{pixel:03x}" for pixel in FRAMES.flat))
    path.write_bytes(packed if bits == 12 else FRAMES.tobytes())


def write_cine(path, height=16, width=20):
    setup = bytearray(20_000)
    struct.pack_into("<2sH", setup, 140, b"ST", len(setup))
    struct.pack_into("<I", setup, 800, 781)  # the version of the software
    tags = struct.pack("<IHH3Q", 32, 1002, 1, *3 * [2**62]) + struct.pack("<IHH3I", 20, 1003, 0, 1, 1, 1)
    images = [struct.pack("<II", 8, frame.nbytes) + frame[::-1].tobytes() for frame in FRAMES]  # bottom row first
    table = 84 + len(setup) + len(tags)
    header = struct.pack("<2s3HiIi4IQ", b"CI", 44, 0, 1, 0, 3, 0, 3, 44, 84, table, 2**62)
    bitmap = struct.pack("<IiiHH24x", 40, width, height, 1, 16)
    offsets = struct.pack("<3Q", *(table + 24 + index * len(images[0]) for index in range(3)))
    path.write_bytes(b"".join([header, bitmap, setup, tags, offsets, *images]))


def write_im7(path, height, width):
    path.write_bytes(struct.pack("<8x4I", width, height, 1, 2))


def test_pco_b16(tmp_path):
    write_b16(tmp_path / "a.B16")
    np.testing.assert_array_equal(read_frame(tmp_path / "a.B16"), FRAMES[0])


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("name", ["a.mraw", "a.cihx"])
def test_photron_mraw(tmp_path, bits, name):
    write_mraw(tmp_path / "a.mraw", bits=bits)
    np.testing.assert_array_equal(read_all_frames(tmp_path / name), FRAMES)


def test_mraw_without_its_metadata_file_is_rejected(tmp_path):
    (tmp_path / "a.mraw").touch()
    with pytest.raises(UraftError, match=r"requires a\.cihx"):
        open_stack(tmp_path / "a.mraw")


def test_phantom_cine_is_read_top_row_first(tmp_path):
    write_cine(tmp_path / "a.cine")
    np.testing.assert_array_equal(read_all_frames(tmp_path / "a.cine"), FRAMES)


@pytest.mark.peers
def test_lavision_im7(tmp_path):
    lvpyio = pytest.importorskip("lvpyio")
    lvpyio.write_buffer(lvpyio.arrays_to_buffer(list(FRAMES[:2])), str(tmp_path / "a.im7"))
    np.testing.assert_array_equal(read_all_frames((tmp_path / "a.im7").rename(tmp_path / "é ü.im7")), FRAMES[:2])


@pytest.mark.parametrize(
    ("name", "write"), [("a.b16", write_b16), ("a.mraw", write_mraw), ("a.cine", write_cine), ("a.im7", write_im7)]
)
def test_oversized_frame_is_rejected_from_its_header(tmp_path, name, write):
    write(tmp_path / name, 20_000, 20_000)
    with pytest.raises(UraftError, match="exceed the limit of 80,000,000"):
        open_stack(tmp_path / name)


@pytest.mark.parametrize(("name", "write"), [("a.b16", write_b16), ("a.mraw", write_mraw), ("a.cine", write_cine)])
def test_truncated_file_is_named(tmp_path, name, write):
    write(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(UraftError, match=f"{name}: truncated"):
        read_all_frames(tmp_path / name)


@pytest.mark.parametrize("order", "CF")
def test_numpy_stack_is_not_read_as_colour(tmp_path, order):
    np.save(tmp_path / "a.npy", np.asarray(FRAMES, order=order))
    np.testing.assert_array_equal(read_all_frames(tmp_path / "a.npy"), FRAMES)


@pytest.mark.parametrize(
    "layout", [{"photometric": "minisblack"}, {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}}]
)
def test_three_page_tiff_is_three_frames(tmp_path, layout):
    tifffile.imwrite(tmp_path / "a.tif", FRAMES, **layout)
    np.testing.assert_array_equal(read_all_frames(tmp_path / "a.tif"), FRAMES)


def write_video(path, frames, codec, pixel_format, options=None):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, options, width=20, height=16, pix_fmt=pixel_format)
        for frame in frames:
            frame_format = "gray" if frame.dtype == np.uint8 else "gray16le"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=frame_format)))
        container.mux(stream.encode())


def test_lossless_video_keeps_16_bits(tmp_path):
    write_video(tmp_path / "é a:b.mkv", FRAMES, "ffv1", "gray16le")
    np.testing.assert_array_equal(read_all_frames(tmp_path / "é a:b.mkv"), FRAMES)


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mov", ".mkv"])
def test_video_with_reordered_frames_is_read_in_any_order(tmp_path, suffix):
    intensities = 20 + 5 * np.arange(40)
    frames = [np.full((16, 20), intensity, np.uint8) for intensity in intensities]
    options = {"qp": "5", "x264-params": "keyint=12:scenecut=0:bframes=2:b-adapt=0"}
    write_video(tmp_path / f"a{suffix}", frames, "libx264", "yuv420p", options)
    stack, order = open_stack(tmp_path / f"a{suffix}"), [*range(40), *np.random.default_rng(0).permutation(40)]
    assert stack.length == 40
    np.testing.assert_allclose([stack.read(index).mean() for index in order], intensities[order], atol=2)
