"""Convolution by Winograd's minimal filtering (Lavin and Gray, 2016), which XLA's CPU kernels do not use.

Four outputs of a filter with r taps follow from a product of two polynomials, and so from its values at r + 3
points: that many multiplications instead of 4 r. That leaves 1/4 of the work for 3 x 3 taps, and 2/5 for 1 x 5.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uraft_jax.ops.cpu.barrier import insert_barrier

_TILE_SIZE = 4  # outputs along each axis
_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0, 2.0, -0.5)  # besides infinity; these keep the rounding errors small
_MAX_TAPS = len(_POINTS) + 2 - _TILE_SIZE
_MIN_CHANNELS = 64  # in and out; with fewer, the transforms cost more than they save


class _Transforms(NamedTuple):
    """The (points, entries) matrices that take a tile along one axis to its values at the points."""

    image: np.ndarray
    kernel: np.ndarray
    output: np.ndarray


def is_suitable(kernel: Array) -> bool:
    """Return whether `convolve` supports `kernel` (rows, columns, in, out) and is faster with it."""
    sides, channel_counts = kernel.shape[:2], kernel.shape[2:]
    return (
        1 < max(sides) <= _MAX_TAPS
        and all(side % 2 for side in sides)
        and min(channel_counts) >= _MIN_CHANNELS
        and kernel.dtype.itemsize >= 4  # the transforms magnify rounding errors, too far for bfloat16
    )


def _build_transforms(tap_count: int) -> _Transforms:
    output_count = _TILE_SIZE if tap_count > 1 else 1
    point_count = output_count + tap_count - 1

    def build_vandermonde(term_count: int) -> np.ndarray:
        finite_rows = np.vander(_POINTS[: point_count - 1], term_count, increasing=True)
        return np.vstack([finite_rows, np.eye(term_count)[-1]])

    return _Transforms(
        np.linalg.inv(build_vandermonde(point_count)).T,
        build_vandermonde(tap_count),
        build_vandermonde(output_count),
    )


def _apply_matrix(matrix: np.ndarray, arrays: list[Array], axis: int) -> Array:
    """Multiply a list of arrays, as a vector, by `matrix`. The rows of the result lie along a new `axis`."""
    shape = -1, *[1] * (arrays[0].ndim - axis)
    columns = matrix.T.astype(arrays[0].dtype)
    terms = (column.reshape(shape) * jnp.expand_dims(x, axis) for column, x in zip(columns, arrays, strict=True))
    return insert_barrier(jnp.asarray(sum(terms)))


def _transform_tiles(image: Array, matrix_y: np.ndarray, matrix_x: np.ndarray) -> Array:
    """Transform (batch, y, x, channel) to (points, batch * tiles, channel), each matrix centred on its tiles."""
    strides = [min(len(matrix), _TILE_SIZE) for matrix in (matrix_y, matrix_x)]
    halos = [(matrix.shape[1] - stride) // 2 for matrix, stride in zip((matrix_y, matrix_x), strides, strict=True)]
    padding = [
        (halo, halo + -side % stride) for halo, side, stride in zip(halos, image.shape[1:3], strides, strict=True)
    ]
    tiles = insert_barrier(jnp.pad(image, ((0, 0), *padding, (0, 0))))
    for matrix, stride, axis in ((matrix_x, strides[1], -2), (matrix_y, strides[0], -3)):
        if stride > 1:
            entry_count = matrix.shape[1]
            length = tiles.shape[axis] - entry_count + 1
            entries = [lax.slice_in_dim(tiles, i, i + length, stride, axis) for i in range(entry_count)]
            tiles = _apply_matrix(matrix, entries, 0)
    return tiles.reshape(len(matrix_y) * len(matrix_x), -1, image.shape[-1])


@jax.custom_vjp
def convolve(image: Array, kernel: Array) -> Array:
    """Correlate (batch, y, x, in) with `kernel` (rows, columns, in, out) of odd sides, with zero padding."""
    batch_size, height, width, _ = image.shape
    along_y, along_x = map(_build_transforms, kernel.shape[:2])
    kernel_matrix = np.kron(along_y.kernel, along_x.kernel).astype(kernel.dtype)
    transformed_kernel = (kernel_matrix @ kernel.reshape(-1, kernel[0, 0].size)).reshape(-1, *kernel.shape[2:])
    products = _transform_tiles(image, along_y.image, along_x.image) @ insert_barrier(transformed_kernel)
    tile_row_count = -(-height // along_y.output.shape[1])
    result = insert_barrier(products).reshape(
        len(along_y.output), len(along_x.output), batch_size, tile_row_count, -1, kernel.shape[3]
    )
    for matrix, axis in ((along_y.output, 3), (along_x.output, 4)):
        result = (
            _apply_matrix(matrix.T, list(result), axis) if len(matrix) > 1 else jnp.expand_dims(result[0], axis)
        )
    padded_height = tile_row_count * along_y.output.shape[1]
    return result.reshape(batch_size, padded_height, -1, kernel.shape[3])[:, :height, :width]


def _convolve_forward(image: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return convolve(image, kernel), (image, kernel)


def _convolve_backward(residuals: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    """Compute both gradients by the same method; JAX's own transpose would scatter every strided slice."""
    image, kernel = residuals
    along_y, along_x = map(_build_transforms, kernel.shape[:2])
    inputs = insert_barrier(_transform_tiles(image, along_y.image, along_x.image).swapaxes(1, 2))
    products = insert_barrier(inputs @ _transform_tiles(cotangent, along_y.output, along_x.output))
    kernel_matrix = np.kron(along_y.kernel, along_x.kernel).astype(kernel.dtype)
    kernel_gradient = (kernel_matrix.T @ products.reshape(len(products), -1)).reshape(kernel.shape)
    return convolve(cotangent, insert_barrier(kernel[::-1, ::-1].swapaxes(2, 3))), kernel_gradient


convolve.defvjp(_convolve_forward, _convolve_backward)
