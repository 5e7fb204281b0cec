"""The recurrent state of `compact`."""

from typing import NamedTuple

from jax import Array

from uraft_jax.ops.resize import double_planes, upsample_planes


class State(NamedTuple):
    """What `compact` carries from one iteration to the next, for each cell."""

    hidden: Array
    """(batch, width, y, x)."""
    flow: Array
    """(batch, 2, y, x), in pixels of the frames that the current stage reads."""

    def refine_grid(self, flow_scale: int, row_count: int, column_count: int) -> State:
        """Upsample to cells half as wide and crop the grid, for frames `flow_scale` times as large."""
        upsampled = double_planes(self.hidden), flow_scale * upsample_planes(self.flow, 2, 6)
        return State(*(planes[..., :row_count, :column_count] for planes in upsampled))
