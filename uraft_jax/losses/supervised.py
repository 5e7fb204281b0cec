"""The objective that compares a network's iterates with the ground-truth field."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.config.tables import require_at_least, require_positive
from uraft_jax.contracts import Batch, Iterate, Predict, Score
from uraft_jax.losses.penalties import compute_charbonnier, masked_mean
from uraft_jax.losses.sequence import GAMMA, compute_sequence_loss
from uraft_jax.ops.anchor import convert_anchor
from uraft_jax.ops.resize import pool_blocks

_REGION_SIZE = 32  # pixels


def compute_endpoint_loss(iterate: Iterate, truth: Array, mask: Array, exponent: float) -> Array:
    """Compute the mean over 32 x 32 px regions of each region's endpoint error raised to `exponent`.

    Args:
        iterate: The estimate, at any scale.
        truth: (batch, y, x, 2), in pixels, at the anchor of `iterate`.
        mask: (batch, y, x, 1), 1 at the pixels that count.
        exponent: Applied to each region's mean error, in pixels.

    Returns:
        (batch,).
    """
    if iterate.scale > 1:  # a partly masked block has the mean displacement of its unmasked pixels
        truth, mask = pool_blocks(truth * mask, iterate.scale), pool_blocks(mask, iterate.scale)
        truth /= jnp.maximum(mask, 1e-6)
    error = compute_charbonnier(iterate.flow - truth, 1e-3)
    block_size = max(_REGION_SIZE // iterate.scale, 1)
    valid_fraction = pool_blocks(mask, block_size)
    region_error = pool_blocks(error * mask, block_size) / jnp.maximum(valid_fraction, 1e-6)
    return masked_mean((region_error + 0.005) ** exponent, valid_fraction * block_size**2)


def compute_uncertainty_loss(sigma: Array, error: Array, mask: Array) -> Array:
    """Compute the negative log-likelihood of the error's components under Student's t with 5 degrees of freedom.

    Heavy tails keep a rare gross error from inflating the sigma of its neighbours.

    Args:
        sigma: (batch, y, x, 1), in pixels. The distribution is scaled so that it covers 68% of the components.
        error: (batch, y, x, 2), in pixels.
        mask: (batch, y, x, 1), 1 at the pixels that count.

    Returns:
        (batch,), up to an additive constant.
    """
    negative_log_likelihood = jnp.log(sigma) + 3 * jnp.log1p(jnp.square(1.11 * error / sigma) / 5).mean(
        -1, keepdims=True
    )
    return masked_mean(negative_log_likelihood, mask)


@dataclass(frozen=True)
class SupervisedObjective:
    """The supervised objective, with the terms "endpoint" and, if the network predicts one, "uncertainty".

    Raises:
        UraftError: If a field is out of range.
    """

    gamma: float = GAMMA
    """The ratio of an iterate's weight to that of the next."""
    exponent: float = 1.0
    """Below 1, a region that is already accurate has more weight, and one with a large error less."""
    uncertainty: float = 0.05
    """The weight of the term that trains a network's uncertainty, if it predicts one."""

    needs_truth: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_positive(self, "exponent")
        require_at_least(0, self, "gamma", "uncertainty")

    def __call__(self, predict: Predict, batch: Batch, step: Array, keys: Array) -> Score:
        """Score a network on a batch.

        Args:
            predict: The network with its parameters bound.
            batch: The pairs of frames, with their true flow.
            step: The training step, which this objective ignores.
            keys: Random keys, which it ignores too.

        Returns:
            The weighted (batch,) terms, and no metrics.
        """
        assert batch.flow is not None
        prediction = predict(batch.crop(batch.frame_a), batch.crop(batch.frame_b))
        truth = batch.crop(convert_anchor(batch.flow, batch.anchor, prediction.anchor))
        mask = batch.crop(batch.mask)
        by_iterate = [
            {"endpoint": compute_endpoint_loss(iterate, truth, mask, self.exponent)}
            for iterate in prediction.iterates
        ]
        terms = compute_sequence_loss(by_iterate, self.gamma)
        if prediction.uncertainty is not None:
            error = lax.stop_gradient(prediction.flow - truth)
            terms["uncertainty"] = self.uncertainty * compute_uncertainty_loss(prediction.uncertainty, error, mask)
        return Score(terms, {})
