"""A polynomial sine, because XLA's CPU backend does not vectorise its own."""

import jax.numpy as jnp
from jax import Array


def approximate_sine(cycles: Array) -> Array:
    """Approximate sin(2 pi `cycles`) to within 0.0011 by two nested parabolas."""
    phase = cycles - jnp.floor(cycles + 0.5)
    parabola = 16 * phase * (0.5 - jnp.abs(phase))
    return parabola * (0.775 + 0.225 * jnp.abs(parabola))
