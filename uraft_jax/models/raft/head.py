"""The head that computes a flow update from a hidden state."""

import flax.linen as nn
from jax import Array

from uraft_jax.models.conv import Conv

# Updates accumulate over the iterations, so an untrained network starts near zero flow only if each is small.
_OUTPUT_INIT = nn.initializers.variance_scaling(0.01, "fan_in", "truncated_normal")


class FlowHead(nn.Module):
    """Two 3 x 3 convolutions: (batch, y, x, channel) to (batch, y, x, output_width)."""

    width: int
    output_width: int = 2

    @nn.compact
    def __call__(self, hidden: Array) -> Array:
        features = nn.relu(Conv(self.width, (3, 3), name="hidden")(hidden))
        return Conv(self.output_width, (3, 3), kernel_init=_OUTPUT_INIT, name="output")(features)
