"""The layer that the generator and the discriminator have in common."""

from flax import linen as nn
from jax import Array

from uraft_jax.training.task import BATCH_AXIS


class Conv(nn.Module):  # the class name is part of the parameter names in stored weights
    """A convolution, followed by batch normalisation over the global batch if `batch_norm`."""

    channels: int
    kernel_size: int = 3
    stride: int = 1
    batch_norm: bool = False

    @nn.compact
    def __call__(self, features: Array, training: bool = False) -> Array:
        kernel_shape = (self.kernel_size, self.kernel_size)
        features = nn.Conv(self.channels, kernel_shape, self.stride, use_bias=not self.batch_norm)(features)
        if not self.batch_norm:
            return features
        return nn.BatchNorm(use_running_average=not training, momentum=0.9, axis_name=BATCH_AXIS)(features)
