"""The base class of sources of stored pairs, which differ only in how they list and read the pairs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from jax import Array

from uraft_jax.contracts import Anchor, Batch
from uraft_jax.data.augment import Augment, Orientation
from uraft_jax.data.crops import CropLoader, Cropping, Record
from uraft_jax.data.pairs import Pair
from uraft_jax.errors import UraftError
from uraft_jax.ops.intensity import rescale_range


@dataclass(frozen=True, kw_only=True)
class StoredPairs(Cropping, ABC):
    """A source of augmented random crops. A subclass is a frozen dataclass that implements `pairs`."""

    augment: Augment = field(default_factory=Augment)
    anchor: Anchor = "midpoint"
    """The anchor of the stored ground-truth vectors."""

    @abstractmethod
    def pairs(self) -> Sequence[Pair]:
        """Return all pairs, uncropped, in the same order on every host. Indexing must be thread-safe."""

    def open(self) -> CropLoader:
        """Index the pairs.

        Returns:
            A loader of augmented crops, with each frame scaled from 0 to 1.

        Raises:
            UraftError: The source is empty, or the crop settings do not fit its pairs.
        """
        if not len(pairs := self.pairs()):
            raise UraftError(f"the source {type(self).__name__} holds no pairs")
        return CropLoader(self, len(pairs), lambda index: _build_record(pairs[index]), self._augment_crop)

    def sample(self, key: Array, step: Array, loaded: dict[str, Array]) -> Batch:
        """Wrap the arrays of one `loaded` crop in a `Batch`, without a batch axis."""
        return Batch(**loaded, anchor=self.anchor, margin=self.margin)

    def _augment_crop(self, crop: Record, rng: np.random.Generator | None) -> dict[str, np.ndarray]:
        orientation, gain = (
            (self.augment.sample_orientation(rng), self.augment.sample_gain(rng)) if rng else (Orientation(), 1.0)
        )
        sample = {"mask": orientation.transform_image(crop.arrays["valid"])[..., None]}
        for name, (minimum, maximum) in crop.extra.items():
            # Min-max scaling by the range of the uncropped frame, as in inference.
            intensity = gain * rescale_range(crop.arrays[name].astype(np.float32), minimum, maximum)
            sample[name] = orientation.transform_image(intensity.clip(0, 1))[..., None]
        if "flow" in crop.arrays:
            sample["flow"] = orientation.transform_flow(crop.arrays["flow"])
        return {name: np.ascontiguousarray(array, np.float32) for name, array in sample.items()}


def require_equal_sizes(pair: Pair) -> Pair:
    """Return `pair`, or raise `UraftError` if its frames, field and mask differ in size."""
    height, width = pair.frame_a.shape
    for label, array in {
        "frame B": pair.frame_b,
        "its ground-truth field": pair.flow,
        "the mask": pair.mask,
    }.items():
        if array is not None and array.shape[:2] != (height, width):
            sizes = f"{width} x {height} pixels, but {label} has {array.shape[1]} x {array.shape[0]}"
            raise UraftError(f"{pair.name}: frame A has {sizes}")
    return pair


def require_finite(pair: Pair) -> Pair:
    """Return `pair`, or raise `UraftError` if a frame holds NaN or infinity."""
    if any(frame.dtype.kind == "f" and not np.isfinite(frame).all() for frame in (pair.frame_a, pair.frame_b)):
        raise UraftError(f"{pair.name}: a frame holds NaN or infinity")
    return pair


def _build_record(pair: Pair) -> Record:
    require_finite(require_equal_sizes(pair))
    arrays = {"frame_a": pair.frame_a, "frame_b": pair.frame_b}
    ranges = {name: (float(frame.min()), float(frame.max())) for name, frame in arrays.items()}
    arrays["valid"] = np.ones(pair.frame_a.shape, bool) if pair.mask is None else ~pair.mask.astype(bool)
    if pair.flow is not None:
        known = np.isfinite(pair.flow[..., 0] + pair.flow[..., 1])
        arrays["flow"] = pair.flow if known.all() else np.where(known[..., None], pair.flow, 0)
        arrays["valid"] &= known
    return Record(pair.name, arrays, ranges)
