"""The first stage of the device program: from the camera's frames to those that the estimator sees."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from uraft_jax.inference.estimator import Pixels
from uraft_jax.ops.intensity import fill_masked_pixels
from uraft_jax.ops.sampling import B_SPLINE, compute_linear_weights, interpolate_image


class Pairs(NamedTuple):
    """Pairs of frames of one size. Each array is (batch, y, x), or (y, x) for a single pair on the host."""

    frames_a: Pixels
    frames_b: Pixels
    masks: Pixels | None = None
    """True on the pixels to exclude."""


class Region(NamedTuple):
    """Columns `left` to `right - 1` of rows `top` to `bottom - 1`."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left


class DewarpMap(NamedTuple):
    """Where each dewarped pixel lies in the camera's frame. Each array is (y, x)."""

    x: Pixels
    y: Pixels
    unseen: Pixels
    """True where the position is outside the frame or the calibration."""


class Corrections(NamedTuple):
    """What applies to every pair alike, in the camera's frame."""

    mask: Pixels | None = None
    """(y, x), true on the pixels to exclude."""
    backgrounds: Pixels | None = None
    """(2, y, x) intensities to subtract from frame A and from frame B, since the two laser pulses differ."""
    dewarp_map: DewarpMap | None = None


@dataclass(frozen=True)
class Preprocess:
    """Convert to float32, subtract the background, dewarp, and crop to `region`."""

    region: Region

    def __call__(self, corrections: Corrections, pairs: Pairs) -> Pairs:
        frames = [jnp.asarray(each, jnp.float32) for each in (pairs.frames_a, pairs.frames_b)]
        masks = pairs.masks
        if corrections.mask is not None:
            masks = jnp.broadcast_to(corrections.mask, frames[0].shape) | (False if masks is None else masks)
        if corrections.backgrounds is not None:
            frames = [jnp.maximum(frames[index] - corrections.backgrounds[index], 0) for index in (0, 1)]
        if corrections.dewarp_map is not None:
            frames = [dewarp_frames(corrections.dewarp_map, each, masks) for each in frames]
            masks = jnp.broadcast_to(_dewarp_masks(corrections.dewarp_map, masks), frames[0].shape)
        left, top, right, bottom = self.region
        return Pairs(*(each[:, top:bottom, left:right] for each in (*frames, masks) if each is not None))


def dewarp_frames(dewarp_map: DewarpMap, frames: Pixels, masks: Pixels | None = None) -> Array:
    """Resample (batch, y, x) `frames` by a cubic spline. Pixels where `masks` is true have no effect."""
    images = jnp.asarray(frames, jnp.float32)[..., None]
    if masks is not None:  # the spline would carry the glare under a mask past its edge
        images = fill_masked_pixels(images, jnp.asarray(~masks, jnp.float32)[..., None])
    positions = _broadcast_positions(dewarp_map, len(frames))
    return interpolate_image(B_SPLINE.compute_coefficients(images), *positions, B_SPLINE.compute_weights)[..., 0]


def _dewarp_masks(dewarp_map: DewarpMap, masks: Pixels | None) -> Pixels:
    if masks is None:
        return dewarp_map.unseen
    positions = _broadcast_positions(dewarp_map, len(masks))
    coverage = interpolate_image(jnp.asarray(masks, jnp.float32)[..., None], *positions, compute_linear_weights)
    return (coverage[..., 0] > 0) | dewarp_map.unseen


def _broadcast_positions(dewarp_map: DewarpMap, batch_size: int) -> tuple[Array, Array]:
    shape = batch_size, *dewarp_map.x.shape
    return jnp.broadcast_to(dewarp_map.x, shape), jnp.broadcast_to(dewarp_map.y, shape)
