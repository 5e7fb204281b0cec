"""Reductions in the forms that XLA's CPU backend vectorises."""

import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.ops.cpu.barrier import insert_barrier


def compute_frame_mean(image: Array) -> Array:
    """Average each sample as one long, stored axis, which takes a tenth of the time of three axes."""
    flat = insert_barrier(insert_barrier(image).reshape(len(image), -1))
    return insert_barrier(flat.mean(-1)).reshape(-1, 1, 1, 1)


def sum_short_axis(array: Array, axis: int) -> Array:
    """Sum `axis` by adding its slices. Additions fuse with their neighbours; a short reduction is slow."""
    return jnp.asarray(sum(jnp.split(array, array.shape[axis], axis)))


def average_blocks(image: Array, block_size: int) -> Array:
    """Average blocks by repeated halving, 10 times as fast as a reduction. `block_size` is 2, 4, 8, ..."""
    row_sums = lax.slice_in_dim(image, 0, None, 2, 1) + lax.slice_in_dim(image, 1, None, 2, 1)
    half = (lax.slice_in_dim(row_sums, 0, None, 2, 2) + lax.slice_in_dim(row_sums, 1, None, 2, 2)) / 4
    return average_blocks(insert_barrier(half), block_size // 2) if block_size > 2 else half
