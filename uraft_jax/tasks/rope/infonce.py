"""The InfoNCE loss: the paper's equation 2, with the similarity exp(-|z1 - z2|²) of its equation 4."""

import jax.numpy as jnp
import optax
from jax import Array, lax

from uraft_jax.contracts import Score
from uraft_jax.training.task import BATCH_AXIS


def compute_info_nce(predicted_latents: Array, next_latents: Array) -> Score:
    """Compute the contrastive loss, with the other next latents of the global batch as negatives.

    Args:
        predicted_latents: (batch, latent) outputs of the forward model; this device's shard along `BATCH_AXIS`.
        next_latents: (batch, latent) encodings of the images after the actions, sharded likewise.

    Returns:
        The term "info_nce", and the metric "accuracy": 1 where the positive is the nearest. Each is (batch,).
    """
    candidates = lax.all_gather(next_latents, BATCH_AXIS, tiled=True)
    labels = lax.axis_index(BATCH_AXIS) * len(next_latents) + jnp.arange(len(next_latents))
    logits = -((predicted_latents[:, None] - candidates) ** 2).sum(-1)
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    return Score({"info_nce": loss}, {"accuracy": (logits.argmax(-1) == labels).astype(jnp.float32)})
