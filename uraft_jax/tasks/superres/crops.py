"""The trainer's loader: random crops of images that are held in memory."""

from typing import NamedTuple

import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.runtime.random_keys import SampleIndex
from uraft_jax.tasks.superres.degradation import SCALE
from uraft_jax.tasks.superres.images import convert_to_float
from uraft_jax.tasks.superres.sources import Example, Source, Split

MAX_SPLIT_BYTES = 8 * 2**30
"""The limit on the size of the decoded images of one split."""


class Crop(NamedTuple):
    """The same region at both resolutions, as float32 from 0 to 1."""

    high: np.ndarray
    """(4 y, 4 x, 3)."""
    low: np.ndarray | None
    """(y, x, 3), or None if the example has no low-resolution image."""


def crop_example(example: Example, top: int, left: int, height: int, width: int) -> Crop:
    """Crop both images of `example` to a window given in low-resolution pixels."""
    high = example.high[SCALE * top : SCALE * (top + height), SCALE * left : SCALE * (left + width)]
    low = None if example.low is None else convert_to_float(example.low[top : top + height, left : left + width])
    return Crop(convert_to_float(high), low)


class CropLoader:
    """Implements `uraft_jax.runtime.random_keys.Loader`.

    All images are read on construction, so that an invalid file fails before training and not during it.
    """

    validation_size = None

    def __init__(self, source: Source, crop_size: int) -> None:
        self._crop_size = crop_size
        self._training = self._read_split(source, "training")
        self._validation = self._read_split(source, "validation")
        # A run stores this string and resumes only if it is unchanged, so its wording is part of the format.
        self.contents = f"{len(self._training)} training and {len(self._validation)} validation pictures"

    def load(self, sample_index: SampleIndex) -> Crop:
        """Return a random crop, in one of the eight rotations and reflections of the square."""
        examples, rng = self._validation if sample_index.validation else self._training, sample_index.rng()
        example, low_size = examples[sample_index.choose(len(examples))], self._crop_size // SCALE
        top, left = (int(rng.integers(length // SCALE - low_size + 1)) for length in example.high.shape[:2])
        rotation_count, row_step = int(rng.integers(4)), rng.choice((-1, 1))

        def transform_image(image: np.ndarray) -> np.ndarray:
            return np.rot90(image[::row_step], rotation_count)

        high, low = crop_example(example, top, left, low_size, low_size)
        return Crop(transform_image(high), None if low is None else transform_image(low))

    def _read_split(self, source: Source, split: Split) -> list[Example]:
        examples, byte_count = [], 0
        for read_example in source.list_examples(split):
            examples.append(example := read_example())
            height, width = example.high.shape[:2]
            if min(height, width) < self._crop_size:
                raise UraftError(
                    f"{example.name}: is {width} x {height} pixels; "
                    f"expected both sides to be at least crop = {self._crop_size}; reduce crop"
                )
            if (byte_count := byte_count + example.high.nbytes) > MAX_SPLIT_BYTES:
                raise UraftError(
                    f"data: the decoded {split} images exceed the limit of {MAX_SPLIT_BYTES >> 30} GiB "
                    f"after {len(examples)} files; use fewer images"
                )
        return examples
