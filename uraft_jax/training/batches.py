"""Load a loader's samples on the host and stack them into batches."""

from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import batched, chain
from typing import Any

import jax
import numpy as np

from uraft_jax.runtime.prefetch import prefetch_map
from uraft_jax.runtime.random_keys import Loader, SampleIndex

_READ_AHEAD_BATCHES = 4


def load_example_batch(loader: Loader | None) -> Any:
    """Load a batch of one sample, for its shapes and dtypes. Return None if there is no loader."""
    return None if loader is None else _stack_samples([loader.load(SampleIndex(0, 0))])


def load_batches(
    loader: Loader | None, index_batches: Iterable[list[SampleIndex]], batch_size: int, thread_count: int
) -> Generator[Any]:
    """Load batches ahead of their consumer, with the samples of each batch loaded in parallel.

    Args:
        loader: reads one sample; None if the task generates its samples on the device.
        index_batches: the sample indices of each batch.
        batch_size: the length of each list in `index_batches`.
        thread_count: the number of samples that are loaded at once.

    Yields:
        For each list, a tree of (batch_size, ...) arrays, or None if there is no loader.
    """
    if loader is None:
        yield from (None for _ in index_batches)
        return
    depth = _READ_AHEAD_BATCHES * batch_size + 1  # the sample that is being yielded counts as pending
    with closing(prefetch_map(loader.load, chain.from_iterable(index_batches), thread_count, depth)) as samples:
        yield from map(_stack_samples, batched(samples, batch_size, strict=True))


def _stack_samples(samples: Iterable[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *samples)
