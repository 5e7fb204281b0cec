"""Kinematic models of separated flows: divergence-free and no-slip, but not solutions of an equation of motion."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from uraft_jax.data.physical.scene import PhysicalFlow, Scene
from uraft_jax.data.random_scalars import ScalarSampler

_STREET_SPACING_RATIO = 0.281  # von Karman's stable ratio of row distance to streamwise vortex spacing


def _evaluate_gaussian(x: Array) -> Array:
    # The clamp avoids denormal products, which are slow.
    return jnp.exp(-jnp.minimum(jnp.square(x), 30))


@dataclass(frozen=True)
class Backstep(PhysicalFlow):
    """Poiseuille flow over a step of height 1 at x = 0, with a separation bubble, into a channel of height 2."""

    def scene(self, key: Array, sampler: ScalarSampler) -> Scene:
        bubble_length, backflow = sampler.uniform(3, 7), sampler.uniform(0.8, 1.8)

        def evaluate_stream(x: Array, y: Array) -> Array:
            downstream = jnp.maximum(x, 0)
            onset = 1 - _evaluate_gaussian(downstream / 0.7)
            dividing_height = _evaluate_gaussian(downstream / bubble_length)
            thickness = 1e-3 + 0.15 * onset

            def compute_height_above(height: Array | float) -> Array:
                return thickness * jnp.logaddexp(0, (height - dividing_height) / thickness)

            floor, ceiling = compute_height_above(0), compute_height_above(2)
            height_fraction = (compute_height_above(y) - floor) / (ceiling - floor)
            bubble = backflow * onset * dividing_height**2 * y**2 * (1 - y / 2) ** 6
            return (height_fraction**2 * (3 - 2 * height_fraction) - bubble) / 1.5

        def is_solid(x: Array, y: Array) -> Array:
            return (y < jnp.where(x < 0, 1, 0)) | (y > 2)

        return Scene(evaluate_stream, is_solid, (bubble_length * sampler.uniform() ** 2, 1.0), 2.0)


@dataclass(frozen=True)
class Cylinder(PhysicalFlow):
    """Potential flow round a cylinder of radius 1, with a boundary layer, a bubble and a vortex street."""

    def scene(self, key: Array, sampler: ScalarSampler) -> Scene:
        wavenumber, phase = 2 * jnp.pi / sampler.uniform(7, 11), sampler.uniform(0, 2 * jnp.pi)
        layer_thickness, strength = sampler.uniform(0.3, 0.6), sampler.uniform(0.15, 0.35)
        concentration = sampler.uniform(0.4, 0.85)

        def evaluate_vortex_row(x: Array, y: Array, side: int) -> Array:
            """Evaluate the stream function of a row of Stuart vortices, which have smooth cores."""
            distance = jnp.clip(wavenumber * y - side * jnp.pi * _STREET_SPACING_RATIO, -30, 30)
            return side * jnp.log(jnp.cosh(distance) - side * concentration * jnp.cos(wavenumber * x + phase))

        def evaluate_stream(x: Array, y: Array) -> Array:
            radius = jnp.sqrt(x**2 + y**2 + 1e-6)
            no_slip = jnp.tanh((radius - 1) / layer_thickness)
            street = (
                (evaluate_vortex_row(x, y, 1) + evaluate_vortex_row(x, y, -1))
                * (1 - _evaluate_gaussian(jnp.maximum(x, 0) / 4))
                * _evaluate_gaussian(y / 8)
            )
            bubble = y * _evaluate_gaussian(y) * _evaluate_gaussian((x - 1.8) / 1.6)
            wake = strength / wavenumber * street - bubble
            return no_slip * (y * (1 - radius**-2) + no_slip * wake) / 1.6

        return Scene(evaluate_stream, lambda x, y: x**2 + y**2 < 1, (sampler.uniform(3, 9), 0.0), 14.0)
