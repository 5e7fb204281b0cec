import threading
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import numpy as np

from uraft_jax.runtime.random_keys import SampleIndex
from uraft_jax.training.batches import load_batches

BATCH_SIZE = 3
TIMEOUT_SECONDS = 30


def generate_index_batches(batch_numbers):
    return ([SampleIndex(0, BATCH_SIZE * number + i) for i in range(BATCH_SIZE)] for number in batch_numbers)


def test_the_samples_of_one_batch_load_in_parallel_and_stack_in_order():
    barrier = threading.Barrier(BATCH_SIZE, timeout=TIMEOUT_SECONDS)

    def load_sample(index):
        barrier.wait()
        return {"x": np.full(2, index.position)}

    loader = SimpleNamespace(load=load_sample)
    (batch,) = load_batches(loader, generate_index_batches([1]), BATCH_SIZE, thread_count=BATCH_SIZE)
    assert batch["x"].tolist() == [[3, 3], [4, 4], [5, 5]]


def test_four_batches_load_while_the_consumer_holds_one():
    positions, last_loaded = [], threading.Event()

    def load_sample(index):
        positions.append(index.position)
        if index.position == 5 * BATCH_SIZE - 1:
            last_loaded.set()
        return np.int32(index.position)

    loader = SimpleNamespace(load=load_sample)
    with closing(load_batches(loader, generate_index_batches(count()), BATCH_SIZE, thread_count=1)) as batches:
        assert next(batches).tolist() == [0, 1, 2]
        assert last_loaded.wait(TIMEOUT_SECONDS)
    assert positions == list(range(5 * BATCH_SIZE))


def test_without_a_loader_each_batch_is_none():
    assert list(load_batches(None, generate_index_batches(range(2)), BATCH_SIZE, thread_count=1)) == [None, None]
