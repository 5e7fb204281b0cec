"""The two image encoders, from (batch, 64, 64, 3) uint8 to (batch, latent), and the latent forward model."""

from typing import Annotated, Literal

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from uraft_jax.config.tables import Registry, require_at_least
from uraft_jax.tasks.rope.layers import apply_max_pool, apply_residual_block, standardise_images


class Encoder(nn.Module):
    """The settings common to both encoders."""

    width: int = 64
    """The channel count of the first layer; the last has four times as many."""
    latent: int = 8
    """The dimension of the latent vector."""
    shrink: Literal[1, 2, 4] = 1
    """The factor by which the input is first downsampled by average pooling, for speed."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "width", "latent")
        super().__post_init__()


class ResidualEncoder(Encoder):
    """The paper's encoder: a 7 x 7 convolution, max pooling, then three downsampling and three basic blocks."""

    @nn.compact
    def __call__(self, images: Array) -> Array:
        features = standardise_images(images, self.shrink)
        features = apply_max_pool(nn.leaky_relu(nn.Conv(self.width, (7, 7))(features)))
        for channels in (self.width, 2 * self.width, 4 * self.width):
            features = apply_residual_block(features, channels, stride=2)
            features = apply_residual_block(features, channels, stride=1)
        hidden = nn.Dense(4 * self.width)(features.reshape(len(features), -1))
        return nn.Dense(self.latent)(nn.leaky_relu(hidden))


class PlainEncoder(Encoder):
    """The baseline encoder of CFM: six convolutions and a linear layer."""

    @nn.compact
    def __call__(self, images: Array) -> Array:
        features = standardise_images(images, self.shrink)
        for multiplier, size, stride in ((1, 3, 1), (1, 4, 2), (1, 3, 1), (2, 4, 2), (4, 4, 2), (4, 4, 2)):
            features = nn.leaky_relu(nn.Conv(multiplier * self.width, (size, size), stride)(features))
        return nn.Dense(self.latent)(features.reshape(len(features), -1))


ENCODERS = {"residual": ResidualEncoder, "cfm": PlainEncoder}


class DynamicsModel(nn.Module):
    """An encoder, and a forward model that predicts the next latent from the current latent and an action."""

    encoder: Annotated[Encoder, Registry(ENCODERS)]
    hidden: int = 128
    """The width of the forward model's three hidden layers."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "hidden")
        super().__post_init__()

    @nn.compact
    def __call__(self, images: Array, actions: Array) -> tuple[Array, Array]:
        """Encode pairs of images, and predict the effect of each action on the first image's latent.

        Args:
            images: (batch, 2, y, x, 3) uint8 pairs. A batch of 1 is broadcast over all actions.
            actions: (action, 4), where `action` equals `batch` unless that is 1.

        Returns:
            The (action, latent) predicted latents, and the (batch, latent) latents of the second images.
        """
        latents = self.encoder(images.reshape(-1, *images.shape[2:])).reshape(len(images), 2, -1)
        current_latents = jnp.broadcast_to(latents[:, 0], (len(actions), self.encoder.latent))
        # Inputs are scaled to order 1: latents span several units, and pick coordinates about a third of one.
        features = jnp.concatenate([current_latents / 4, 3 * actions[:, :2], actions[:, 2:]], -1)
        for _ in range(3):
            features = nn.silu(nn.Dense(self.hidden)(features))
        return current_latents + nn.Dense(self.encoder.latent)(features), latents[:, 1]
