"""Running a network made for small tiles on whole frames: overlapping tiles, pre-shifted and then blended."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uraft_jax.config.tables import require_at_least
from uraft_jax.contracts import Iterate, Prediction
from uraft_jax.errors import UraftError
from uraft_jax.inference.whole_frame import apply_network
from uraft_jax.models.raft.network import Raft32
from uraft_jax.models.weights import Params
from uraft_jax.ops.anchor import convert_anchor
from uraft_jax.ops.contrast import build_pyramid
from uraft_jax.ops.resize import pad_to_multiple, upsample_blocks
from uraft_jax.ops.sampling import compute_linear_weights, interpolate_image, warp_image
from uraft_jax.ops.search import search_displacement

_COARSE_CELL = 16  # pixels of the frame for each vector of `estimate_coarse_flow`
_GROUP_PIXELS = 8 * 32 * 32  # tiles run in groups of about this area, which bounds the memory
_MAX_STORED_PIXELS = 64 * 64  # pixels of a tile whose correlation volume is stored: it takes 64 MiB
_MAX_PRE_SHIFT = 64  # the search's memory grows as its square


@dataclass(frozen=True)
class Tiling:
    """The layout of the tiles, in pixels. RAFT32-PIV itself uses size 32, stride 8 and no pre-shift."""

    size: int = 32
    stride: int = 16
    pre_shift: int = 32
    """The maximum displacement, along each axis, that a coarse search removes from a tile; 0 for no search."""

    def __post_init__(self) -> None:
        require_at_least(8, self, "size")
        if not 1 <= self.stride <= self.size:
            raise UraftError(f"stride must be from 1 to size = {self.size}; got {self.stride}")
        if not 0 <= self.pre_shift <= _MAX_PRE_SHIFT:
            raise UraftError(f"pre_shift must be from 0 to {_MAX_PRE_SHIFT}; got {self.pre_shift}")


def create_blend_window(size: int) -> np.ndarray:
    """Return (size,) piecewise-quadratic weights, near 0 at the ends, and with sum 1 at half overlap."""
    ramp = 1 - np.abs(2 * (np.arange(size) + 0.5) / size - 1)
    return np.where(ramp < 0.5, 2 * ramp**2, 1 - 2 * (1 - ramp) ** 2).astype(np.float32)


def list_tile_starts(length: int, size: int, stride: int) -> np.ndarray:
    """Return the first pixel of each tile along one axis; the last tile ends with the frame."""
    return np.append(np.arange(0, length - size, stride), length - size)


def estimate_coarse_flow(frame_a: Array, frame_b: Array, max_displacement: int) -> Array:
    """Estimate the midpoint displacement to about a pixel, as (batch, ceil(y / 16), ceil(x / 16), 2).

    It searches `max_displacement` pixels on frames binned 4 x 4, then the residual on frames binned 2 x 2.
    """

    def search(a: Array, b: Array, radius: int) -> Array:
        # The wider window finds spurious matches between unrelated frames that are large enough to pass as valid.
        return jnp.moveaxis(search_displacement(a, b, radius, _COARSE_CELL // 2, widen=False), 1, -1)

    _, half, quarter = build_pyramid(jnp.concatenate([frame_a, frame_b]))
    a, b = jnp.split(pad_to_multiple(quarter, _COARSE_CELL // 2, "constant"), 2)
    flow = 4 * upsample_blocks(search(a, b, -(-max_displacement // 4)), 2, 2)
    a, b = jnp.split(pad_to_multiple(half, _COARSE_CELL, "constant"), 2)
    halfway = upsample_blocks(flow, _COARSE_CELL // 2, 2) / 4  # half the displacement, in binned pixels
    return flow + 2 * search(warp_image(a, -halfway), warp_image(b, halfway), 2)


@dataclass(frozen=True)
class Tiled:
    """A `Model` for frames of any size. Its memory is that of a few frames and one group of tiles."""

    network: Raft32
    tiling: Tiling

    def __call__(self, params: Params, frame_a: Array, frame_b: Array) -> Prediction:
        """Frames are (1, y, x, 1). Inside, positions and sizes are (y, x) pairs."""
        shape = np.array(frame_a.shape[1:3])
        size = np.minimum(self.tiling.size, shape)
        starts = [list_tile_starts(*axis, self.tiling.stride) for axis in zip(shape, size, strict=True)]
        corners = np.stack(np.meshgrid(*starts, indexing="ij"), -1).reshape(-1, 2)
        shifts = self._find_shifts(frame_a, frame_b, corners + (size - 1) / 2).clip(size - shape, shape - size)
        window = np.outer(*map(create_blend_window, size))[..., None]

        def add_tiles(total: Array, group: tuple[Array, Array, Array]) -> tuple[Array, None]:
            corners, shifts, weights = group
            flows = self._run_tiles(params, frame_a[0], frame_b[0], corners, shifts, size)
            weighted = jnp.concatenate([flows, jnp.ones_like(flows[..., :1])], -1) * window
            layout = lax.ScatterDimensionNumbers((1, 2, 3), (), (0, 1))
            return lax.scatter_add(total, corners, weighted * weights[:, None, None, None], layout), None

        groups = _split_into_groups(
            (corners, shifts, jnp.ones(len(corners))), max(_GROUP_PIXELS // size.prod(), 1)
        )
        # Unlike `zeros`, `zeros_like` varies over the same axes of a `shard_map` as the frames.
        total, _ = lax.scan(add_tiles, jnp.zeros_like(frame_a, shape=(*shape, 3)), groups)
        return Prediction((Iterate(total[None, ..., :2] / total[..., 2:]),), self.network.anchor)

    def _find_shifts(self, frame_a: Array, frame_b: Array, centres: np.ndarray) -> Array:
        """Return the (tiles, 2) integer displacement at the centre of each tile."""
        if not self.tiling.pre_shift:
            return jnp.zeros(centres.shape, jnp.int32)
        flow = estimate_coarse_flow(frame_a, frame_b, self.tiling.pre_shift)
        flow = convert_anchor(flow, "midpoint", self.network.anchor, _COARSE_CELL)
        y, x = jnp.asarray((centres.T[:, None] + 0.5) / _COARSE_CELL - 0.5)
        return jnp.round(interpolate_image(flow, x, y, compute_linear_weights)[0, :, ::-1]).astype(jnp.int32)

    def _run_tiles(
        self, params: Params, a: Array, b: Array, corners: Array, shifts: Array, size: np.ndarray
    ) -> Array:
        """Return the (tiles, y, x, 2) displacement on each tile of the (y, x, 1) frames, its shift included."""
        offsets_a = -(shifts // 2) if self.network.anchor == "midpoint" else jnp.zeros_like(shifts)
        offsets_b = offsets_a + shifts
        # A tile whose match would leave the frame moves inwards; the strip that it uncovers repeats its edge.
        max_corner = np.array(a.shape[:2]) - size
        clipped = corners.clip(-jnp.minimum(offsets_a, offsets_b), max_corner - jnp.maximum(offsets_a, offsets_b))

        def extract_tiles(frame: Array, corners: Array) -> Array:
            return jax.vmap(lambda corner: lax.dynamic_slice(frame, (*corner, 0), (*size, 1)))(corners)

        def restore_position(flow: Array, offset: Array) -> Array:
            for axis in (0, 1):
                flow = flow.take((jnp.arange(size[axis]) + offset[axis]).clip(0, size[axis] - 1), axis)
            return flow

        network = self.network.clone(stored_volume=bool(size.prod() <= _MAX_STORED_PIXELS))
        tiles = extract_tiles(a, clipped + offsets_a), extract_tiles(b, clipped + offsets_b)
        prediction = apply_network(network, params, *tiles)
        return jax.vmap(restore_position)(prediction.flow, corners - clipped) + shifts[:, None, None, ::-1]


def _split_into_groups(arrays: tuple[Any, ...], max_size: int) -> Any:
    """Reshape arrays (tiles, ...) to (groups, group size, ...), padding the last group with zeros."""
    count = len(arrays[0])
    group_count = -(-count // max_size)
    group_size = -(-count // group_count)
    padded = (jnp.pad(each, [(0, -count % group_count)] + [(0, 0)] * (each.ndim - 1)) for each in arrays)
    return tuple(each.reshape(group_count, group_size, *each.shape[1:]) for each in padded)
