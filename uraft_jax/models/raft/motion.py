"""The motion encoder: features of the current flow and its correlations, for the recurrent update."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from uraft_jax.models.conv import Conv


class MotionEncoder(nn.Module):
    """Maps correlations (batch, y, x, channel) and their flow (batch, y, x, 2) to `output_width` channels."""

    correlation_widths: tuple[int, int] = (256, 192)
    flow_widths: tuple[int, int] = (128, 64)
    output_width: int = 128
    """The last two channels are the flow itself."""

    @nn.compact
    def __call__(self, correlations: Array, flow: Array) -> Array:
        def apply_layer(features: Array, width: int, size: int, name: str) -> Array:
            return nn.relu(Conv(width, (size, size), name=name)(features))

        correlation_features = apply_layer(correlations, self.correlation_widths[0], 1, "correlation_0")
        correlation_features = apply_layer(correlation_features, self.correlation_widths[1], 3, "correlation_1")
        flow_features = apply_layer(flow, self.flow_widths[0], 7, "flow_0")
        flow_features = apply_layer(flow_features, self.flow_widths[1], 3, "flow_1")
        joined = apply_layer(
            jnp.concatenate([correlation_features, flow_features], -1), self.output_width - 2, 3, "joined"
        )
        return jnp.concatenate([joined, flow], -1)
