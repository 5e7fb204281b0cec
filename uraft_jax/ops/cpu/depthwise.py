"""A 3 x 3 depthwise convolution as sums of shifted slices: XLA's grouped convolution is far slower on the CPU."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from uraft_jax.ops.cpu.barrier import insert_barrier


def _slice_taps(planes: Array, dilation: int) -> list[Array]:
    """Slice the zero-padded `planes` at each of the nine taps, in row-major order."""
    height, width = planes.shape[2:]
    padded = insert_barrier(jnp.pad(planes, ((0, 0), (0, 0), (dilation, dilation), (dilation, dilation))))
    starts = range(0, 3 * dilation, dilation)
    return [padded[..., top : top + height, left : left + width] for top in starts for left in starts]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(planes: Array, kernel: Array, dilation: int) -> Array:
    """Correlate (batch, channel, y, x) with `kernel` (9, channel), taps in row-major order, with zero padding."""
    views = _slice_taps(planes, dilation)
    return insert_barrier(
        jnp.asarray(sum(tap[:, None, None] * view for tap, view in zip(kernel, views, strict=True)))
    )


def _convolve_forward(planes: Array, kernel: Array, dilation: int) -> tuple[Array, tuple[Array, Array]]:
    return convolve(planes, kernel, dilation), (planes, kernel)


def _convolve_backward(dilation: int, residuals: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    """Compute both gradients by slicing the cotangent; JAX's own transpose would pad each of the nine slices."""
    planes, kernel = residuals
    products = (
        insert_barrier((view * planes).reshape(*planes.shape[:2], -1)) for view in _slice_taps(cotangent, dilation)
    )
    kernel_gradient = jnp.stack([insert_barrier(product.sum(-1)) for product in products]).sum(1)
    return convolve(cotangent, kernel[::-1], dilation), kernel_gradient[::-1]


convolve.defvjp(_convolve_forward, _convolve_backward)
