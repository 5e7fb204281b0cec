"""Readers for the camera vendors' formats: PCO, LaVision, Phantom and Photron."""

import struct
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.io.readers.stack import Stack, check_size
from uraft_jax.runtime.filesystem import check_accessible


def open_b16(path: Path) -> Stack:
    """Open a PCO file, which holds one 16-bit frame."""
    signature, _, offset, width, height = _read_header(path, "<4s4I")
    if signature != b"PCO-":
        raise ValueError("it does not start with PCO-")
    check_size(path, height, width)
    return Stack(1, lambda _: np.fromfile(path, "<u2", height * width, offset=offset).reshape(height, width))


def open_im7(path: Path) -> Stack:
    """Open a LaVision file. This requires the `lavision` extra."""
    width, height, plane_count, frame_count = _read_header(path, "<8x4I")
    check_size(path, plane_count * height, width)
    try:
        import lvpyio
    except ImportError as error:
        raise UraftError(f"{path}: reading .im7 requires an extra: pip install 'uraft-jax[lavision]'") from error
    return Stack(frame_count, lambda index: lvpyio.read_buffer(str(path))[index].images[0])


def open_cine(path: Path) -> Stack:
    """Open a Phantom file. It stores unpacked frames bottom row first, like BMP, and packed ones top row first."""
    from pims import Cine

    cine = Cine(str(path))
    width, height = cine.frame_shape
    check_size(path, height, width)
    return Stack(len(cine), lambda index: np.asarray(cine.get_frame(index)))


def open_mraw(path: Path) -> Stack:
    """Open a Photron recording by either of its files: the .mraw (raw pixels) or the .cihx (metadata)."""
    pixels_path, metadata = _find_sibling(path, ".mraw"), _find_sibling(path, ".cihx").read_bytes()
    # The XML lies between two binary blocks.
    root = ElementTree.fromstring(metadata[metadata.index(b"<cih>") : metadata.index(b"</cih>") + 6])
    keys = ("resolution/height", "resolution/width", "colorInfo/bit")
    height, width, bits = (int(root.findtext(f"imageDataInfo/{key}", "")) for key in keys)
    check_size(path, height, width)
    channels = 3 if bits in (24, 36, 48) else 1
    depth, frame_bytes = bits // channels, height * width * bits // 8
    if depth not in (8, 12, 16):
        raise UraftError(f"{path}: {bits}-bit pixels cannot be read; export with 8, 12 or 16 bits")

    def read_pixels(index: int) -> np.ndarray:
        stored = np.fromfile(pixels_path, np.uint8, frame_bytes, offset=index * frame_bytes)
        pixels = _unpack_12_bits(stored) if depth == 12 else stored.view(f"<u{depth // 8}")
        return pixels.reshape(height, width, channels)

    return Stack(int(root.findtext("frameInfo/totalFrame", "")), read_pixels)


def _unpack_12_bits(stored: np.ndarray) -> np.ndarray:
    """Unpack two pixels from every three bytes, most significant bits first."""
    first, middle, last = stored.reshape(-1, 3).astype(np.uint16).T
    return np.stack([first << 4 | middle >> 4, (middle & 0xF) << 8 | last], axis=-1)


def _find_sibling(path: Path, suffix: str) -> Path:
    sibling = path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)
    if not check_accessible(sibling).is_file():
        raise UraftError(f"{path}: requires {sibling.name} in the same directory")
    return sibling


def _read_header(path: Path, struct_format: str) -> tuple:
    with path.open("rb") as file:
        return struct.unpack(struct_format, file.read(struct.calcsize(struct_format)))
