"""Turning the user's arrays or paths into checked pixels."""

from typing import NamedTuple

import jax
import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.inference.estimator import Pixels
from uraft_jax.io.frames import convert_to_greyscale, read_frame
from uraft_jax.pipeline.settings import Image, get_file_name
from uraft_jax.runtime.formatting import format_size


class FrameSize(NamedTuple):
    """The size that every image of an analysis must have, and the name of the frame that set it."""

    shape: tuple[int, ...]
    name: str

    def check[Checked: Pixels](self, pixels: Checked, name: str) -> Checked:
        """Return `pixels` if they have this size."""
        if pixels.shape != self.shape:
            sizes = f"{self.name} is {format_size(self.shape)} but {name} is {format_size(pixels.shape)}"
            raise UraftError(f"sizes differ: {sizes}")
        return pixels

    def load(self, image: Image, role: str) -> Pixels:
        """As `load_image`, and check the size."""
        return self.check(load_image(image, role), get_file_name(image) or role)


def load_image(image: Image, role: str) -> Pixels:
    """Return the finite (y, x) intensities of an array or a file. `role` names an array in error messages."""
    path = get_file_name(image)
    if path is not None:
        return check_finite(read_frame(path), path)
    if isinstance(image, jax.Array) and image.ndim == 2 and not np.iscomplexobj(image):
        return check_finite(image, role)  # stays on its device
    return check_finite(convert_to_greyscale(np.asarray(image), role), role)


def check_finite[Checked: Pixels](pixels: Checked, name: str) -> Checked:
    """Return `pixels` if none is NaN or infinite."""
    if pixels.dtype.kind not in "bui":
        is_finite = pixels.__array_namespace__().isfinite(pixels)
        if not is_finite.all():
            raise UraftError(f"{name}: has NaN or infinite pixels ({int((~is_finite).sum()):,} of them)")
    return pixels
