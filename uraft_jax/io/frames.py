"""Read frames from one file, as intensities at the stored bit depth."""

from pathlib import Path

import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.io.paths import check_input, translate_read_errors
from uraft_jax.io.readers import READERS
from uraft_jax.io.readers.stack import Stack


def read_frame(path: str | Path) -> np.ndarray:
    """Read a single-frame file. Colour and palette images are converted to greyscale.

    Args:
        path: A file with one of the suffixes in `READERS`.

    Returns:
        (y, x) intensities at the stored bit depth, top row first.

    Raises:
        UraftError: The file is missing, corrupt, unsupported or too large, or does not hold exactly one frame.
    """
    stack = open_stack(path)
    if stack.length != 1:
        raise UraftError(f"{path}: holds {stack.length} frames; expected 1")
    return stack.read(0)


def open_stack(path: str | Path, grey: bool = True) -> Stack:
    """Open a file of any supported format without decoding its frames.

    Args:
        path: A file with one of the suffixes in `READERS`.
        grey: Whether to convert frames to (y, x) greyscale. If false, colour frames stay (y, x, channel).

    Returns:
        The frame count, and a function that decodes one frame.

    Raises:
        UraftError: The file is missing, corrupt, unsupported or too large. Decoding a frame may also raise it.
    """
    path = Path(path)
    check_input(path)
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise UraftError(f"{path}: unsupported image suffix {path.suffix!r}; expected one of {', '.join(READERS)}")
    with translate_read_errors(path):
        stack = reader(path)

    def read_pixels(index: int) -> np.ndarray:
        with translate_read_errors(path):
            pixels = stack.read(index)
        return convert_to_greyscale(pixels, str(path)) if grey else pixels

    return Stack(stack.length, read_pixels)


def convert_to_greyscale(pixels: np.ndarray, name: str) -> np.ndarray:
    """Convert (y, x) or (y, x, channel) `pixels` to (y, x) intensities: the mean of R, G and B, ignoring alpha."""
    if pixels.dtype.kind not in "buif":
        raise UraftError(f"{name}: pixels must be real numbers; got {pixels.dtype}")
    if pixels.ndim == 3 and pixels.shape[2] in (1, 2):
        pixels = pixels[..., 0]
    elif pixels.ndim == 3 and pixels.shape[2] in (3, 4):
        pixels = pixels[..., :3].mean(axis=-1, dtype=np.float32)
    if pixels.ndim != 2:
        raise UraftError(
            f"{name}: has shape {pixels.shape}; expected (y, x), or (y, x, channel) with 1 to 4 channels"
        )
    # JAX accepts only the native byte order.
    return pixels if pixels.dtype.isnative else pixels.astype(pixels.dtype.newbyteorder("="))
