"""The convolutions of the networks' layers. All correlate, with stride 1 and zero padding to the input's size."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.ops.cpu import depthwise, pointwise, winograd


@jax.jit
def convolve_dense(image: Array, kernel: Array) -> Array:
    """Convolve every input channel with every output channel's filter.

    Args:
        image: (batch, y, x, in).
        kernel: (rows, columns, in, out), of the dtype of `image`.

    Returns:
        (batch, y, x, out).
    """

    def convolve_directly(image: Array, kernel: Array) -> Array:
        return lax.conv_general_dilated(image, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))

    if not winograd.is_suitable(kernel):
        return convolve_directly(image, kernel)
    # An accelerator's library selects its own algorithm.
    return lax.platform_dependent(
        *_match_varying_axes(image, kernel), cpu=winograd.convolve, default=convolve_directly
    )


@partial(jax.jit, static_argnames="dilation")
def convolve_depthwise(planes: Array, kernel: Array, dilation: int = 1) -> Array:
    """Convolve each channel with its own 3 x 3 filter, at full precision on every platform.

    Args:
        planes: (batch, channel, y, x).
        kernel: (9, channel), with the taps in row-major order.
        dilation: The distance between taps.

    Returns:
        (batch, channel, y, x).
    """

    def convolve_grouped(planes: Array, kernel: Array) -> Array:
        return lax.conv_general_dilated(
            planes,
            kernel.T.reshape(-1, 1, 3, 3),
            (1, 1),
            "SAME",
            rhs_dilation=(dilation, dilation),
            feature_group_count=planes.shape[1],
            precision="highest",
        )

    dtype = jnp.result_type(planes, kernel)
    return lax.platform_dependent(
        *_match_varying_axes(planes.astype(dtype), kernel.astype(dtype)),
        cpu=partial(depthwise.convolve, dilation=dilation),
        default=convolve_grouped,
    )


@jax.jit
def convolve_pointwise(planes: Array, kernel: Array, bias: Array) -> Array:
    """Apply an affine map to the channels at each position.

    Args:
        planes: (batch, in, y, x).
        kernel: (in, out).
        bias: (out,).

    Returns:
        (batch, out, y, x).
    """

    def contract_channels(planes: Array, kernel: Array, bias: Array) -> Array:
        return jnp.einsum("biyx,io->boyx", planes, kernel) + bias[:, None, None]

    return lax.platform_dependent(planes, kernel, bias, cpu=pointwise.convolve, default=contract_channels)


def _match_varying_axes(*arrays: Array) -> list[Array]:
    """Make `arrays` vary over the same `shard_map` axes, as JAX does for the operands of its own primitives.

    A custom VJP needs it: otherwise the gradient of a replicated kernel is not summed over the devices.
    """
    varying = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    union = frozenset().union(*varying)
    return [
        lax.pcast(array, tuple(sorted(union - axes)), to="varying")
        for array, axes in zip(arrays, varying, strict=True)
    ]
