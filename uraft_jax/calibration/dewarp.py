"""Fitting the map that resamples frames so that a calibration target's dots lie on a square, upright grid."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
from numpy.polynomial.polynomial import polyval2d, polyvander2d

from uraft_jax.calibration.target import find_grid
from uraft_jax.errors import UraftError
from uraft_jax.inference.estimator import to_device_dtype
from uraft_jax.inference.preprocessing import DewarpMap, dewarp_frames

_MAX_RESIDUAL = 1.0  # pixels, rms
_MAX_EXTRAPOLATION = 1.5  # dot spacings past the outermost dots, beyond which the extrapolation is unreliable


@dataclass(frozen=True, eq=False)
class Dewarp:
    """The dewarped frame has the camera's size, and the same centre and area of a pixel there."""

    map: DewarpMap
    pixels_per_dot: float
    dot_count: int
    residual: float
    """The rms distance of the dots from the fit, in pixels."""

    def resample_frame(self, pixels: np.ndarray) -> np.ndarray:
        """Dewarp one (y, x) frame as the device program does."""
        return np.asarray(jax.jit(dewarp_frames)(self.map, to_device_dtype(pixels[None])))[0]


def fit_dewarp(image: np.ndarray, name: str) -> Dewarp:
    """Fit a perspective, and a polynomial for the lens, to a (y, x) image of a square grid of dots.

    Raises:
        UraftError: if no grid is found or the fit is poor. `name` starts the message.
    """
    grid_indices, centres = find_grid(image, name)
    to_pixels = _fit_mapping(grid_indices, centres)
    residual = float(np.sqrt(np.mean(np.sum((to_pixels(grid_indices.T).T - centres) ** 2, axis=1))))
    if not residual <= _MAX_RESIDUAL:
        raise UraftError(
            f"{name}: the dots lie {residual:.1f} px rms from a smooth grid; "
            f"expected at most {_MAX_RESIDUAL:g} px. Check that the target is flat and in focus"
        )

    last_pixel = np.array(image.shape[::-1]) - 1
    centre = np.zeros(2)
    for _ in range(8):  # Newton's method, for the grid position at the frame's centre
        pixel = to_pixels(centre)
        jacobian = np.stack([to_pixels(centre + step) - pixel for step in 1e-4 * np.eye(2)], axis=1) / 1e-4
        centre += np.linalg.solve(jacobian, last_pixel / 2 - pixel)
    pixels_per_dot = float(np.sqrt(abs(np.linalg.det(jacobian))))

    axes = [
        centre[axis] + (np.arange(last_pixel[axis] + 1) - last_pixel[axis] / 2) / pixels_per_dot for axis in (0, 1)
    ]
    positions = np.array(np.meshgrid(*axes))
    sources = np.stack([to_pixels(row) for row in positions.swapaxes(0, 1)], axis=1).astype(np.float32)
    bounds = grid_indices.min(0) - _MAX_EXTRAPOLATION, grid_indices.max(0) + _MAX_EXTRAPOLATION
    unseen = _is_outside(positions, *bounds) | _is_outside(sources, 0 * last_pixel, last_pixel)
    return Dewarp(DewarpMap(sources[0], sources[1], unseen), pixels_per_dot, len(grid_indices), residual)


def _fit_mapping(grid_indices: np.ndarray, centres: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Fit a function from (2, ...) grid positions to (2, ...) pixels to the (dot, 2) samples."""
    plane, zeros = np.c_[grid_indices, np.ones(len(grid_indices))], np.zeros((len(grid_indices), 3))
    system = np.block(
        [[plane, zeros, -grid_indices * centres[:, :1]], [zeros, plane, -grid_indices * centres[:, 1:]]]
    )
    homography = np.append(np.linalg.lstsq(system, centres.T.ravel())[0], 1).reshape(3, 3)

    def project(points: np.ndarray) -> np.ndarray:
        projected = np.tensordot(homography, [*points, np.ones_like(points[0])], 1)
        return projected[:2] / projected[2]

    # Lens distortion is cubic in the radius, which fewer than five dots a side cannot tell from noise.
    degree = 3 if min(len(set(axis)) for axis in grid_indices.T) >= 5 else 0
    is_term = np.add.outer(*2 * [np.arange(degree + 1)]) <= degree
    terms = polyvander2d(grid_indices[:, 0], grid_indices[:, 1], [degree, degree])[:, is_term.ravel()]
    lens = np.zeros((*is_term.shape, 2))
    lens[is_term] = np.linalg.lstsq(terms, centres - project(grid_indices.T).T)[0]
    return lambda points: project(points) + polyval2d(points[0], points[1], lens)


def _is_outside(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return ~np.logical_and.reduce((points >= low[:, None, None]) & (points <= high[:, None, None]))
