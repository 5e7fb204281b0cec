"""Resampling between pixels and square blocks of pixels. Blocks are counted from the top left."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uraft_jax.ops.cpu import reductions
from uraft_jax.ops.filters import correlate_axis
from uraft_jax.ops.fusion import concatenate, fusion_barrier


def pad_to_multiple(image: Array, multiple: int, mode: str = "edge") -> Array:
    """Pad (batch, y, x, channel) at the bottom and right until `multiple` divides both sides."""
    height, width = image.shape[1:3]
    return jnp.pad(image, ((0, 0), (0, -height % multiple), (0, -width % multiple), (0, 0)), mode)


@partial(jax.jit, static_argnames="block_size")
def pool_blocks(image: Array, block_size: int) -> Array:
    """Average each block of an image. The edge pixels repeat to complete a partial block.

    Args:
        image: (batch, y, x, channel).
        block_size: The side of a block, in pixels.

    Returns:
        (batch, ceil(y / block_size), ceil(x / block_size), channel), of a floating-point dtype.
    """

    def average_blocks(image: Array) -> Array:
        batch_size, height, width, channel_count = image.shape
        shape = batch_size, height // block_size, block_size, width // block_size, block_size, channel_count
        return image.reshape(shape).mean((2, 4))

    image = pad_to_multiple(image.astype(jnp.result_type(image, 0.0)), block_size)
    if block_size == 1 or block_size.bit_count() > 1:
        return average_blocks(image)
    return lax.platform_dependent(
        image, cpu=partial(reductions.average_blocks, block_size=block_size), default=average_blocks
    )


def downsample_by_two(image: Array) -> Array:
    """Blur binomially, with reflection padding, and average 2 x 2 blocks, computing only the pixels kept."""
    for axis in (1, 2):
        length = image.shape[axis] + image.shape[axis] % 2
        padding = [(1, 1 + length - image.shape[axis]) if i == axis else (0, 0) for i in range(4)]
        padded = fusion_barrier(jnp.pad(fusion_barrier(image), padding, "reflect"))
        first, second, third, last = (lax.slice_in_dim(padded, i, i + length - 1, 2, axis) for i in range(4))
        image = (first + 3 * (second + third) + last) / 8
    return fusion_barrier(image)


def compute_phase_taps(block_size: int, node_count: int) -> np.ndarray:
    """Compute (block_size, node_count + 1) weights of the surrounding block centres for each pixel of a block.

    They evaluate the polynomial through the nearest `node_count` centres, an even number.
    """
    radius = node_count // 2
    taps = np.zeros((block_size, node_count + 1))
    for phase in range(block_size):
        position = (phase + 0.5) / block_size - 0.5
        nodes = np.arange(node_count) - radius + (position >= 0)
        taps[phase, nodes + radius] = np.linalg.solve(np.vander(nodes).T, np.vander([position], node_count)[0])
    return taps.round(12)


def _upsample_axis(array: Array, block_size: int, node_count: int, axis: int) -> Array:
    """Drop `node_count // 2` entries at each end of an axis, and interpolate it to `block_size` times that."""
    phases = [
        jnp.expand_dims(correlate_axis(array, taps, axis), axis + 1)
        for taps in compute_phase_taps(block_size, node_count)
    ]
    return concatenate(phases, axis + 1).reshape(*array.shape[:axis], -1, *array.shape[axis + 1 :])


def upsample_blocks(image: Array, block_size: int, node_count: int = 4, halo: int = 0) -> Array:
    """Interpolate values at the centres of blocks to every pixel. Past an edge the slope continues.

    Args:
        image: (batch, y, x, channel), one value for each block.
        block_size: The side of a block, in pixels.
        node_count: 2 for linear interpolation, 4 for cubic and 6 for quintic.
        halo: The number of extrapolated blocks to return on every side.

    Returns:
        (batch, (y + 2 halo) block_size, (x + 2 halo) block_size, channel).
    """
    padding = (node_count // 2 + halo,) * 2
    padded = fusion_barrier(
        jnp.pad(fusion_barrier(image), ((0, 0), padding, padding, (0, 0)), "reflect", reflect_type="odd")
    )
    return _upsample_axis(_upsample_axis(padded, block_size, node_count, 2), block_size, node_count, 1)


def upsample_to_shape(image: Array, block_size: int, shape: tuple[int, ...]) -> Array:
    """Upsample (batch, y, x, channel) linearly, and crop it to `shape` (height, width)."""
    upsampled = upsample_blocks(image, block_size, 2) if block_size > 1 else image
    return fusion_barrier(upsampled[:, : shape[0], : shape[1]])


def upsample_planes(planes: Array, block_size: int, node_count: int = 4, halo: int = 0) -> Array:
    """Apply `upsample_blocks` to (batch, channel, y, x), the faster layout for few channels."""
    upsampled = upsample_blocks(planes.reshape(-1, *planes.shape[2:], 1), block_size, node_count, halo)
    return upsampled.reshape(*planes.shape[:2], *upsampled.shape[1:3])


def upsample_from_logarithm(log_planes: Array, block_size: int) -> Array:
    """Upsample the logarithm (batch, channel, y, x) of a quantity linearly, and return the quantity itself."""
    return jnp.exp(fusion_barrier(upsample_planes(log_planes, block_size, 2)))


def pool_planes(planes: Array, block_size: int) -> Array:
    """Apply `pool` to (batch, channel, y, x)."""
    pooled = pool_blocks(planes.reshape(-1, *planes.shape[2:], 1), block_size)
    return fusion_barrier(pooled.reshape(*planes.shape[:2], *pooled.shape[1:3]))


def double_planes(planes: Array) -> Array:
    """Repeat each value of (batch, channel, y, x) over 2 x 2."""
    return fusion_barrier(planes.repeat(2, 3)).repeat(2, 2)


def repeat_blocks(image: Array, block_size: int, shape: tuple[int, ...]) -> Array:
    """Repeat each value of (batch, y, x, channel) over its block, and crop to `shape` (height, width)."""
    repeated = fusion_barrier(image).repeat(block_size, 1).repeat(block_size, 2)
    return fusion_barrier(repeated[:, : shape[0], : shape[1]])
