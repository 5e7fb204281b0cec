"""The paper's unsupervised objective, equation 1: photometric + consistency + smoothness, in both directions."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.config.tables import require_at_least, require_positive
from uraft_jax.contracts import Anchor, Batch, Iterate, Predict, Score
from uraft_jax.losses.consistency import compute_consistency_loss, compute_visibility
from uraft_jax.losses.penalties import masked_mean
from uraft_jax.losses.photometric import compute_photometric_loss
from uraft_jax.losses.sequence import GAMMA, compute_sequence_loss
from uraft_jax.losses.smoothness import compute_smoothness_loss
from uraft_jax.ops.anchor import convert_anchor
from uraft_jax.ops.resize import upsample_blocks
from uraft_jax.ops.sampling import Interpolation, compute_inside_mask, warp_image


@dataclass(frozen=True)
class PaperObjective:
    """The paper's objective, with the terms "photometric", "consistency" and "smoothness".

    Each term is the mean of its two directions, and the photometric term has weight 1. The paper states no
    weights; the defaults scored best in `benchmarks/loss_study.py`, for intensities from 0 to 1.

    Raises:
        UraftError: If a field is out of range.
    """

    consistency: float = 0.002
    smoothness: float = 0.25
    edge_sensitivity: float = 5.0
    """Per unit of intensity; 0 smooths across edges too."""
    gamma: float = GAMMA
    exponent: float = 0.45
    epsilon: float = 0.01
    """The penalty is (x^2 + epsilon^2)^exponent, where x is an intensity or a displacement in pixels."""
    interpolation: Interpolation = "linear"
    occlusion: bool = True
    occlusion_start: int = 1200
    """The step from which occluded pixels are excluded. An untrained network can make all pixels look occluded."""
    regulariser_start: int = 240
    regulariser_ramp: int = 480
    """Consistency and smoothness grow from zero over this many steps, from `regulariser_start` on.
    At full weight from the first step they can keep an untrained network at zero flow."""

    def __post_init__(self) -> None:
        require_positive(self, "epsilon", "exponent")
        require_at_least(0, self, *(key for key, value in vars(self).items() if isinstance(value, int | float)))

    @property
    def needs_truth(self) -> bool:
        return False

    def __call__(self, predict: Predict, batch: Batch, step: Array, keys: Array) -> Score:
        """Score a network on a batch.

        Args:
            predict: The network with its parameters bound. It is called once, on the pairs in both orders.
            batch: The pairs of frames.
            step: The training step, for the warm-ups.
            keys: Random keys, which this objective ignores.

        Returns:
            The weighted (batch,) terms, and the metric "visible": the fraction of pixels that are not occluded.
        """
        bidirectional = _append_reversed_pairs(batch)
        first = bidirectional.crop(bidirectional.frame_a)
        prediction = predict(first, bidirectional.crop(bidirectional.frame_b))
        flows = [
            _convert_to_dense_flow(iterate, prediction.anchor, first.shape) for iterate in prediction.iterates
        ]
        # Mapped, so that the terms are compiled once however many iterates there are.
        scores = jax.vmap(lambda flow: self._score_iterate(flow, bidirectional, step))(jnp.stack(flows))
        terms, metrics = jax.tree.map(lambda value: value.reshape(len(flows), 2, -1).mean(1), scores)
        by_iterate = [{name: value[i] for name, value in terms.items()} for i in range(len(flows))]
        return Score(
            compute_sequence_loss(by_iterate, self.gamma), {name: value[-1] for name, value in metrics.items()}
        )

    def _score_iterate(self, flow: Array, bidirectional: Batch, step: Array) -> Score:
        """Score one iterate, for each pair and each direction."""
        first, mask = bidirectional.crop(bidirectional.frame_a), bidirectional.crop(bidirectional.mask)
        backward = jnp.roll(flow, len(flow) // 2, 0)
        visible = compute_visibility(flow, backward)
        samples_masked = (
            warp_image(1.0 - bidirectional.mask, lax.stop_gradient(flow), margin=bidirectional.margin) > 0
        )
        consistency_mask = mask * ~samples_masked
        matched = compute_inside_mask(flow, bidirectional.margin) * ~samples_masked
        matched *= jnp.where(self.occlusion & (step >= self.occlusion_start), visible, 1)

        penalty = {"epsilon": self.epsilon, "exponent": self.exponent}
        photometric = compute_photometric_loss(
            first, bidirectional.frame_b, flow, mask, matched, interpolation=self.interpolation, **penalty
        )
        # Occluded pixels stay in this term: it is the only gradient that can make them visible again.
        consistency = compute_consistency_loss(flow, backward, consistency_mask, **penalty)
        smoothness = compute_smoothness_loss(flow, first, mask, edge_sensitivity=self.edge_sensitivity, **penalty)
        ramp = jnp.clip((step + 1 - self.regulariser_start) / (self.regulariser_ramp + 1), 0, 1)
        terms = {
            "photometric": photometric,
            "consistency": ramp * self.consistency * consistency,
            "smoothness": ramp * self.smoothness * smoothness,
        }
        return Score(terms, {"visible": masked_mean(visible, mask)})


def _append_reversed_pairs(batch: Batch) -> Batch:
    """Double the batch: every pair, then every pair with its frames swapped."""
    return batch.replace(
        frame_a=jnp.concatenate([batch.frame_a, batch.frame_b]),
        frame_b=jnp.concatenate([batch.frame_b, batch.frame_a]),
        mask=jnp.concatenate([batch.mask, batch.mask]),
        flow=None,
    )


def _convert_to_dense_flow(iterate: Iterate, anchor: Anchor, shape: tuple[int, ...]) -> Array:
    """Resample an iterate to the pixels of a first frame of `shape`, as a one-way warp needs."""
    flow = convert_anchor(iterate.flow, anchor, "frame_a", iterate.scale)
    return upsample_blocks(flow, iterate.scale)[:, : shape[1], : shape[2]]
