"""Random square crops of stored records, with some records or a region of each held out for validation."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from uraft_jax.config.tables import require_at_least
from uraft_jax.errors import UraftError
from uraft_jax.runtime.random_keys import SampleIndex

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels. Right and bottom are exclusive."""
Window = tuple[slice, slice]


@dataclass(frozen=True, kw_only=True)
class Cropping:
    """The settings common to all sources of stored records."""

    size: int = 96
    """The side length of the network's input crop, in pixels."""
    margin: int = 0
    """Additional pixels on every side, which a loss may sample when it warps."""
    held_out: float = 0.1
    """The fraction of the records, evenly spaced, that is held out for validation."""
    held_out_pairs: tuple[int, ...] = ()
    """Overrides `held_out`: the indices of the validation records, from 0."""
    held_out_region: Box | None = None
    """Overrides `held_out`: the validation region of every record. No training crop overlaps it."""
    cache_megabytes: int = 2000
    """The capacity of each process's cache of decoded records."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "size")
        require_at_least(0, self, "margin", "held_out", "cache_megabytes")
        if self.held_out >= 1:
            raise UraftError(f"held_out must satisfy 0 <= held_out < 1; got {self.held_out}")
        if self.held_out_pairs and self.held_out_region:
            raise UraftError("held_out_pairs cannot be set together with held_out_region")

    def split_indices(self, record_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the record indices for training and for validation."""
        all_indices = np.arange(record_count)
        if self.held_out_region:
            return all_indices, all_indices
        validation_count = min(max(round(self.held_out * record_count), self.held_out > 0), record_count - 1)
        evenly_spaced = (2 * np.arange(validation_count) + 1) * record_count // (2 * max(validation_count, 1))
        held_out = np.unique(self.held_out_pairs or evenly_spaced)
        if len(held_out) and (held_out[0] < 0 or held_out[-1] >= record_count or len(held_out) >= record_count):
            raise UraftError(
                f"data.held_out_pairs must lie between 0 and {record_count - 1} and leave one record for "
                f"training; got {list(self.held_out_pairs)}"
            )
        return np.delete(all_indices, held_out), held_out


class Record(NamedTuple):
    """The named arrays of one stored example."""

    name: str
    arrays: dict[str, np.ndarray]
    """Each is (y, x, ...), with the same y and x."""
    extra: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.arrays.values())).shape[:2]


Transform = Callable[[Record, np.random.Generator | None], Any]
"""Converts a cropped record to a sample. The generator is None in validation."""


class CropLoader:
    """Loads random crops. Implements `uraft_jax.runtime.random_keys.Loader`.

    Args:
        settings: The crop size, the validation split and the cache capacity.
        record_count: The number of records.
        read_record: Reads a record by its index. Must be thread-safe.
        transform: Converts a cropped record to a sample.

    Raises:
        UraftError: The split or the crop size does not fit the records.
    """

    def __init__(
        self, settings: Cropping, record_count: int, read_record: Callable[[int], Record], transform: Transform
    ) -> None:
        self._settings, self._read_record, self._transform = settings, read_record, transform
        self._side = settings.size + 2 * settings.margin
        self._training_indices, self._validation_indices = settings.split_indices(record_count)
        self._cache: dict[int, Record] = {}
        self._free_bytes, self._cache_lock = settings.cache_megabytes * 10**6, threading.Lock()
        self.load(SampleIndex(0, 0))  # fail early on invalid settings
        self.contents = f"{record_count} records"
        validation_count = len(self._validation_indices)
        self.validation_size = validation_count and validation_count * self._count_validation_crops()

    def load(self, sample_index: SampleIndex) -> Any:
        """Load one sample, without a batch axis. Thread-safe."""
        indices = self._validation_indices if sample_index.validation else self._training_indices
        rng = sample_index.rng()
        record = self._get_record(int(indices[sample_index.choose(len(indices))]))
        window = _sample_window(rng, self._find_crop_boxes(record, sample_index.validation), self._side)
        cropped = record._replace(arrays={name: array[window] for name, array in record.arrays.items()})
        return self._transform(cropped, None if sample_index.validation else rng)

    def _count_validation_crops(self) -> int:
        record = self._get_record(int(self._validation_indices[0]))
        ((left, top, right, bottom),) = self._find_crop_boxes(record, validation=True)
        return ((right - left) // self._side) * ((bottom - top) // self._side)

    def _get_record(self, index: int) -> Record:
        if (record := self._cache.get(index)) is None:
            record = self._read_record(index)
            byte_count = sum(array.nbytes for array in record.arrays.values())
            # Each epoch reads every record once, so eviction would not raise the hit rate.
            with self._cache_lock:
                if byte_count <= self._free_bytes and index not in self._cache:
                    self._cache[index], self._free_bytes = record, self._free_bytes - byte_count
        return record

    def _find_crop_boxes(self, record: Record, validation: bool) -> list[Box]:
        """Return the boxes of `record` in which a crop may lie."""
        (height, width), region, area = record.shape, self._settings.held_out_region, "its"
        boxes = [(0, 0, width, height)]
        if region:
            left, top, right, bottom = region
            if not (0 <= left < right <= width and 0 <= top < bottom <= height):
                raise UraftError(
                    f"{record.name}: data.held_out_region = {list(region)} "
                    f"is not a box in {width} x {height} pixels"
                )
            complement = [
                (0, 0, left, height),
                (right, 0, width, height),
                (0, 0, width, top),
                (0, bottom, width, height),
            ]
            boxes = [region] if validation else complement
            area = f"{'the held-out region of' if validation else 'the training region of'} its"
        if large_boxes := [box for box in boxes if min(box[2] - box[0], box[3] - box[1]) >= self._side]:
            return large_boxes
        raise UraftError(
            f"{record.name}: a crop of {self._side} pixels (data.size + 2 * data.margin) "
            f"does not fit in {area} {width} x {height} pixels"
        )


def _sample_window(rng: np.random.Generator, boxes: list[Box], side: int) -> Window:
    """Sample a square window uniformly from its positions in `boxes`."""
    position_counts = np.array(
        [(right - left - side + 1) * (bottom - top - side + 1) for left, top, right, bottom in boxes]
    )
    box_index = np.searchsorted(position_counts.cumsum(), rng.integers(position_counts.sum()), "right")
    left, top, right, bottom = boxes[box_index]
    y, x = rng.integers(top, bottom - side + 1), rng.integers(left, right - side + 1)
    return slice(y, y + side), slice(x, x + side)
