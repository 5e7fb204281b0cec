"""The convolution layer of `raft32`."""

from typing import Any, ClassVar

import flax.linen as nn
from flax.linen.dtypes import promote_dtype
from jax import Array

from uraft_jax.ops.convolution import convolve_dense


class Conv(nn.Module):
    """`nn.Conv` with the same defaults and parameters, computed by `convolve_dense`."""

    features: int
    kernel_size: tuple[int, int]
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init
    dtype: Any = None
    follows_precision: ClassVar[bool] = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (*self.kernel_size, x.shape[-1], self.features))
        x = convolve_dense(*promote_dtype(x, kernel, dtype=self.dtype))
        return x + self.param("bias", nn.initializers.zeros, (self.features,)) if self.use_bias else x
