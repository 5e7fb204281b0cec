"""One iteration of `compact` on binned frames, which corrects errors of several pixels."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.models.compact.features import average_quadrants, encode_moments
from uraft_jax.models.compact.light_gru import LightGRU
from uraft_jax.models.compact.state import State
from uraft_jax.ops.activations import compress_range
from uraft_jax.ops.filters import crop_halo, get_shifted_views
from uraft_jax.ops.halfway import warp_to_midpoint
from uraft_jax.ops.lucas_kanade import HALO, compute_coarse_moments
from uraft_jax.ops.resize import pool_blocks, upsample_planes
from uraft_jax.ops.search import build_cost_volume, centre_costs

_COST_RADIUS = 2  # binned pixels
_MAX_UPDATE = 6.0  # binned pixels
_NEIGHBOUR_OFFSETS = ((0, 1), (0, -1), (1, 0), (-1, 0))


class CoarseUpdate(nn.Module):
    """Reads a small cost volume around the current flow and adds an update. One instance serves every level."""

    cell_size: int
    """The flow has one vector for this many binned pixels along each axis."""
    truncate_gradient: bool = True
    """Whether the incoming flow counts as a constant in the gradient."""

    @nn.compact
    def __call__(self, state: State, splines: tuple[Array, Array]) -> tuple[State, Array]:
        """Return the next state, and its flow again for `nn.scan` to stack."""
        flow = lax.stop_gradient(state.flow) if self.truncate_gradient else state.flow
        aligned = warp_to_midpoint(
            *splines, upsample_planes(flow, self.cell_size, 2, HALO // self.cell_size), -HALO
        )
        a, b, inside = (crop_halo(array, HALO) for array in aligned)
        costs = build_cost_volume(
            a * inside, b * inside, _COST_RADIUS, self.cell_size, lambda x, y: jnp.abs(x - y)
        )
        shifted_flow = get_shifted_views(flow.reshape(-1, *flow.shape[2:], 1), 1)
        inputs = [
            *encode_moments(average_quadrants(compute_coarse_moments(aligned, self.cell_size))),
            2 * centre_costs(costs),
            jnp.moveaxis(pool_blocks(inside, self.cell_size), -1, 1),
            *(
                compress_range(4 * (shifted_flow(*offset).reshape(flow.shape) - flow))
                for offset in _NEIGHBOUR_OFFSETS
            ),
        ]
        hidden, update = LightGRU(output_width=2, name="gru")(state.hidden, inputs)
        flow += _MAX_UPDATE * jnp.tanh(update / _MAX_UPDATE)
        return State(hidden, flow), flow
