"""Wall-bounded flows. The laminar layer is Blasius's solution; the turbulent flows are kinematic models."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from uraft_jax.config.tables import require_at_least
from uraft_jax.data.physical.periodic import sample_eddy_stream
from uraft_jax.data.physical.profiles import build_turbulent_profile, solve_blasius
from uraft_jax.data.physical.scene import PhysicalFlow, Scene
from uraft_jax.data.random_scalars import ScalarSampler

_EDDY_PERIOD = (5.0, 2.5)  # streamwise and wall-normal, in layer thicknesses: the shear elongates the eddies
_EDDY_SPEED = 1.8  # friction velocities
_BUFFER_LAYER = 30.0  # wall units
_PEAK_TO_MEAN_SPEED = 1.2  # the maximum speed divided by that of the mean flow


@dataclass(frozen=True)
class LaminarLayer(PhysicalFlow):
    """The boundary layer on a flat plate, of thickness 1 at x = 0."""

    def scene(self, key: Array, sampler: ScalarSampler) -> Scene:
        leading_edge_distance = sampler.log_uniform(3, 30)

        def evaluate_stream(x: Array, y: Array) -> Array:
            thickness = jnp.sqrt(jnp.maximum(1 + x / leading_edge_distance, 0.05))
            return thickness * solve_blasius()(y / thickness)

        return Scene(evaluate_stream, lambda _, y: y < 0, (0.0, 0.75), 1.5)


@dataclass(frozen=True)
class _WallTurbulence(PhysicalFlow):
    friction_reynolds: float = 180.0
    """The layer's thickness, or the channel's half height, in wall units."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(50, self, "friction_reynolds")

    def compute_wall_damping(self, distance: Array) -> Array:
        """Return a factor that falls from 1 to 0 at the wall, with zero slope there so that eddies do not slip."""
        return 1 - jnp.exp(-jnp.square(jnp.minimum(distance * self.friction_reynolds / _BUFFER_LAYER, 5)))


@dataclass(frozen=True)
class TurbulentLayer(_WallTurbulence):
    """The law of the wall and of the wake, with random eddies damped at the wall and above height 1."""

    def scene(self, key: Array, sampler: ScalarSampler) -> Scene:
        mean, friction = build_turbulent_profile(self.friction_reynolds, wake=0.5)
        eddies = sample_eddy_stream(key)
        period_x, period_y = _EDDY_PERIOD

        def evaluate_stream(x: Array, y: Array) -> Array:
            strength = _EDDY_SPEED * friction * self.compute_wall_damping(y) / (1 + y**6)
            return (mean(y) + strength * period_y * eddies(x / period_x, y / period_y)) / _PEAK_TO_MEAN_SPEED

        return Scene(evaluate_stream, lambda _, y: y < 0, (0.0, 0.75), 1.5)


@dataclass(frozen=True)
class Channel(_WallTurbulence):
    """The law of the wall from y = 0 and from y = 2, with random eddies damped at both."""

    def scene(self, key: Array, sampler: ScalarSampler) -> Scene:
        mean, friction = build_turbulent_profile(self.friction_reynolds, wake=0.0)
        eddies = sample_eddy_stream(key)
        period_x, period_y = _EDDY_PERIOD

        def evaluate_stream(x: Array, y: Array) -> Array:
            flux = jnp.where(y < 1, mean(y), 2 * mean(jnp.ones(())) - mean(2 - y))
            strength = _EDDY_SPEED * friction * self.compute_wall_damping(y) * self.compute_wall_damping(2 - y)
            return (flux + strength * period_y * eddies(x / period_x, y / period_y)) / _PEAK_TO_MEAN_SPEED

        return Scene(evaluate_stream, lambda _, y: (y < 0) | (y > 2), (0.0, 1.0), 2.0)


@dataclass(frozen=True)
class WavyChannel(Channel):
    """A `Channel` mapped onto a sinusoidal floor, with reverse flow behind each crest."""

    def scene(self, key: Array, sampler: ScalarSampler) -> Scene:
        flat_scene, wavenumber = super().scene(key, sampler), 2 * jnp.pi / sampler.uniform(1.6, 2.4)
        amplitude, backflow = 0.1 * jnp.pi / wavenumber, sampler.uniform(1.2, 1.6)

        def compute_height(x: Array, y: Array) -> Array:
            """Map y to 0 on the floor and 2 on the ceiling."""
            floor = amplitude * (1 + jnp.cos(wavenumber * x))
            return 2 * (y - floor) / (2 - floor)

        def evaluate_stream(x: Array, y: Array) -> Array:
            wall_distance, lee = compute_height(x, y), jnp.square((1 - jnp.cos(wavenumber * x + 0.6)) / 2)
            bubble = backflow * lee * jnp.exp(-jnp.square(jnp.minimum(wall_distance / 0.25, 5)))
            return flat_scene.stream(x, wall_distance) * (1 - bubble) / (1 + amplitude)

        return Scene(
            evaluate_stream,
            lambda x, y: flat_scene.solid(x, compute_height(x, y)),
            (sampler.uniform(0, 2), 1.0),
            2.0,
        )
