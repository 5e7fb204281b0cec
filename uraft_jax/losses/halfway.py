"""An unsupervised objective whose minimum lies nearer to the ground-truth field than the paper's.

It differs in five ways: both frames are warped to the midpoint, by a cubic spline; their contrast is normalised;
the residual allows for particles moving rigidly; smoothness is of second order; and the match can be scored on
patches hidden from the network, where fitting noise does not lower the loss.
"""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.config.tables import require_at_least, require_positive
from uraft_jax.contracts import Batch, Iterate, Predict, Score
from uraft_jax.errors import UraftError
from uraft_jax.losses.penalties import compute_charbonnier, masked_mean
from uraft_jax.losses.sequence import GAMMA, compute_sequence_loss
from uraft_jax.losses.smoothness import compute_bending_loss
from uraft_jax.ops.anchor import convert_anchor
from uraft_jax.ops.contrast import build_pyramid
from uraft_jax.ops.filters import blur_binomial, crop_halo, pad_edges
from uraft_jax.ops.halfway import (
    RESIDUAL_HALO,
    compute_rigid_residual,
    compute_splines,
    estimate_particle_variance,
    fill_outside,
    warp_to_midpoint,
)
from uraft_jax.ops.resize import pool_blocks, upsample_to_shape

# A coarse iterate is scored on frames binned until its vectors are about this many binned pixels apart.
_VECTOR_SPACING = 4
# The penalty of a pixel that leaves the frame: about the residual of unrelated frames, whose contrast is 1.
_OUTSIDE_PENALTY = 1.0


def compute_match_loss(
    spline_a: Array,
    spline_b: Array,
    flow: Array,
    weights: Array,
    epsilon: float,
    margin: int = 0,
    variance: Array | None = None,
) -> Array:
    """Compute the mean penalty of the residual between two frames warped to the midpoint.

    Args:
        spline_a: The contrast-normalised frame A, from `compute_splines`.
        spline_b: Frame B, likewise.
        flow: (batch, y, x, 2), in pixels, anchored at the midpoint.
        weights: (batch, y, x, 1), the weight of each pixel.
        epsilon: Of the Charbonnier penalty, as a fraction of the local contrast.
        margin: The pixels by which the frames are larger than `flow` on every side.
        variance: Of the particle images, in px^2. If None, it is estimated from the frames.

    Returns:
        (batch,).
    """
    halo = RESIDUAL_HALO + 1
    flow = jnp.stack([pad_edges(flow[..., i, None], halo)[..., 0] for i in (0, 1)], 1)
    aligned = warp_to_midpoint(spline_a, spline_b, flow, margin - halo)
    variance = lax.stop_gradient(estimate_particle_variance(aligned)) if variance is None else variance
    # The finest detail of the residual is mostly noise and aliasing.
    residual = blur_binomial(
        compute_rigid_residual(aligned, flow, variance) * crop_halo(aligned.inside, RESIDUAL_HALO)
    )
    penalty = fill_outside(
        compute_charbonnier(residual, epsilon), crop_halo(aligned.inside, halo), _OUTSIDE_PENALTY
    )
    return masked_mean(penalty, weights)


def sample_patch_mask(key: Array, shape: tuple[int, ...], patch_size: int, fraction: float) -> Array:
    """Sample a (y, x, 1) mask that is 1 on a random `fraction` of the squares of a randomly offset grid."""
    height, width = shape
    selection_key, offset_key = jax.random.split(key)
    selected = jax.random.bernoulli(selection_key, fraction, (height // patch_size + 2, width // patch_size + 2))
    top, left = jax.random.randint(offset_key, (2,), 0, patch_size)
    mask = selected.repeat(patch_size, 0).repeat(patch_size, 1)
    return lax.dynamic_slice(mask, (top, left), (height, width))[..., None] * 1.0


@dataclass(frozen=True)
class HalfwayObjective:
    """The unsupervised objective at the midpoint, with the terms "match" and "smoothness".

    Raises:
        UraftError: If a field is out of range.
    """

    gamma: float = GAMMA
    """The ratio of an iterate's weight to that of the next."""
    epsilon: float = 0.05
    """Residuals above this fraction of the local contrast are penalised linearly."""
    smoothness: float = 0.3
    """The weight of second differences of the flow."""
    coarse_smoothness: float = 0.5
    """The same for iterates that are scored on binned frames."""
    held_out: float = 0.0
    """The fraction of the frame to hide from the network and to score alone; it then needs little smoothness.
    Above 0, the network must take a `visible` mask."""
    patch: int = 6
    """The side of a hidden patch, in pixels."""

    needs_truth: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require_at_least(0, self, "smoothness", "coarse_smoothness", "held_out")
        require_at_least(1, self, "patch")
        require_positive(self, "epsilon")
        if self.held_out >= 1:
            raise UraftError(f"held_out must be below 1; got {self.held_out}")

    def __call__(self, predict: Predict, batch: Batch, step: Array, keys: Array) -> Score:
        """Score a network on a batch.

        Args:
            predict: The network with its parameters bound.
            batch: The pairs of frames.
            step: The training step, which this objective ignores.
            keys: One random key for each sample, which selects its hidden patches.

        Returns:
            The weighted (batch,) terms, and no metrics.
        """
        inputs, mask = (batch.crop(batch.frame_a), batch.crop(batch.frame_b)), batch.crop(batch.mask)
        if self.held_out:
            hidden = jax.vmap(lambda key: sample_patch_mask(key, mask.shape[1:3], self.patch, self.held_out))(keys)
            prediction, score_mask = predict(*inputs, visible=1 - hidden), mask * hidden
        else:
            prediction, score_mask = predict(*inputs), mask
        frames = jnp.concatenate([batch.frame_a, batch.frame_b])
        cropped_pyramid = build_pyramid(batch.crop(frames))
        levels = {1: build_pyramid(frames).full, 2: cropped_pyramid.half, 4: cropped_pyramid.quarter}
        splines = {binning: compute_splines(level) for binning, level in levels.items()}

        def compute_terms(iterate: Iterate) -> dict[str, Array]:
            binning = max(factor for factor in levels if factor == 1 or factor * _VECTOR_SPACING <= iterate.scale)
            weights, margin = (score_mask, batch.margin) if binning == 1 else (pool_blocks(mask, binning), 0)
            flow = convert_anchor(iterate.flow, prediction.anchor, "midpoint", iterate.scale) / binning
            flow = upsample_to_shape(flow, iterate.scale // binning, weights.shape[1:3])
            smoothness = self.smoothness if binning == 1 else self.coarse_smoothness
            return {
                "match": compute_match_loss(*splines[binning], flow, weights, self.epsilon, margin),
                "smoothness": smoothness * compute_bending_loss(flow, pool_blocks(mask, binning)),
            }

        return Score(
            compute_sequence_loss([compute_terms(iterate) for iterate in prediction.iterates], self.gamma), {}
        )
