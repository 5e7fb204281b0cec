"""Data parallelism: every device holds a replica of the state and an equal shard of each batch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from uraft_jax.errors import UraftError
from uraft_jax.training.settings import TrainSettings
from uraft_jax.training.state import TrainState
from uraft_jax.training.step import Metrics, train_step, validate_batch
from uraft_jax.training.task import BATCH_AXIS, Task, Validation, Variables

AnyMesh = Mesh | AbstractMesh

_REPLICATED, _SHARDED = PartitionSpec(), PartitionSpec(BATCH_AXIS)
_MAX_IMAGE_COUNT = 16


def require_divisible_batch(batch_size: int, device_count: int, accumulation: int = 1) -> None:
    """Raise `UraftError` unless `batch_size` is a multiple of `device_count * accumulation`."""
    if batch_size % (divisor := device_count * accumulation):
        microbatches = f" x {accumulation} microbatches (train.accumulation)" if accumulation > 1 else ""
        raise UraftError(
            f"train.batch_size = {batch_size} is not divisible by {device_count} devices{microbatches}; "
            f"use a multiple of {divisor}"
        )


def create_batch_mesh(batch_size: int, accumulation: int = 1, device_count: int | None = None) -> Mesh:
    """Create the one-dimensional mesh over which a batch is sharded.

    Args:
        batch_size: the size of the global batch.
        accumulation: the number of microbatches on each device.
        device_count: the number of devices to use; by default, all.

    Returns:
        A mesh with the axis `BATCH_AXIS`, ordered by process so that each host's batch indices are contiguous.

    Raises:
        UraftError: `batch_size` is not a multiple of the device count times `accumulation`.
    """
    devices = sorted(jax.devices(), key=lambda device: device.process_index)[:device_count]
    require_divisible_batch(batch_size, len(devices), accumulation)
    return Mesh(np.array(devices), (BATCH_AXIS,))


def get_replicated_sharding(mesh: AnyMesh) -> NamedSharding:
    """Return the sharding that copies an array to every device of `mesh`."""
    return NamedSharding(mesh, _REPLICATED)


def get_batch_sharding(mesh: AnyMesh) -> NamedSharding:
    """Return the sharding that splits an array's first axis over the devices of `mesh`."""
    return NamedSharding(mesh, _SHARDED)


def get_local_indices(mesh: Mesh, batch_size: int) -> range:
    """Return the indices, in a global batch of `batch_size`, of the samples on this host's devices."""
    positions = [i for i, device in enumerate(mesh.devices.flat) if device.process_index == jax.process_index()]
    return range(positions[0] * batch_size // mesh.size, (positions[-1] + 1) * batch_size // mesh.size)


def shard_batch(mesh: Mesh, local_batch: Any) -> Any:
    """Build the sharded global batch from `local_batch`, the tree of this host's samples."""
    return jax.tree.map(partial(jax.make_array_from_process_local_data, get_batch_sharding(mesh)), local_batch)


def shard_sample_indices(mesh: Mesh, start: int, batch_size: int) -> Array:
    """Build the sharded (batch_size,) array of the sample indices from `start` onwards."""
    return shard_batch(mesh, start + np.array(get_local_indices(mesh, batch_size), np.int32))


def build_sharded_train_step(
    task: Task, settings: TrainSettings, mesh: Mesh
) -> Callable[..., tuple[TrainState, Metrics]]:
    """Build `train_step` as one program for all devices.

    Args:
        task: the task to train.
        settings: `parallelism` selects `jit` or `pmap`.
        mesh: from `create_batch_mesh`.

    Returns:
        A function (state, indices, logged, loaded=None) -> (state, metrics) of global arrays. It may donate
        `state`, which the caller must not use afterwards.
    """
    build_step = _build_pmap_train_step if settings.parallelism == "pmap" else build_jitted_train_step
    return build_step(task, settings, mesh)


def build_jitted_train_step(task: Task, settings: TrainSettings, mesh: AnyMesh) -> Any:
    """Build the `jit` form of the sharded training step, which can also be traced and lowered."""
    in_specs = _REPLICATED, _SHARDED, _REPLICATED, _SHARDED
    mapped_step = _map_over_devices(partial(train_step, task, settings), mesh, in_specs, _REPLICATED)

    def step(state: TrainState, indices: Array, logged: Array, loaded: Any = None) -> tuple[TrainState, Metrics]:
        return mapped_step(state, indices, logged, loaded)

    return jax.jit(step, donate_argnums=0)


def build_sharded_validation_step(task: Task, settings: TrainSettings, mesh: Mesh) -> Callable[..., Validation]:
    """Build `validate_batch` for all devices. Every host gets all metrics, and the images of the first samples."""
    in_specs = _REPLICATED, _SHARDED, _SHARDED
    mapped_step = _map_over_devices(partial(validate_batch, task, settings), mesh, in_specs, _SHARDED)

    def step(variables: Variables, indices: Array, loaded: Any = None) -> Validation:
        metrics, images = mapped_step(variables, indices, loaded)
        return Validation(metrics, {name: array[:_MAX_IMAGE_COUNT] for name, array in images.items()})

    return jax.jit(step, out_shardings=get_replicated_sharding(mesh))


def _map_over_devices(
    step: Callable[..., Any], mesh: AnyMesh, in_specs: tuple[PartitionSpec, ...], out_specs: PartitionSpec
) -> Callable[..., Any]:
    # With check_vma the gradient of a replicated value is summed over devices implicitly, and the step's
    # own pmean would leave it too large. Without it, the step has the same semantics as under pmap.
    return jax.shard_map(step, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)


def _build_pmap_train_step(task: Task, settings: TrainSettings, mesh: Mesh) -> Any:
    devices = list(mesh.devices.flat)
    mapped_step = jax.pmap(
        partial(train_step, task, settings), BATCH_AXIS, in_axes=(None, 0, None, 0), out_axes=None, devices=devices
    )
    local_mesh = mesh.local_mesh

    def add_device_axis(array: Array) -> Array:
        """Reshape (global batch, ...) to (local device, shard, ...), without a copy between devices."""
        shards = [shard.data[None] for shard in array.addressable_shards]
        return jax.make_array_from_single_device_arrays(
            (local_mesh.size, *shards[0].shape[1:]), get_batch_sharding(local_mesh), shards
        )

    def step(state: TrainState, indices: Array, logged: Array, loaded: Any = None) -> tuple[TrainState, Metrics]:
        # pmap takes and returns host-local arrays; the rest of the trainer uses global ones.
        state, logged = multihost_utils.global_array_to_host_local_array((state, logged), mesh, _REPLICATED)
        result = mapped_step(state, add_device_axis(indices), logged, jax.tree.map(add_device_axis, loaded))
        return multihost_utils.host_local_array_to_global_array(result, mesh, _REPLICATED)

    return step
