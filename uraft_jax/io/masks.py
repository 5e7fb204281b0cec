"""Threshold mask images."""

from pathlib import Path

import numpy as np


def binarise_mask(pixels: np.ndarray, path: Path) -> np.ndarray:
    """Return a (y, x) boolean mask that is true where the `pixels` read from `path` are not black."""
    is_lossy = path.suffix.lower() in (".jpg", ".jpeg")  # compression artefacts make black non-zero near edges
    return pixels > 127 if is_lossy else pixels != 0
