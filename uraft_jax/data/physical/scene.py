"""The base class of physical flows: a stream function imaged at a random position, angle and magnification."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from uraft_jax.config.tables import require_positive
from uraft_jax.data.physical.pathlines import integrate_displacement
from uraft_jax.data.random_scalars import Range, ScalarSampler
from uraft_jax.errors import UraftError


class Scene(NamedTuple):
    """A flow in its own length units, with x downstream, y up and a maximum speed near 1."""

    stream: Callable[[Array, Array], Array]
    """The stream function of x and y. The velocity (d/dy, -d/dx) is divergence-free."""
    solid: Callable[[Array, Array], Array]
    """A function of x and y that is true inside walls and bodies."""
    centre: tuple[Array | float, Array | float]
    """x and y of the centre of the square region of interest."""
    side: float
    """The side length of that region."""


@dataclass(frozen=True)
class PhysicalFlow(ABC):
    """A `Flow` that is NaN inside solids. A subclass implements `scene`. Each range is sampled once per pair."""

    max_displacement: float = 10.0
    """The upper bound on the displacement magnitude, in pixels."""
    speed: Range = (0.25, 1.0)
    """The scene's maximum speed, as a fraction of `max_displacement`."""
    view: Range = (256.0, 384.0)
    """The scene's side length in pixels. A smaller frame shows a random part; a larger one is centred on it."""
    any_direction: bool = True
    """Whether to rotate and mirror the scene at random. If false, it flows to the right, with its floor below."""

    def __post_init__(self) -> None:
        require_positive(self, "max_displacement")
        if not 0 <= self.speed[0] <= self.speed[1] <= 1:
            raise UraftError(f"speed must satisfy 0 <= min <= max <= 1; got {list(self.speed)}")
        if not 0 < self.view[0] <= self.view[1]:
            raise UraftError(f"view must satisfy 0 < min <= max; got {list(self.view)}")

    @abstractmethod
    def scene(self, key: Array, sampler: ScalarSampler) -> Scene:
        """Sample one instance of the flow.

        Args:
            key: The random key for arrays.
            sampler: The source of random scalars.

        Returns:
            The stream function, the solid region and the region of interest.
        """

    def sample_velocity(self, key: Array, height: int, width: int) -> tuple[Array, Array]:
        """Sample the (y, x, 2) velocity in pixels per frame interval (0 in solids) and a (y, x, 1) solid mask."""
        sampler_key, scene_key = jax.random.split(key)
        sampler = ScalarSampler(sampler_key)
        scene, view = self.scene(scene_key, sampler), sampler.log_uniform(*self.view)
        cos, sin, mirror = (
            (*sampler.direction(), 2 * sampler.bernoulli(0.5) - 1) if self.any_direction else (1, 0, 1)
        )

        def sample_offsets(size: int) -> Array:
            return jnp.arange(size) - (size - 1) / 2 + sampler.uniform(-0.5, 0.5) * jnp.maximum(view - size, 0)

        right, down = jnp.meshgrid(sample_offsets(width), sample_offsets(height))
        x = scene.centre[0] + (right * cos + down * sin) * scene.side / view
        y = scene.centre[1] + (right * sin - down * cos) * scene.side / view * mirror
        differentiate_stream = jax.linearize(scene.stream, x, y)[1]
        streamwise, normal = (
            differentiate_stream(0 * x, 1 + 0 * y),
            -differentiate_stream(1 + 0 * x, 0 * y) * mirror,
        )
        solid = scene.solid(x, y)[..., None]
        velocity = jnp.stack([streamwise * cos + normal * sin, streamwise * sin - normal * cos], -1)
        velocity = jnp.where(solid, 0, velocity * sampler.uniform(*self.speed))
        max_magnitude = jnp.sqrt(jnp.square(velocity).sum(-1).max())
        return velocity * self.max_displacement / jnp.maximum(max_magnitude, 1), solid

    def __call__(self, key: Array, height: int, width: int) -> Array:
        """Sample a (height, width, 2) displacement field in pixels, at the midpoint and NaN in solids."""
        velocity, solid = self.sample_velocity(key, height, width)
        return jnp.where(solid, jnp.nan, integrate_displacement(velocity))
