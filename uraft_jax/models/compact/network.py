"""`compact`: a recurrent network small enough for a laptop, for frames of any size.

It searches a wide range on frames binned 4 x 4, updates that estimate on frames binned 4 x 4 and 2 x 2, and
refines it at full resolution. Each stage keeps one vector and one hidden state for each cell of its pixels.
"""

from operator import itemgetter
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.config.tables import require_at_least
from uraft_jax.contracts import Iterate, Prediction
from uraft_jax.errors import UraftError
from uraft_jax.models.compact.coarse_update import CoarseUpdate
from uraft_jax.models.compact.state import State
from uraft_jax.models.compact.variational_refinement import VariationalRefinement
from uraft_jax.ops.contrast import build_pyramid, build_search_images
from uraft_jax.ops.filters import build_identity_kernel, filter_by_fft
from uraft_jax.ops.halfway import compute_splines
from uraft_jax.ops.lucas_kanade import HALO
from uraft_jax.ops.resize import pad_to_multiple, upsample_from_logarithm, upsample_planes
from uraft_jax.ops.search import search_displacement

CELL_SIZE = 4
_SEARCH_BINNING = 4
_SEARCH_CELL_SIZE = 8  # binned pixels


class Compact(nn.Module):
    """The coarse-to-fine network of the shipped models.

    Raises:
        UraftError: If a field is out of range.
    """

    width: int = 48
    """Channels of the hidden state."""
    search: int = 32
    """The largest displacement searched for along each axis, in pixels; 0 starts from zero flow."""
    track_iterations: tuple[int, int] = (2, 1)
    """Coarse updates on frames binned 4 x 4, then 2 x 2."""
    fit_iterations: int = 3
    """Variational refinements at full resolution, with one vector for 4 x 4 pixels."""
    detail_iterations: int = 0
    """Further refinements with one vector for 2 x 2 pixels; each costs four times as much."""
    solver_iterations: int = 6
    """Conjugate-gradient iterations in each refinement."""
    uncertainty: bool = False
    """Whether to predict an uncertainty. Only the supervised objective trains it."""
    prefilter: int = 0
    """The side of a fixed kernel applied to the frames first, an odd number; 0 for none. Fine-tuning fits one."""
    unroll: bool = True
    """Unrolled iterations make the gradient a third faster; a loop compiles sooner. The results agree."""
    anchor: Literal["midpoint"] = "midpoint"

    def __post_init__(self) -> None:
        require_at_least(1, self, "width", "fit_iterations", "solver_iterations")
        require_at_least(0, self, "search", "detail_iterations", "prefilter")
        if self.prefilter and self.prefilter % 2 == 0:
            raise UraftError(f"prefilter must be odd or 0; got {self.prefilter}")
        if min(self.track_iterations) < 0:
            raise UraftError(f"each of track_iterations must be at least 0; got {self.track_iterations}")
        super().__post_init__()

    @nn.compact
    def __call__(
        self, frame_a: Array, frame_b: Array, visible: Array | None = None, *, truncate_gradient: bool = True
    ) -> Prediction:
        """Estimate the displacement from `frame_a` to `frame_b`.

        Args:
            frame_a: (batch, y, x, 1) floating-point intensities of any gain and offset.
            frame_b: The second frames, likewise.
            visible: (batch, y, x, 1), 0 at the midpoint positions that the refinement must not use.
            truncate_gradient: Whether to stop the gradient at each iterate and at the prefilter's kernel, as
                training needs. With False the gradient is exact. The prediction is the same.

        Returns:
            The iterates in pixels, anchored at the midpoint, and the uncertainty if the network predicts one.
        """
        height, width = frame_a.shape[1:3]

        def crop_to_frame(planes: Array, scale: int) -> Array:
            return jnp.moveaxis(planes, 1, -1)[:, : -(-height // scale), : -(-width // scale)]

        def get_grid_shape(cell_size: int) -> tuple[int, int]:
            """Count the rows and columns of cells, rounded up to the even numbers that `LightGRU` needs."""
            return -(-height // (2 * cell_size)) * 2, -(-width // (2 * cell_size)) * 2

        frames = jnp.concatenate([frame_a, frame_b])
        if self.prefilter:
            kernel = self.param("prefilter", lambda _: build_identity_kernel(self.prefilter))
            frames = filter_by_fft(frames, lax.stop_gradient(kernel) if truncate_gradient else kernel)
        frames, half, quarter = pyramid = build_pyramid(frames)
        state, iterates = self._initialise_state(build_search_images(pyramid)), []

        coarse_update = CoarseUpdate(CELL_SIZE, truncate_gradient, name="track")
        for binning, level, count in zip((4, 2), (quarter, half), self.track_iterations, strict=True):
            scale = binning * CELL_SIZE
            if count:
                state, flows = self._run_iterations(coarse_update, count, state, compute_splines(level))
                iterates += [Iterate(binning * crop_to_frame(flow, scale), scale) for flow in flows]
            state = state.refine_grid(2, *get_grid_shape(scale // 2))

        splines = compute_splines(frames)
        if visible is not None:  # enough padding for every grid of cells, with its halo
            visible = jnp.pad(visible, ((0, 0), *[(HALO, HALO + 2 * CELL_SIZE)] * 2, (0, 0)))
        refinement = VariationalRefinement(CELL_SIZE, self.solver_iterations, truncate_gradient, name="fit")
        state, outputs = self._run_iterations(refinement, self.fit_iterations, state, splines, visible)
        refined = [(flow, refinement.cell_size) for flow, _ in outputs]
        if self.detail_iterations:
            refinement = VariationalRefinement(
                CELL_SIZE // 2, self.solver_iterations, truncate_gradient, name="detail"
            )
            state = state.refine_grid(1, *get_grid_shape(refinement.cell_size))
            _, outputs = self._run_iterations(refinement, self.detail_iterations, state, splines, visible)
            refined += [(flow, refinement.cell_size) for flow, _ in outputs]

        iterates += [Iterate(crop_to_frame(upsample_planes(flow, cell_size, 6), 1)) for flow, cell_size in refined]
        _, log_sigma = outputs[-1]
        sigma = crop_to_frame(upsample_from_logarithm(log_sigma, refinement.cell_size), 1)
        return Prediction(tuple(iterates), self.anchor, sigma if self.uncertainty else None)

    def _run_iterations(
        self, step: nn.Module, count: int, state: State, *inputs: object
    ) -> tuple[State, list[Any]]:
        """Run `step` `count` times, and return the last state and each iteration's output."""
        if self.unroll or self.is_initializing():
            outputs = []
            for _ in range(count):
                state, output = step(state, *inputs)
                outputs.append(output)
            return state, outputs
        loop = nn.scan(
            lambda step, state: step(state, *inputs),
            variable_broadcast="params",
            length=count,
            check_constancy_invariants=False,
        )
        state, stacked = loop(step, state)
        return state, [jax.tree.map(itemgetter(i), stacked) for i in range(count)]

    def _initialise_state(self, search_images: Array) -> State:
        """Build a zero hidden state, with the flow of the correlation search."""
        a, b = jnp.split(pad_to_multiple(search_images, _SEARCH_CELL_SIZE, "constant"), 2)
        batch_size, grid_shape = len(a), (a.shape[1] // CELL_SIZE, a.shape[2] // CELL_SIZE)
        # Under `shard_map`, `zeros_like` varies over the same mesh axes as the frames, as a loop's carry must.
        hidden, flow = (jnp.zeros_like(a, shape=(batch_size, width, *grid_shape)) for width in (self.width, 2))
        if self.search:
            radius = -(-self.search // _SEARCH_BINNING)
            flow = upsample_planes(search_displacement(a, b, radius, _SEARCH_CELL_SIZE), 2, 2)
        return State(hidden, flow)
