"""Running a stream of pairs through the device program: in batches, on all local devices, transfers overlapped."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import batched

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from uraft_jax.inference.estimator import Pixels, to_device_dtype
from uraft_jax.inference.preprocessing import Pairs
from uraft_jax.inference.program import PAIR_AXIS
from uraft_jax.inference.validation import Fields
from uraft_jax.pipeline.plan import Plan
from uraft_jax.pipeline.schedule import choose_schedule
from uraft_jax.runtime.compilation import count_usable_cores
from uraft_jax.runtime.prefetch import prefetch_map

_MAX_READER_THREADS = 16
_STORING_THREADS = 2  # beyond the batches in flight, so that no device waits while fields are stored
_CROPPED_PIXEL_COST = 1 / 4  # the memory of a pixel outside the region, relative to one inside


class Executor:
    """The program of a `Plan`, scheduled for `pair_count` pairs, with its shared inputs on the devices."""

    def __init__(self, plan: Plan, pair_count: int) -> None:
        # JAX's context managers are thread-local, so the workers repeat the caller's.
        self._default_device = jax.config.jax_default_device
        self._matmul_precision = jax.config.jax_default_matmul_precision
        devices = jax.local_devices() if self._default_device is None else list(jax.device_put(0).devices())
        pixel_count = max(math.prod(plan.region.shape), int(math.prod(plan.size.shape) * _CROPPED_PIXEL_COST))
        self._schedule = schedule = choose_schedule(
            devices[0].platform, len(devices), count_usable_cores(), pixel_count, pair_count
        )
        program = replace(plan.program, single_core=schedule.single_core)
        if schedule.device_count > 1:  # a cached trace is for one device
            mesh = Mesh(np.array(devices[: schedule.device_count]), (PAIR_AXIS,))
            program = replace(program, estimate=replace(program.estimate, use_trace_cache=False), mesh=mesh)
        self._program, self._shared = program, program.upload(plan.shared_inputs)
        self._slots = threading.Semaphore(schedule.concurrency)

    def measure_pairs(
        self,
        indices: Iterable[int],
        read_pair: Callable[[int], Pairs | None],
        store_fields: Callable[[int, Fields], None],
    ) -> None:
        """Read, measure and store pairs, with the three overlapped and in bounded memory.

        An exception, or Ctrl-C, stops the run once the batches that have started are stored.

        Args:
            indices: the pairs to measure.
            read_pair: returns a pair's (y, x) arrays, or None to skip it. Several threads call it at once.
            store_fields: takes a pair's index and its (y, x) fields on the host. Several threads call it at once.
        """
        batch_size, concurrency = self._schedule.batch_size, self._schedule.concurrency
        reader_count = min(batch_size * concurrency, _MAX_READER_THREADS)
        read_ahead = max(reader_count, batch_size)
        with closing(prefetch_map(lambda i: (i, read_pair(i)), indices, reader_count, read_ahead)) as pairs:
            readable = ((index, pair) for index, pair in pairs if pair is not None)
            batches = batched(readable, batch_size)  # noqa: B911  # the last may be short
            measure_batch = partial(self._measure_batch, store_fields)
            for _ in prefetch_map(measure_batch, batches, concurrency + _STORING_THREADS):
                pass

    def _measure_batch(
        self, store_fields: Callable[[int, Fields], None], batch: Sequence[tuple[int, Pairs]]
    ) -> None:
        indices, pairs = zip(*batch, strict=True)
        padding = pairs[-1:] * (self._schedule.batch_size - len(pairs))  # so that one program serves every batch
        stacked = stack_pairs(pairs + padding)
        with (
            self._slots,
            jax.default_device(self._default_device),
            jax.default_matmul_precision(self._matmul_precision),
        ):
            fields = jax.device_get(self._program(self._shared, stacked))
        for row, index in enumerate(indices):
            store_fields(index, Fields(*(array[row] for array in fields)))


def stack_pairs(pairs: Sequence[Pairs]) -> Pairs:
    """Stack (y, x) pairs to (batch, y, x). Integer frames stay integers, and a single pair is not copied."""

    def stack(*arrays: Pixels) -> Pixels:
        if len(arrays) == 1:
            return to_device_dtype(arrays[0][None])
        if all(isinstance(array, jax.Array) for array in arrays):
            return jnp.stack(arrays)
        return to_device_dtype(np.stack(arrays))

    return jax.tree.map(stack, *pairs)
