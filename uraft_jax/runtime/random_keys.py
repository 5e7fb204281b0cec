"""Stateless sample selection: a random key for a sample made on the device, a `SampleIndex` for a loaded one.

Both are functions of the seed, the step and the sample's index in the global batch. A source therefore has no
state to save, a run resumes exactly, and the global batch does not depend on the number of devices or hosts.
"""

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import Array

VALIDATION_STEP = 2**30
"""Beyond every curriculum and warm-up, so that all epochs are validated on the same samples with the same loss."""


class Stream(IntEnum):
    """The independent random streams of one seed."""

    INIT = 0
    TRAINING = 1
    VALIDATION = 2
    EXPORT = 3


def derive_stream_key(seed: int, stream: Stream) -> Array:
    """Derive the root key of `stream` from `seed`."""
    return jax.random.fold_in(jax.random.key(seed), int(stream))


def derive_sample_keys(seed: int, stream: Stream, step: Array, indices: Array) -> tuple[Array, Array]:
    """Derive the random keys of the samples of one step.

    Args:
        seed: the run's seed.
        stream: the random stream.
        step: the scalar step number.
        indices: (batch,) indices in the global batch.

    Returns:
        The (batch,) keys for the source and the (batch,) keys for the loss.
    """
    step_key = jax.random.fold_in(derive_stream_key(seed, stream), step)
    key_pairs = jax.vmap(lambda index: jax.random.split(jax.random.fold_in(step_key, index)))(indices)
    return key_pairs[:, 0], key_pairs[:, 1]


class SampleIndex(NamedTuple):
    """Identifies the sample that a `Loader` reads."""

    seed: int
    position: int
    """In training, step * batch size + the index in the global batch. In validation, the sample's index."""
    validation: bool = False

    def rng(self) -> np.random.Generator:
        """Create the sample's random generator, for crops and augmentation. Each call restarts the sequence."""
        return np.random.default_rng([self.seed, self.validation, self.position])

    def choose(self, count: int) -> int:
        """Return the index of one of `count` records: reshuffled each pass in training, in order in validation."""
        pass_index, offset = divmod(self.position, count)
        return offset if self.validation else int(_compute_permutation(self.seed, pass_index, count)[offset])


class Loader(Protocol):
    """Reads samples on the host."""

    @property
    def validation_size(self) -> int | None:
        """The number of validation samples; None if it is unbounded, as with random crops."""

    @property
    def contents(self) -> str:
        """A short description of the data, such as "120 pairs". A run does not resume if it changes."""

    def load(self, index: SampleIndex, /) -> Any:
        """Read one sample: a tree of fixed-shape NumPy arrays without a batch axis. Must be thread-safe."""


@lru_cache(maxsize=4)
def _compute_permutation(seed: int, pass_index: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 2, pass_index]).permutation(count)
