"""One iteration at full resolution: the network weights data and prior terms, and a solver fits the flow.

Where particles are and how reliable each is follows from local patterns, which a network learns quickly. Combining
them into a field is linear algebra, which a solver does more accurately and in far fewer operations.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.models.compact.features import average_quadrants, encode_moments
from uraft_jax.models.compact.light_gru import LightGRU
from uraft_jax.models.compact.state import State
from uraft_jax.models.compact.stencils import DIVERGENCE, IDENTITY, QUADRANTS, ROUGHNESS
from uraft_jax.ops.activations import compress_range, compute_bounded_exp
from uraft_jax.ops.filters import crop_halo
from uraft_jax.ops.fusion import split_axis, sum_short_axis
from uraft_jax.ops.halfway import estimate_particle_variance, warp_to_midpoint
from uraft_jax.ops.least_squares import (
    QuadraticTerm,
    apply_scalar_stencil,
    apply_stencil,
    build_interior_mask,
    solve_least_squares,
)
from uraft_jax.ops.lucas_kanade import HALO, blend_moments, compute_sharp_and_blurred_moments
from uraft_jax.ops.peak_locking import LOCKING_PERIODS, compute_locking_bias
from uraft_jax.ops.resize import pool_blocks, upsample_planes

_SIGNED_ROUGHNESS_COUNT = (
    6  # the network reads the sign of this many roughness responses, and the magnitude of all
)


class SolverCoefficients(NamedTuple):
    """The network's outputs for each cell, (batch, channel, y, x). Weights are logarithmic."""

    data_weight: Array
    """Of each quadrant's sharp and blurred moments."""
    gradient_gain: Array
    """Compensates for the gradients of very small particles, which finite differences underestimate."""
    locking_amplitude: Array
    """Of the peak-locking bias at each of `LOCKING_PERIODS`."""
    smoothness_weight: Array
    """Of each stencil of `ROUGHNESS`."""
    component_weight: Array
    """Scales the smoothness weights of u and of v separately."""
    divergence_weight: Array
    flow_update: Array
    """The network's own estimate of the update, in pixels before a tanh."""
    update_weight: Array
    """Of the distance from `flow_update`."""
    log_sigma: Array
    """The logarithm of the uncertainty, before an affine map."""


_CHANNEL_COUNTS = (8, 1, len(LOCKING_PERIODS), len(ROUGHNESS), 2, 1, 2, 1, 1)


class VariationalRefinement(nn.Module):
    """Warps the frames by the current flow, and adds the update that minimises a learned quadratic energy."""

    cell_size: int
    """The flow has one vector for this many pixels along each axis."""
    solver_iterations: int
    truncate_gradient: bool = True
    """Whether the incoming flow counts as a constant in the gradient."""

    @nn.compact
    def __call__(
        self, state: State, splines: tuple[Array, Array], visible: Array | None
    ) -> tuple[State, tuple[Array, Array]]:
        """Run one iteration.

        Args:
            state: The current state.
            splines: Frames A and B, from `compute_splines`.
            visible: (batch, y, x, 1), 0 at pixels to ignore. It starts `HALO` pixels above and left of the frames.

        Returns:
            The next state and, for `nn.scan` to stack, its flow and log sigma (batch, 1, y, x).
        """
        flow = lax.stop_gradient(state.flow) if self.truncate_gradient else state.flow
        dense_flow = upsample_planes(flow, self.cell_size, 6, HALO // self.cell_size)
        aligned = warp_to_midpoint(*splines, dense_flow, -HALO)
        valid = aligned.inside
        if visible is not None:
            valid *= visible[:, : valid.shape[1], : valid.shape[2]]
        variance = estimate_particle_variance(aligned)
        sharp, blurred = compute_sharp_and_blurred_moments(aligned, dense_flow, variance, valid, self.cell_size)

        roughness = [apply_stencil(stencil, flow) for stencil, _ in ROUGHNESS]
        divergence = apply_scalar_stencil(DIVERGENCE, flow)
        inputs = [
            *encode_moments(blurred),
            *encode_moments(average_quadrants(sharp)),
            jnp.moveaxis(pool_blocks(crop_halo(valid, HALO), self.cell_size), -1, 1),
            jnp.broadcast_to(2 * jnp.log(variance + 0.05), divergence.shape),
            *(compress_range(8 * response) for response in [*roughness[:_SIGNED_ROUGHNESS_COUNT], divergence]),
            *(1 + jnp.log(sum_short_axis(response**2, 1) + 1e-5) / 5 for response in [*roughness, divergence]),
        ]
        hidden, outputs = LightGRU(sum(_CHANNEL_COUNTS), name="gru")(state.hidden, inputs)
        coefficients = SolverCoefficients(*split_axis(outputs, _CHANNEL_COUNTS, 1))
        terms = [
            *build_data_terms(coefficients, flow, sharp, blurred),
            *build_prior_terms(coefficients, roughness, divergence),
        ]
        flow += solve_least_squares(terms, self.solver_iterations)
        return State(hidden, flow), (flow, 2 * coefficients.log_sigma - 2.5)


def build_data_terms(
    coefficients: SolverCoefficients, flow: Array, sharp: Array, blurred: Array
) -> list[QuadraticTerm]:
    """Build the data terms of the least-squares problem: the Lucas-Kanade equations of each quadrant of a cell."""
    moments = blend_moments(sharp, blurred, compute_bounded_exp(coefficients.data_weight, -1.4))
    gain = jnp.exp(0.5 * jnp.tanh(coefficients.gradient_gain))
    bias = compute_locking_bias(flow, coefficients.locking_amplitude)[:, :, None]
    diagonal, off_diagonal = moments[:, :2], moments[:, 2:3]
    rhs = gain[:, :, None] * moments[:, 3:5] - diagonal * bias - off_diagonal * bias[:, ::-1]
    return [
        QuadraticTerm(stencil, diagonal[:, :, i], off_diagonal[:, :, i], rhs[:, :, i])
        for i, stencil in enumerate(QUADRANTS)
    ]


def build_prior_terms(
    coefficients: SolverCoefficients, roughness: list[Array], divergence: Array
) -> list[QuadraticTerm]:
    """Build the terms that penalise the updated flow's roughness, divergence and distance from `flow_update`."""
    grid_shape, ones = divergence.shape[2:], jnp.ones((2, 1, 1))
    terms = []
    for i, (stencil, log_centre) in enumerate(ROUGHNESS):
        log_weight = coefficients.smoothness_weight[:, i : i + 1] + coefficients.component_weight / 2
        weight = compute_bounded_exp(log_weight, log_centre) * build_interior_mask(stencil, *grid_shape)
        terms.append(QuadraticTerm(stencil, weight, None, -weight * roughness[i]))
    weight = compute_bounded_exp(coefficients.divergence_weight, -2.0) * build_interior_mask(
        DIVERGENCE, *grid_shape
    )
    terms.append(QuadraticTerm(DIVERGENCE, ones * weight, weight, -ones * weight * divergence))
    weight = ones * compute_bounded_exp(coefficients.update_weight, -4.5)
    return [*terms, QuadraticTerm(IDENTITY, weight, None, weight * jnp.tanh(coefficients.flow_update))]
