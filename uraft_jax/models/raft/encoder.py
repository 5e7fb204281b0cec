"""The residual encoder that gives every pixel a feature vector. Nothing in it lowers the resolution."""

from functools import partial

import flax.linen as nn
from jax import Array, lax

from uraft_jax.models.conv import Conv

_Conv = partial(Conv, kernel_init=nn.initializers.variance_scaling(2.0, "fan_out", "normal"))


def normalise_instances(features: Array) -> Array:
    """Give each sample and channel of (batch, y, x, channel) mean 0 and variance 1 over y and x."""
    centred = features - features.mean((1, 2), keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean((1, 2), keepdims=True) + 1e-5)


class ResidualBlock(nn.Module):
    """Two normalised 3 x 3 convolutions and a 1 x 1 skip connection, with `width` output channels."""

    width: int

    @nn.compact
    def __call__(self, features: Array) -> Array:
        branch = nn.relu(normalise_instances(_Conv(self.width, (3, 3), name="first")(features)))
        branch = nn.relu(normalise_instances(_Conv(self.width, (3, 3), name="second")(branch)))
        return nn.relu(_Conv(self.width, (1, 1), name="skip")(features) + branch)


class Encoder(nn.Module):
    """Maps frames (batch, y, x, 1) to features (batch, y, x, output_width)."""

    widths: tuple[int, ...] = (64, 64, 96, 96, 128, 128)
    """One for each residual block. The 7 x 7 stem has the first."""
    output_width: int = 256

    @nn.compact
    def __call__(self, frames: Array) -> Array:
        features = nn.relu(normalise_instances(_Conv(self.widths[0], (7, 7), name="stem")(frames)))
        for index, width in enumerate(self.widths):
            features = ResidualBlock(width, name=f"block_{index}")(features)
        return _Conv(self.output_width, (1, 1), name="output")(features)
