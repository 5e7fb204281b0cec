"""Reading colour images from files, as (y, x, 3) arrays of 8 or 16 bits with the top row first."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from uraft_jax.errors import UraftError
from uraft_jax.io.frames import open_stack
from uraft_jax.io.paths import check_input
from uraft_jax.runtime.filesystem import check_accessible

INPUT_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
_SUPPORTED_FORMATS = "one RGB or greyscale PNG, JPEG, TIFF or BMP image of 8 or 16 bits"


def read_image(path: Path) -> np.ndarray:
    """Read an image as RGB. Greyscale is repeated over three channels, and a fourth channel is dropped.

    Args:
        path: A PNG, JPEG, TIFF or BMP file.

    Returns:
        (y, x, 3) uint8 or uint16 pixels.

    Raises:
        UraftError: If the file is missing or corrupt, has several frames, or has another format or dtype.
    """
    check_input(path)
    if path.suffix.lower() not in INPUT_SUFFIXES:
        raise UraftError(f"{path}: unsupported suffix {path.suffix!r}; expected {_SUPPORTED_FORMATS}")
    try:
        stack = open_stack(path, grey=False)
        pixels = np.atleast_3d(stack.read(0))
    except UraftError as error:
        raise UraftError(f"{error}; replace or remove it") from error
    if stack.length != 1 or pixels.dtype not in (np.uint8, np.uint16) or pixels.ndim > 3 or pixels.shape[2] > 4:
        raise UraftError(
            f"{path}: contains {stack.length} x {pixels.shape} values of dtype {pixels.dtype}; "
            f"expected {_SUPPORTED_FORMATS}"
        )
    if path.suffix.lower() in (".jpg", ".jpeg"):
        with Image.open(path) as image:  # cameras store the sensor's orientation, and the rotation in an EXIF tag
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    return convert_to_rgb(pixels)


def list_images(directory: Path) -> list[Path]:
    """List the image files in `directory` and its subdirectories, sorted by path, without hidden files."""
    if not check_accessible(directory).is_dir():
        raise UraftError(f"{directory}: no such directory")
    visible = (path for path in directory.rglob("*") if "/." not in f"/{path.relative_to(directory).as_posix()}")
    paths = sorted(
        path for path in visible if path.suffix.lower() in INPUT_SUFFIXES and check_accessible(path).is_file()
    )
    if not paths:
        raise UraftError(f"{directory}: contains no image file ({', '.join(INPUT_SUFFIXES)})")
    return paths


def convert_to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Convert (y, x) or (y, x, channel) to (y, x, 3), repeating greyscale and dropping alpha."""
    pixels = np.atleast_3d(pixels)
    return pixels[..., :3] if pixels.shape[2] >= 3 else np.broadcast_to(pixels[..., :1], (*pixels.shape[:2], 3))


def convert_to_float(pixels: np.ndarray) -> np.ndarray:
    """Convert integers to float32, mapping the maximum of their dtype to 1."""
    return pixels.astype(np.float32) / np.iinfo(pixels.dtype).max


def convert_to_integer(image: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Clip floats to [0, 1] and round them to `dtype`, mapping 1 to its maximum."""
    return np.round(image.clip(0, 1) * np.iinfo(dtype).max).astype(dtype)
