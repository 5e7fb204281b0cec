"""A minimum and a maximum whose gradients are always finite.

JAX's own derivative divides by the number of entries that equal the extremum. XLA may recompute the operand in
another fusion, with other rounding; then no entry is equal and the gradient is NaN. These select one by index.
"""

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_jvp
def compute_minimum(x: Array) -> Array:
    """Compute the minimum over the last axis, and keep that axis with length 1."""
    return x.min(-1, keepdims=True)


@jax.custom_jvp
def compute_maximum(x: Array) -> Array:
    """Compute the maximum over the last axis, and keep that axis with length 1."""
    return x.max(-1, keepdims=True)


compute_minimum.defjvps(lambda tangent, _, x: jnp.take_along_axis(tangent, x.argmin(-1, keepdims=True), -1))
compute_maximum.defjvps(lambda tangent, _, x: jnp.take_along_axis(tangent, x.argmax(-1, keepdims=True), -1))
