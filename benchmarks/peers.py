"""Other packages' estimators, configured for the same task as ours. Install them with `uv sync --group peers`.

Each takes two (y, x) uint8 frames and returns `Vectors`: displacements in px, u right, v down, at the midpoint.
OpenPIV, OpenCV and JAX are imported on use, so that a timed process loads only what it needs.
Time OpenPIV through `fast_openpiv.py`: without its Rust extension it gives the same vectors more slowly.
That script imports this module under Python 3.13.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

WINDOWS = (64, 32, 16, 16)
MIN_SIDE = 2 * WINDOWS[0] + WINDOWS[1]
"""Minimum frame side in px. On smaller frames OpenPIV's first pass has too few vectors to interpolate."""


class Vectors(NamedTuple):
    """Displacement components (rows, columns) and their grid. The centre of pixel (j, i) is at y = j, x = i."""

    u: np.ndarray
    v: np.ndarray
    y: np.ndarray
    x: np.ndarray


def create_dense_vectors(u: np.ndarray, v: np.ndarray) -> Vectors:
    """Wrap (y, x) components that have one vector per pixel."""
    return Vectors(u, v, np.arange(u.shape[0]), np.arange(u.shape[1]))


def run_openpiv(
    frame_a: np.ndarray, frame_b: np.ndarray, interpolation_order: int = 3, windows: tuple[int, ...] = WINDOWS
) -> Vectors:
    """Run multipass window deformation at 50% overlap, with outlier replacement between the passes.

    Cubic interpolation of the frames is OpenPIV's default; order 1 trades some accuracy for time.
    """
    from openpiv import pyprocess, windef
    from openpiv.settings import PIVSettings

    settings = PIVSettings(
        windowsizes=windows,
        overlap=tuple(window // 2 for window in windows),
        num_iterations=len(windows),
        deformation_method="symmetric",  # puts the vectors at the midpoint
        correlation_method="circular",  # no zero padding: a quarter of the FFT work
        interpolation_order=interpolation_order,
        use_vectorized=True,
        precision="f32",
        sig2noise_validate=False,  # its default threshold of 1 rejects nothing, but costs time
    )
    x, _, u, v, _ = windef.simple_multipass(frame_a, frame_b, settings)
    _, y = pyprocess.get_rect_coordinates(frame_a.shape, windows[-1], windows[-1] // 2)
    # OpenPIV returns v up. Its deformation reads the grid as pixel indices, so the passes converge there.
    return Vectors(u, -v, y[:, 0], x[0])


def run_opencv_dis(frame_a: np.ndarray, frame_b: np.ndarray) -> Vectors:
    """Run OpenCV's dense inverse search (DIS) with the medium preset, refined to full resolution."""
    import cv2

    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    flow_at_frame_a = dis.calc(frame_a, frame_b, None)
    flow = np.asarray(_get_anchor_converter()(flow_at_frame_a[None]))[0]
    return create_dense_vectors(flow[..., 0], flow[..., 1])


@cache
def _get_anchor_converter() -> Callable:
    import jax

    from uraft_jax.ops.anchor import convert_anchor

    return jax.jit(lambda flow: convert_anchor(flow, "frame_a", "midpoint"))
