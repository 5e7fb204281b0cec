"""Augmentations of square crops that keep the frames consistent with the ground truth. They run on the host."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uraft_jax.errors import UraftError


class Orientation(NamedTuple):
    """One of the eight symmetries of a square."""

    mirrored: bool = False
    """Whether to mirror left to right, before the rotation."""
    rotation_count: int = 0
    """The number of 90-degree rotations, anticlockwise as displayed."""

    def transform_image(self, array: np.ndarray) -> np.ndarray:
        """Mirror and rotate the pixels of a (y, x, ...) array."""
        return np.rot90(array[:, ::-1] if self.mirrored else array, self.rotation_count)

    def transform_flow(self, flow: np.ndarray) -> np.ndarray:
        """Mirror and rotate a (y, x, 2) field: both its grid and its vectors."""
        u, v = np.moveaxis(self.transform_image(flow), -1, 0)
        u = -u if self.mirrored else u
        for _ in range(self.rotation_count):
            u, v = v, -u  # right becomes up, and v points down
        return np.stack([u, v], -1)


@dataclass(frozen=True)
class OrientationAugment:
    """Random mirroring and rotation."""

    flips: bool = True
    """Mirror along either axis, at random."""
    rotations: bool = True
    """Rotate by random multiples of 90 degrees, which requires no interpolation."""

    def sample_orientation(self, rng: np.random.Generator) -> Orientation:
        """Sample one of the enabled symmetries."""
        mirrored, rotate_180, rotate_90 = (int(bit) for bit in rng.integers(2, size=3))
        # A vertical flip is a horizontal flip followed by a 180-degree rotation.
        rotation_count = 2 * rotate_180 * (self.flips or self.rotations) + rotate_90 * self.rotations
        return Orientation(bool(mirrored) and self.flips, rotation_count)


@dataclass(frozen=True)
class Augment(OrientationAugment):
    """Random mirroring, rotation and intensity gain."""

    brightness: float = 0.2
    """Both frames are multiplied by one factor, between 1 - brightness and 1 + brightness, and saturate at 1."""

    def __post_init__(self) -> None:
        if not 0 <= self.brightness < 1:
            raise UraftError(f"brightness must satisfy 0 <= brightness < 1; got {self.brightness}")

    def sample_gain(self, rng: np.random.Generator) -> float:
        """Sample the intensity factor of one pair."""
        return float(rng.uniform(1 - self.brightness, 1 + self.brightness))
