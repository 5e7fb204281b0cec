"""The lightweight recurrent unit of `compact`, built of depthwise-separable convolutions."""

from typing import Any, ClassVar

import flax.linen as nn
from flax.linen.dtypes import promote_dtype
from jax import Array

from uraft_jax.ops.activations import apply_relu, update_hidden_planes
from uraft_jax.ops.convolution import convolve_depthwise, convolve_pointwise
from uraft_jax.ops.fusion import concatenate
from uraft_jax.ops.resize import double_planes, pool_planes


class Depthwise(nn.Module):
    """A learned 3 x 3 filter for each channel of (batch, channel, y, x)."""

    dilation: int = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        # Stored at a third of its magnitude, so that the optimiser's step size suits it as it does other kernels.
        kernel = 3 * self.param("kernel", nn.initializers.normal(1 / 9), (9, x.shape[1]))
        return convolve_depthwise(x, kernel + 1 / 9, self.dilation)


class Pointwise(nn.Module):
    """`nn.Dense` over the channel axis of (batch, channel, y, x)."""

    width: int
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init
    dtype: Any = None
    follows_precision: ClassVar[bool] = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (x.shape[1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        x, kernel = promote_dtype(x, kernel, dtype=self.dtype)
        return convolve_pointwise(x, kernel, bias)


class LightGRU(nn.Module):
    """A gated update with a receptive field of 3 x 3 cells at full resolution, and 14 x 14 at half resolution."""

    output_width: int

    @nn.compact
    def __call__(self, hidden: Array, inputs: list[Array]) -> tuple[Array, Array]:
        """Update the hidden state.

        Args:
            hidden: (batch, width, y, x), with even y and x.
            inputs: Arrays (batch, channel, y, x).

        Returns:
            The next hidden state, and outputs (batch, output_width, y, x), which are near zero at initialisation.
        """
        width = hidden.shape[1]

        def convolve_separably(name: str, x: Array, dilation: int = 1) -> Array:
            return Pointwise(width, name=name)(Depthwise(dilation, name=f"{name}_filter")(x))

        x = apply_relu(Pointwise(width, name="read")(concatenate([hidden, *inputs], 1)))
        coarse = apply_relu(convolve_separably("far", pool_planes(x, 2)))
        coarse = Pointwise(width, name="spread")(coarse + nn.relu(convolve_separably("farther", coarse, 2)))
        x = apply_relu(x + convolve_separably("near", x) + double_planes(coarse))
        hidden = update_hidden_planes(hidden, Pointwise(2 * width, name="gates")(x))
        return hidden, Pointwise(self.output_width, nn.initializers.normal(0.01), name="write")(hidden + x)
