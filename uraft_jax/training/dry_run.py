"""Lower a run's training step for a cluster that is not available, to check it and to report its cost."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, AxisType

from uraft_jax.errors import UraftError
from uraft_jax.training.batches import load_example_batch
from uraft_jax.training.cost import count_bytes_sent, count_flops, has_host_callback
from uraft_jax.training.parallel import (
    AnyMesh,
    build_jitted_train_step,
    create_batch_mesh,
    get_batch_sharding,
    get_replicated_sharding,
    require_divisible_batch,
)
from uraft_jax.training.settings import TrainSettings
from uraft_jax.training.state import FAST_COMPILE_OPTIONS, TrainState, initial_state
from uraft_jax.training.task import BATCH_AXIS, RunConfig, Task, get_loader
from uraft_jax.training.validation import count_validation_samples

Platform = Literal["tpu", "gpu"]

_COLLECTIVE_PATTERN = re.compile(
    r"stablehlo\.(all_reduce|all_gather|all_to_all|reduce_scatter|collective_\w+|send|recv)\b"
)


class DryRunReport(NamedTuple):
    """The cost of one step on one device."""

    samples_per_device: int
    parameter_count: int
    flops: float
    bytes_sent: float
    collectives: dict[str, int]
    """The number of occurrences of each kind in the lowered program."""
    program: str
    """The StableHLO text."""


def lower_train_step(config: RunConfig, device_count: int, platform: Platform) -> DryRunReport:
    """Lower the training step for a cluster, without compiling or running it.

    Args:
        config: the run's config.
        device_count: the number of devices in the cluster.
        platform: the kind of those devices. The host's own backend does not affect the program.

    Returns:
        The lowered program and its cost on one device.

    Raises:
        UraftError: the batch is not divisible over the devices, the validation settings are invalid, or the step
            calls back to the host.
    """
    task, settings, state = _prepare_run(config, device_count)
    lowering_platform = "cuda" if platform == "gpu" else platform
    mesh = AbstractMesh((device_count,), (BATCH_AXIS,), (AxisType.Auto,))
    step = build_jitted_train_step(task, settings, mesh)
    arguments = _build_abstract_arguments(task, state, settings.batch_size, mesh)
    jaxpr = step.trace(*arguments).jaxpr.jaxpr
    if has_host_callback(jaxpr, lowering_platform):
        raise UraftError("the step calls back to the host, as jax.debug.print does, which stalls every device")
    program = jax.export.export(step, platforms=[lowering_platform])(*arguments).mlir_module()
    return DryRunReport(
        samples_per_device=settings.batch_size // device_count,
        parameter_count=sum(leaf.size for leaf in jax.tree.leaves(state.variables.params)),
        flops=count_flops(jaxpr, lowering_platform),
        bytes_sent=count_bytes_sent(jaxpr, device_count, lowering_platform),
        collectives=dict(Counter(_COLLECTIVE_PATTERN.findall(program))),
        program=program,
    )


def estimate_memory(config: RunConfig, device_count: int) -> int:
    """Estimate the memory of one device by compiling its shard of the step for the local backend.

    Args:
        config: the run's config.
        device_count: the number of devices in the cluster.

    Returns:
        The bytes of the arguments, outputs and temporary buffers. Nothing is run.

    Raises:
        UraftError: the batch is not divisible over the devices, or the validation settings are invalid.
    """
    task, settings, state = _prepare_run(config, device_count)
    shard_size = settings.batch_size // device_count
    mesh = create_batch_mesh(shard_size, device_count=1)
    step = build_jitted_train_step(task, replace(settings, batch_size=shard_size), mesh)
    lowered = step.lower(*_build_abstract_arguments(task, state, shard_size, mesh))
    # Buffers are assigned before machine code is optimised.
    memory = lowered.compile(FAST_COMPILE_OPTIONS).memory_analysis()
    interface_bytes = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return interface_bytes + memory.temp_size_in_bytes


def _prepare_run(config: RunConfig, device_count: int) -> tuple[Task, TrainSettings, TrainState]:
    """Check `config` as a real run would, and return its task, its settings and its abstract state."""
    if device_count < 1:
        raise UraftError(f"devices must be at least 1; got {device_count}")
    task, settings = config.task(), config.train
    require_divisible_batch(settings.batch_size, device_count, settings.accumulation)
    count_validation_samples(task, settings)
    return task, settings, jax.eval_shape(partial(initial_state, task, settings.seed))


def _build_abstract_arguments(task: Task, state: TrainState, batch_size: int, mesh: AnyMesh) -> tuple[Any, ...]:
    """Build the shapes and shardings of the step's (state, indices, logged, loaded)."""

    def replicate_leaf(leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=get_replicated_sharding(mesh))

    def shard_leaf(leaf: Any) -> jax.ShapeDtypeStruct:
        shape = (batch_size, *leaf.shape[1:])
        return jax.ShapeDtypeStruct(shape, jnp.result_type(leaf), sharding=get_batch_sharding(mesh))

    indices, logged = shard_leaf(np.zeros(1, np.int32)), replicate_leaf(np.bool_(True))
    loaded = jax.tree.map(shard_leaf, load_example_batch(get_loader(task)))
    return jax.tree.map(replicate_leaf, state), indices, logged, loaded
