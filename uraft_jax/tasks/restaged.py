"""The source "restaged": the frames of a recording, warped by random flows that serve as labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import jax
import numpy as np
from jax import Array

from uraft_jax.config.tables import require_at_least
from uraft_jax.contracts import Batch
from uraft_jax.data.augment import Augment
from uraft_jax.data.directory import DirectorySource
from uraft_jax.data.flows import RandomFlow
from uraft_jax.data.pairs import Pair
from uraft_jax.data.restage import align_frames, restage_pairs
from uraft_jax.data.stored import require_finite
from uraft_jax.ops.halfway import RESIDUAL_HALO

_MAX_PAIR_COUNT = 16
_jitted_align_frames = jax.jit(align_frames)


@dataclass(frozen=True, kw_only=True)
class RestagedSource(DirectorySource):
    """Labelled pairs from a recording without ground truth. `uraft_jax.data.restage` describes the method."""

    model: str = "compact"
    """The model whose estimate aligns the two frames of each pair."""
    flow: RandomFlow = field(default_factory=lambda: RandomFlow(max_displacement=6, gradient=(0.02, 0.25)))
    """The distribution of the flows that are applied to the aligned frames."""
    megapixels: float = 16.0
    """Evenly spaced pairs are selected up to this total size, but at least 2 and at most 16 pairs."""
    size: int = 80
    margin: int = 8
    held_out: float = 0.25
    truth: bool = False
    augment: Augment = field(default_factory=lambda: Augment(flips=False, rotations=False, brightness=0))
    """Disabled by default, because the network should learn the orientation of streaks and of row noise."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(math.ceil(self.flow.max_displacement / 2) + RESIDUAL_HALO, self, "margin")

    def pairs(self) -> Sequence[Pair]:
        """Return the selected pairs, aligned to zero displacement."""
        return self._aligned_pairs

    def sample(self, key: Array, step: Array, loaded: dict[str, Array]) -> Batch:
        """Warp one aligned crop by a random flow, which becomes its label."""
        aligned = jax.tree.map(lambda array: array[None], super().sample(key, step, loaded))
        warped = restage_pairs(aligned, self.flow(key, *aligned.mask.shape[1:3])[None])
        return jax.tree.map(lambda array: array[0], warped)

    def get_recorded_pairs(self) -> Sequence[Pair]:
        """Return all pairs of the recording, without alignment."""
        return super().pairs()

    @cached_property
    def _aligned_pairs(self) -> list[Pair]:
        recorded_pairs = self.get_recorded_pairs()
        pair_count = int(np.clip(self.megapixels * 1e6 / recorded_pairs[0].frame_a.size, 2, _MAX_PAIR_COUNT))
        indices = np.unique(np.linspace(0, len(recorded_pairs) - 1, pair_count).round().astype(int))
        return [self._align_pair(require_finite(recorded_pairs[index])) for index in indices]

    def _align_pair(self, pair: Pair) -> Pair:
        """Warp both frames to the midpoint by the model's estimate, and mask the pixels that have none."""
        from uraft_jax.inference.loading import load_estimator  # training on generated pairs needs no inference

        frames, estimator = np.array([pair.frame_a, pair.frame_b], np.float32), load_estimator(self.model)
        fields = estimator.apply(estimator.params, frames[:1], frames[1:], pair.mask)
        flow = np.stack([fields.u, fields.v], -1)[0]
        aligned = _jitted_align_frames(*frames[:, None, ..., None], np.nan_to_num(flow)[None])
        frame_a, frame_b, in_bounds = (array[0, ..., 0] for array in jax.device_get(aligned))
        is_missing = np.isnan(flow[RESIDUAL_HALO:-RESIDUAL_HALO, RESIDUAL_HALO:-RESIDUAL_HALO, 0])
        return Pair(pair.name, frame_a, frame_b, mask=is_missing | (in_bounds == 0))
