"""All-pairs correlation volumes, and the lookup of a window around each pixel's current match.

A volume is (batch, y, x, y', x'): how well pixel (y, x) of frame A matches position (y', x') of frame B.
Its memory grows as the square of the area, so a level of the pyramid may instead be kept as a `FactoredVolume`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.ops.fusion import fusion_barrier
from uraft_jax.ops.resize import pool_blocks
from uraft_jax.ops.sampling import build_pixel_grid


def standardise_features(features_a: Array, features_b: Array) -> tuple[Array, Array]:
    """Shift and scale two (batch, y, x, channel) maps alike, so that each pair has mean 0 and variance 1."""
    pair, axes = jnp.stack([features_a, features_b]), (0, 2, 3, 4)
    pair = (pair - pair.mean(axes, keepdims=True)) * lax.rsqrt(pair.var(axes, keepdims=True) + 1e-8)
    return pair[0], pair[1]


class StoredVolume(NamedTuple):
    """The dot products of all pairs of positions."""

    products: Array
    """(batch, y, x, y', x')"""

    @property
    def map_shape(self) -> tuple[int, ...]:
        """The shape (y', x') of one pixel's correlation map."""
        return self.products.shape[-2:]

    def gather_products(self, indices: Array) -> Array:
        """Gather each pixel's own map at the flat `indices`; they and the result are (batch * y * x, n)."""
        maps = self.products.reshape(len(indices), -1)
        return jnp.take_along_axis(maps, indices, 1, mode="clip", wrap_negative_indices=False)


class FactoredVolume(NamedTuple):
    """A volume whose products are computed when they are gathered, in memory linear in the area."""

    features_a: Array
    """(batch, y, x, channel)"""
    features_b: Array
    """(batch, y', x', channel)"""

    @property
    def map_shape(self) -> tuple[int, ...]:
        """The shape (y', x') of one pixel's correlation map."""
        return self.features_b.shape[1:3]

    def gather_products(self, indices: Array) -> Array:
        """Compute what `StoredVolume.gather_products` gathers."""
        a, b = (features.reshape(len(features), -1, features.shape[-1]) for features in self)

        @jax.checkpoint  # or the gradient would keep the features gathered for every position
        def compute_products(index: Array) -> Array:
            return (a * jnp.take_along_axis(b, index.reshape(len(b), -1, 1), 1, mode="clip")).sum(-1)

        return lax.map(compute_products, indices.T).reshape(-1, len(indices)).T

    def multiply_factors(self) -> StoredVolume:
        """Compute all the products."""
        return StoredVolume(jnp.einsum("byxc,bijc->byxij", *self))


Volume = StoredVolume | FactoredVolume


def build_correlation_pyramid(
    features_a: Array, features_b: Array, level_count: int, stored: bool = True
) -> list[Volume]:
    """Correlate all pairs of positions, as dot products divided by sqrt(channels).

    Args:
        features_a: (batch, y, x, channel).
        features_b: (batch, y, x, channel).
        level_count: Level n is averaged over blocks of 2^n x 2^n pixels of frame B; a partial block is dropped.
        stored: Whether to compute the products now, or when they are looked up.

    Returns:
        One volume for each level, finest first.
    """
    height, width, channel_count = features_b.shape[1:]
    scaled = features_a * channel_count**-0.5
    # A pooled volume is the correlation with pooled features, which are far smaller to pool.
    pyramid = (
        FactoredVolume(scaled, pool_blocks(features_b[:, : height - height % size, : width - width % size], size))
        for size in (2**level for level in range(level_count))
    )
    return [volume.multiply_factors() if stored else volume for volume in pyramid]


def sample_window(volume: Volume, x: Array, y: Array, radius: int) -> Array:
    """Sample each pixel's own map bilinearly at (x + dx, y + dy) for |dx|, |dy| <= radius; zero outside the map.

    `x` and `y` are (batch, y, x). The result is (batch, y, x, (2 radius + 1)^2), with dx the major index.
    """
    height, width = volume.map_shape
    grid_shape = x.shape
    x, y = x.reshape(-1, 1, 1), y.reshape(-1, 1, 1)
    left, top = jnp.floor(x), jnp.floor(y)
    # All points of a window have the same fractional position, so one patch of integer positions serves them all.
    # Gathering it as scalars is twice as fast on the CPU as slicing a padded volume or small matrix products.
    offsets = jnp.arange(-radius, radius + 2)
    columns, rows = left.astype(jnp.int32) + offsets[:, None], top.astype(jnp.int32) + offsets
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    patch = volume.gather_products((rows * width + columns).reshape(len(x), -1))
    patch = fusion_barrier(jnp.where(inside, patch.reshape(inside.shape), 0))  # or it is gathered four times
    patch = patch[:, :-1] + (x - left) * (patch[:, 1:] - patch[:, :-1])
    patch = patch[:, :, :-1] + (y - top) * (patch[:, :, 1:] - patch[:, :, :-1])
    return patch.reshape(*grid_shape, -1)


def look_up_correlations(pyramid: Sequence[Volume], flow: Array, radius: int) -> Array:
    """Sample a window of each level around each pixel's current match.

    Args:
        pyramid: From `build_correlation_pyramid`. Level n is sampled around (position + flow) / 2^n.
        flow: (batch, y, x, 2), in pixels.
        radius: Of a window, in entries of its level.

    Returns:
        (batch, y, x, levels (2 radius + 1)^2), finest level first.
    """
    x, y = jnp.moveaxis(build_pixel_grid(*flow.shape[1:3]) + flow, -1, 0)
    windows = [sample_window(volume, x / 2**n, y / 2**n, radius) for n, volume in enumerate(pyramid)]
    return jnp.concatenate(windows, -1)
