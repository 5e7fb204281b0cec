"""Readers for TIFF, PNG, BMP, JPEG, PGM and NumPy files."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from uraft_jax.io.readers.stack import Stack, check_size

_MAX_CHANNELS = 4

# tifffile also logs the errors that are raised here, which would print each of them twice.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_tiff(path: Path) -> Stack:
    """Open a single-page or multi-page TIFF file, or an ImageJ stack."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        check_size(path, tiff.pages.first.imagelength, tiff.pages.first.imagewidth)
        offsets = [page.offset for page in tiff.pages if not page.aspage().is_reduced]  # without thumbnails
        # Above 4 GB, ImageJ writes only the first page's header and appends the other pages' pixels.
        if len(offsets) == 1 and (tiff.imagej_metadata or {}).get("images", 1) > 1:
            return _open_mapped_array(path, tifffile.memmap(path, mode="r"))

    def read_pixels(index: int) -> np.ndarray:
        with tifffile.TiffFile(path) as tiff:
            tiff.filehandle.seek(offsets[index])  # traversing the page list on each read would be quadratic
            return _decode_page(path, tifffile.TiffPage(tiff, index=index))

    return Stack(len(offsets), read_pixels)


def _decode_page(path: Path, page: Any) -> np.ndarray:
    from tifffile import PHOTOMETRIC

    check_size(path, page.imagedepth * page.imagelength, page.imagewidth)
    pixels = page.asarray()
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        # TIFF stores 8-bit colours times 257 or, from some writers, 256.
        factor = next((candidate for candidate in (257, 256) if not (page.colormap % candidate).any()), 1)
        return (page.colormap // factor).T[pixels]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        # Invert by the bit depth's maximum; the image's own maximum would vary between frames and masks.
        black = 2**page.bitspersample - 1 if pixels.dtype.kind == "u" else 0
        pixels = ~pixels if pixels.dtype == bool else black - pixels
    return np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels


def open_image(path: Path) -> Stack:
    """Open a PNG, BMP, JPEG or PGM file."""
    return Stack(1, lambda _: _decode_image(path))


def _decode_image(path: Path) -> np.ndarray:
    from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, PpmImagePlugin

    # `Image.open` applies Pillow's size limit through a warning, which cannot be suppressed thread-safely.
    decoders: dict[bytes, Any] = {
        b"\x89P": PngImagePlugin.PngImageFile,
        b"BM": BmpImagePlugin.BmpImageFile,
        b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    }
    with path.open("rb") as file:
        decoder = decoders.get(file.read(2), PpmImagePlugin.PpmImageFile)
    with decoder(path) as image:
        check_size(path, image.height, image.width)
        if image.format == "PNG":  # Pillow would truncate 16-bit colour to 8 bits
            from imagecodecs import png_decode

            return png_decode(path.read_bytes())
        is_grey = Image.getmodebands(image.mode) == 1 and image.mode != "P"
        return np.asarray(image if is_grey else image.convert("RGB"))


def open_npy(path: Path) -> Stack:
    """Open a .npy file of one or more frames."""
    return _open_mapped_array(path, np.lib.format.open_memmap(path, mode="r"))  # never unpickles


def _open_mapped_array(path: Path, mapped: np.memmap) -> Stack:
    """Open an on-disk array of shape (y, x), (y, x, channel), (frame, y, x) or (frame, y, x, channel)."""
    is_one_frame = mapped.ndim <= 2 or (mapped.ndim == 3 and mapped.shape[2] <= _MAX_CHANNELS)
    length, *shape = (1, *mapped.shape) if is_one_frame else mapped.shape
    check_size(path, *shape[:2])
    layout: dict[str, Any] = {"dtype": mapped.dtype, "offset": mapped.offset, "shape": (length, *shape)}
    layout["order"] = "C" if mapped.flags.c_contiguous else "F"
    # Map once per frame: the pages of a persistent map would accumulate in the resident set.
    return Stack(length, lambda index: np.array(np.memmap(path, mode="r", **layout)[index]))
