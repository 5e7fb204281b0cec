"""The layers of the encoders. Arrays are (batch, y, x, channel)."""

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from uraft_jax.ops.fusion import compute_frame_mean, fusion_barrier
from uraft_jax.ops.resize import pool_blocks


def standardise_images(images: Array, downsampling: int) -> Array:
    """Average-pool each uint8 image, subtract its mean colour (that of the table), and scale to unit variance."""
    images = images.astype(jnp.float32)
    images = fusion_barrier(pool_blocks(images, downsampling) if downsampling > 1 else images)
    images -= images.mean((1, 2), keepdims=True)
    return fusion_barrier(images / jnp.sqrt(compute_frame_mean(images**2) + 1))


def apply_residual_block(features: Array, channels: int, stride: int) -> Array:
    """Apply a basic ResNet block. Its parameters belong to the calling compact module."""
    # Flax numbers layers in order of construction, so this nesting fixes the names in stored weights.
    residual = nn.Conv(channels, (3, 3))(nn.leaky_relu(nn.Conv(channels, (3, 3), stride)(features)))
    shortcut = nn.Conv(channels, (1, 1), stride)(features) if stride > 1 else features
    return nn.leaky_relu(residual + shortcut)


def apply_max_pool(features: Array) -> Array:
    """Take the maximum of each 2 x 2 block. The gradient of `nn.max_pool` is a scatter, which is slow on a CPU."""
    batch_size, height, width, channels = features.shape
    return fusion_barrier(features).reshape(batch_size, height // 2, 2, width // 2, 2, channels).max((2, 4))
