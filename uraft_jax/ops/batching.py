"""Applying a function of one sample to a batch, in the order that suits the lowering platform."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec


def map_samples(function: Callable[[Any, Any], Any], shared: Any, batch: Any) -> Any:
    """Compute `function(shared, sample)` for each sample of `batch`, a tree of arrays with a leading batch axis.

    An accelerator gets all samples at once. A CPU gets them one after the other, which keeps its working set
    in the cache and its memory independent of the batch size. If the first array is sharded over explicit mesh
    axes, each device computes its own samples.
    """
    sharding = jax.typeof(jax.tree.leaves(batch)[0]).sharding
    if not sharding.mesh.explicit_axes:
        return _map_local_samples(function, shared, batch)
    mesh, specs = sharding.mesh, (PartitionSpec(), PartitionSpec(sharding.spec[0]))
    shared, batch = jax.reshard((shared, batch), tuple(NamedSharding(mesh, spec) for spec in specs))
    map_local_samples = partial(_map_local_samples, function)
    return jax.shard_map(map_local_samples, mesh=mesh, in_specs=specs, out_specs=specs[1])(shared, batch)


def _map_local_samples(function: Callable[[Any, Any], Any], shared: Any, batch: Any) -> Any:
    function_of_sample = partial(function, shared)
    if len(jax.tree.leaves(batch)[0]) == 1:
        return jax.tree.map(lambda array: array[None], function_of_sample(jax.tree.map(lambda x: x[0], batch)))
    traced_once = jax.jit(function_of_sample)  # for both branches
    return lax.platform_dependent(batch, cpu=partial(lax.map, traced_once), default=jax.vmap(traced_once))
