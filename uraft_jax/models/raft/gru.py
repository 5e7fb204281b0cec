"""The convolutional gated recurrent unit of `raft32`."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from uraft_jax.models.conv import Conv
from uraft_jax.ops.activations import apply_gated_update


class ConvGRU(nn.Module):
    """A convolutional GRU whose input is a fixed context and a changing motion, all (batch, y, x, channel).

    The textbook form convolves (hidden, context, motion) three times, for the update gate, the reset gate
    and the candidate. Here the same kernels are grouped by their input, with their outputs in that order.
    So each input is read once, and the context once for all iterations: see `project_context`.
    """

    width: int
    kernel_size: tuple[int, int] = (3, 3)

    def setup(self) -> None:
        # Three convolutions add up to each gate, so each is initialised with a third of the variance.
        kernel_init = nn.initializers.variance_scaling(1 / 3, "fan_in", "truncated_normal")
        create_conv = partial(Conv, kernel_size=self.kernel_size, kernel_init=kernel_init)
        self.from_context = create_conv(3 * self.width)
        self.from_motion = create_conv(3 * self.width, use_bias=False)
        self.from_hidden = create_conv(2 * self.width, use_bias=False)
        self.from_reset_hidden = create_conv(self.width, use_bias=False)

    def project_context(self, context: Array) -> Array:
        """Compute the context's contribution to both gates and to the candidate: (batch, y, x, 3 width)."""
        return self.from_context(context)

    def __call__(self, hidden: Array, projected_context: Array, motion: Array) -> Array:
        """Compute the next hidden state, (batch, y, x, width)."""
        gates, candidate = jnp.split(projected_context + self.from_motion(motion), [2 * self.width], -1)
        update, reset = jnp.split(gates + self.from_hidden(hidden), 2, -1)
        return apply_gated_update(hidden, update, candidate + self.from_reset_hidden(nn.sigmoid(reset) * hidden))


class SeparableConvGRU(nn.Module):
    """A 1 x 5 `ConvGRU` followed by a 5 x 1 one, with the same interface."""

    width: int = 128

    def setup(self) -> None:
        self.along_x = ConvGRU(self.width, (1, 5))
        self.along_y = ConvGRU(self.width, (5, 1))

    def project_context(self, context: Array) -> tuple[Array, Array]:
        """Compute the context's contribution to each of the two units."""
        return self.along_x.project_context(context), self.along_y.project_context(context)

    def __call__(self, hidden: Array, projected_context: tuple[Array, Array], motion: Array) -> Array:
        """Compute the next hidden state, (batch, y, x, width)."""
        return self.along_y(self.along_x(hidden, projected_context[0], motion), projected_context[1], motion)
