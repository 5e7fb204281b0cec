"""The four workloads, each set up as the trainer or the analysis runs it."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from uraft_jax.benchmark.example import compute_aee, generate_example_pair
from uraft_jax.contracts import Batch
from uraft_jax.errors import UraftError
from uraft_jax.inference.preprocessing import Pairs
from uraft_jax.models.weights import Params, save_weights
from uraft_jax.pipeline.inputs import FrameSize
from uraft_jax.pipeline.plan import Plan, create_plan
from uraft_jax.pipeline.settings import Settings
from uraft_jax.tasks.piv import LoadedSource, PivConfig, PivTask
from uraft_jax.training import parallel
from uraft_jax.training.cost import count_flops
from uraft_jax.training.precision import use_precision
from uraft_jax.training.state import FAST_COMPILE_OPTIONS, TrainState, initial_state


class Workload(NamedTuple):
    """A function to time, and what is needed to report its throughput."""

    call: Callable[[], Any]
    """Runs the workload on inputs that are ready. The first call compiles."""
    count_flops: Callable[[], float]
    """Counts the operations per call and device. Call it after timing, because it fills the tracing cache."""
    pairs: int
    shape: tuple[int, int]
    precision: str = "float32"
    devices: int = 1
    compute_aee: Callable[[Any], float] | None = None
    """Maps the result of `call` to its average endpoint error in px; None if there is no meaningful error."""


@dataclass(frozen=True)
class WorkloadFactory:
    """Builds the workloads of a training config. Generation and the forward pass use the per-device batch."""

    config: PivConfig

    def __post_init__(self) -> None:
        if isinstance(self.config.data, LoadedSource):
            raise UraftError("data.kind selects a source that reads files; a benchmark requires a generator")

    def build_generation(self) -> Workload:
        """Build the synthesis of one per-device batch."""
        return Workload(
            partial(self._generate, self._keys),
            _create_flop_counter(self._generate, self._keys),
            *self._local_batch_shape,
        )

    def build_forward(self) -> Workload:
        """Build the network's forward pass on one per-device batch."""
        precision = self.config.train.precision

        @jax.jit
        def forward(params: Params, batch: Batch) -> Array:
            frames = batch.crop(batch.frame_a), batch.crop(batch.frame_b)
            with use_precision(precision):
                prediction: Any = self.config.model.apply({"params": params}, *frames)
            return prediction.flow

        inputs = jax.block_until_ready((jax.device_put(self._params), self._generate(self._keys)))
        return Workload(
            partial(forward, *inputs), _create_flop_counter(forward, *inputs), *self._local_batch_shape, precision
        )

    def build_training(self, device_count: int, batch_size: int) -> Workload:
        """Build the trainer's step, with generation and the optimiser, on the first `device_count` devices."""
        settings = replace(self.config.train, batch_size=batch_size)
        mesh = parallel.create_batch_mesh(batch_size, settings.accumulation, device_count)
        step = parallel.build_sharded_train_step(self._task, settings, mesh)
        state, is_logging_step = jax.device_put((self._state, np.False_), parallel.get_replicated_sharding(mesh))
        indices = parallel.shard_sample_indices(mesh, 0, batch_size)

        def call() -> TrainState:
            nonlocal state  # the step donates its input state
            state, _ = step(state, indices, is_logging_step)
            return state

        def count_step_flops() -> float:
            jitted = (
                step
                if settings.parallelism == "jit"
                else parallel.build_jitted_train_step(self._task, settings, mesh)
            )
            return _create_flop_counter(jitted, state, indices, is_logging_step)()

        return Workload(
            call, count_step_flops, batch_size, self._local_batch_shape[1], settings.precision, device_count
        )

    def build_analysis(self, shape: tuple[int, int], model: str | None) -> Workload:
        """Build the analysis of one pair, from frames to vectors, uncertainty and flags, all in host memory."""
        size = FrameSize(shape, "the frame")
        plan = create_plan(Settings(model), size) if model else self._create_untrained_plan(size)
        frame_a, frame_b, truth = generate_example_pair(*shape)
        program, shared, pair = plan.program, plan.shared_inputs, Pairs(frame_a[None], frame_b[None])
        return Workload(
            lambda: jax.device_get(program(shared, pair)),
            _create_flop_counter(jax.jit(plan.estimator.apply), shared.params, *pair),
            pairs=1,
            shape=shape,
            compute_aee=(lambda fields: compute_aee(fields.u[0], fields.v[0], truth)) if model else None,
        )

    def _create_untrained_plan(self, size: FrameSize) -> Plan:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "untrained.safetensors")
            save_weights(path, self._params, self._task.model_config)
            return create_plan(Settings(path), size, self.config.model)

    @cached_property
    def _task(self) -> PivTask:
        return self.config.task()

    @cached_property
    def _state(self) -> TrainState:
        """The initial training state, in host memory."""
        initialize = partial(initial_state, self._task, self.config.train.seed)
        return jax.device_get(jax.jit(initialize, compiler_options=FAST_COMPILE_OPTIONS)())

    @property
    def _params(self) -> Params:
        return self._task.export(self._state.variables)

    @cached_property
    def _keys(self) -> Array:
        return jax.random.split(jax.random.key(0), -(-self.config.train.batch_size // jax.device_count()))

    @cached_property
    def _generate(self) -> Any:
        return jax.jit(lambda keys: self._task.batch(keys, jnp.int32(self.config.train.steps)))

    @cached_property
    def _local_batch_shape(self) -> tuple[int, tuple[int, int]]:
        """The number of pairs per device, and the (height, width) of the crop that the network receives."""

        def crop(keys: Array) -> Array:
            batch = self._task.batch(keys, jnp.int32(0))
            return batch.crop(batch.frame_a)

        pair_count, height, width, _ = jax.eval_shape(crop, self._keys).shape
        return pair_count, (height, width)


def _create_flop_counter(jitted: Any, *arguments: Any) -> Callable[[], float]:
    return lambda: count_flops(jitted.trace(*arguments).jaxpr.jaxpr)
