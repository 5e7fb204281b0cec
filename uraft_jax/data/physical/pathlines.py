"""Integrate a velocity field along particle pathlines to obtain displacements."""

import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.ops.sampling import warp_image

_SUBSTEP_COUNT = 2  # of fourth-order Runge-Kutta, from the middle of the interval to either frame
_FIXED_POINT_ITERATIONS = 3


def integrate_displacement(velocity: Array) -> Array:
    """Compute particle displacements over one frame interval.

    Args:
        velocity: (y, x, 2) steady velocity in pixels per frame interval.

    Returns:
        (y, x, 2) chords in pixels from the frame-A to the frame-B position, anchored at each chord's midpoint.
    """
    substep_velocities = jnp.stack([-velocity, velocity]) / (2 * _SUBSTEP_COUNT)
    nodes, weights = jnp.array([[0, 0.5, 0.5, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6]])

    def take_substep(_: int, start: Array) -> Array:
        def evaluate_stage(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            slope = warp_image(substep_velocities, start + nodes[index] * state[0])
            return slope, state[1] + weights[index] * slope

        return lax.fori_loop(0, 4, evaluate_stage, (start, start))[1]

    to_a, to_b = lax.fori_loop(0, _SUBSTEP_COUNT, take_substep, jnp.zeros_like(substep_velocities))
    # A curved pathline misses its chord's midpoint, so iterate to the chord that is centred on each pixel.
    chords = jnp.concatenate([-(to_a + to_b) / 2, to_b - to_a], -1)[None]
    centred = lax.fori_loop(0, _FIXED_POINT_ITERATIONS, lambda _, last: warp_image(chords, last[..., :2]), chords)
    return centred[0, ..., 2:]
