"""Render validation images and encode them as PNG, without an imaging library."""

import struct
import zlib

import numpy as np

NamedImages = dict[str, np.ndarray]
"""Each (batch, y, x, channel): greyscale or RGB from 0 to 1, or a vector field with two channels."""

_MAX_SAMPLE_COUNT = 4


def render_montages(images: NamedImages) -> dict[str, np.ndarray]:
    """Render the first samples of each image side by side.

    Args:
        images: the validation images. All vector fields of one sample get the same colour scale.

    Returns:
        A (y, sample count * x, 3) uint8 array for each name.
    """
    samples = {name: np.nan_to_num(array[:_MAX_SAMPLE_COUNT].astype(np.float32)) for name, array in images.items()}
    fields = [array for array in samples.values() if array.shape[-1] == 2]
    max_magnitude = np.max(
        [np.linalg.norm(field, axis=-1).max((1, 2)) for field in fields] or [np.ones(1, np.float32)], axis=0
    )

    def convert_to_rgb(array: np.ndarray) -> np.ndarray:
        if array.shape[-1] == 2:
            return _map_direction_to_hue(array / np.maximum(max_magnitude, 1e-6)[:, None, None, None])
        return array if array.shape[-1] == 3 else array[..., :1].repeat(3, -1)

    return {
        name: np.rint(255 * np.hstack(list(convert_to_rgb(array))).clip(0, 1)).astype(np.uint8)
        for name, array in samples.items()
    }


def encode_png(pixels: np.ndarray) -> bytes:
    """Encode a (y, x, 3) uint8 array as a PNG file."""
    height, width, _ = pixels.shape
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # each starts with its filter type, 0 for none
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _map_direction_to_hue(field: np.ndarray) -> np.ndarray:
    """Colour a vector field: white at magnitude 0, saturated at magnitude 1, and red for the +x direction."""
    angle = np.arctan2(field[..., 1:], field[..., :1])
    hue = (1 + np.cos(angle - 2 * np.pi / 3 * np.arange(3))) / 2
    return 1 - np.linalg.norm(field, axis=-1, keepdims=True) * (1 - hue)
