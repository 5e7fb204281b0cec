"""Sample many random scalars from one key.

Each `jax.random` call compiles to its own loop. A sample needs dozens of scalars, so one call generates them all.
"""

import jax
import jax.numpy as jnp
from jax import Array

Range = tuple[float, float]
_CAPACITY = 64


class ScalarSampler:
    """Samples independent scalars. The same key and the same call order give the same values."""

    def __init__(self, key: Array) -> None:
        self._uniforms = jax.random.uniform(key, (_CAPACITY,))
        self._unused_indices = list(range(_CAPACITY))

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Array:
        """Sample uniformly between `low` and `high`."""
        return low + (high - low) * self._uniforms[self._unused_indices.pop()]

    def log_uniform(self, low: float, high: float) -> Array:
        """Sample between `low` and `high`, uniformly in the logarithm."""
        return low * (high / low) ** self.uniform()

    def bernoulli(self, probability: float | Array) -> Array:
        """Sample 1.0 with `probability`, and 0.0 otherwise."""
        return (self.uniform() < probability).astype(jnp.float32)

    def direction(self) -> tuple[Array, Array]:
        """Sample the cosine and sine of an angle. Half of the angles are axis-aligned, like most experiments."""
        angle = self.uniform(0, 4)
        angle = jnp.where(self.bernoulli(0.5), jnp.floor(angle), angle) * jnp.pi / 2
        return jnp.cos(angle), jnp.sin(angle)
