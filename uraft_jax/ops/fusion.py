"""Fusion barriers, and the array primitives whose speed on the CPU depends on them.

On other platforms a barrier is the identity and each op is its plain `jax.numpy` form.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.ops.cpu import reductions
from uraft_jax.ops.cpu.barrier import insert_barrier


def fusion_barrier[Tree](arrays: Tree) -> Tree:
    """End fusion at `arrays` on the CPU, so that each array is computed once and stored.

    Args:
        arrays: A pytree of arrays. Of one that is differentiated, the gradient is stored instead.

    Returns:
        The same values. A program lowered for another platform contains no operation for the barrier.
    """
    return jax.tree.map(insert_barrier, arrays)


def concatenate(arrays: list[Array], axis: int) -> Array:
    """Concatenate as a plain copy. Fused with its producers, a CPU concatenation branches for every element."""
    return fusion_barrier(jnp.concatenate(fusion_barrier(arrays), axis))


def split_axis(array: Array, sizes: Sequence[int], axis: int) -> list[Array]:
    """Split `axis` into parts of `sizes`. The CPU stores each, so that the gradient's concatenation is a copy."""
    return fusion_barrier(list(lax.split(array, sizes, axis)))


@jax.jit
def compute_frame_mean(image: Array) -> Array:
    """Average each sample of (batch, y, x, channel), giving (batch, 1, 1, 1)."""
    return lax.platform_dependent(
        image, cpu=reductions.compute_frame_mean, default=partial(jnp.mean, axis=(1, 2, 3), keepdims=True)
    )


@partial(jax.jit, static_argnames="axis")
def sum_short_axis(array: Array, axis: int) -> Array:
    """Sum over an `axis` of at most a few dozen entries, and keep it with length 1."""
    return lax.platform_dependent(
        array,
        cpu=partial(reductions.sum_short_axis, axis=axis),
        default=partial(jnp.sum, axis=axis, dtype=jnp.result_type(array, 0), keepdims=True),
    )
