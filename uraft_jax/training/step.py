"""The training step and the validation step of one device. `parallel` maps them over all devices."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from uraft_jax.contracts import Score
from uraft_jax.models.weights import Params
from uraft_jax.ops.fusion import fusion_barrier
from uraft_jax.runtime.random_keys import VALIDATION_STEP, Stream, derive_sample_keys
from uraft_jax.training.precision import use_precision
from uraft_jax.training.settings import TrainSettings
from uraft_jax.training.state import TrainState
from uraft_jax.training.task import BATCH_AXIS, LoadingTask, Task, Validation, Variables

Metrics = dict[str, Array]

NONFINITE_DATA = "nonfinite_data"
"""The key of an internal metric, which is above 0 if the batch of a logged step contains NaN or infinity."""


def summarise_score(score: Score) -> Metrics:
    """Return the total loss, its terms and the metrics, each (batch,), keyed by their names in the log."""
    terms = {f"loss/{name}": term for name, term in score.terms.items()}
    return {"loss": jnp.asarray(sum(terms.values())), **terms, **score.metrics}


def train_step(
    task: Task, settings: TrainSettings, state: TrainState, indices: Array, logged: Array, loaded: Any = None
) -> tuple[TrainState, Metrics]:
    """Update every parameter group on one batch.

    The function is pure. It must be mapped over an axis named `BATCH_AXIS`, by `shard_map`, `pmap` or `vmap`.

    Args:
        task: the source, the losses and the optimisers.
        settings: the [train] section.
        state: the state before the step, equal on all devices.
        indices: (shard,) indices in the global batch of this device's samples.
        logged: a scalar boolean; whether to compute the metrics of `task.monitor`, which are otherwise 0.
        loaded: a tree of (shard, ...) arrays with those samples, if the host loads them.

    Returns:
        The new state, and scalar metrics that are means over the global batch. If a loss, a gradient or an updated
        variable is not finite, only the state's counters change.
    """
    batch, keys = _generate_batch(task, settings.seed, Stream.TRAINING, state.step, indices, loaded)
    metrics = _compute_monitor_metrics(task, settings.accumulation, state.variables, batch, logged)
    updated_state, is_finite = state, jnp.bool_(True)
    for group_index, name in enumerate(task.groups):
        updated_state, group_metrics = _update_group(task, name, settings, updated_state, batch, keys)
        is_finite &= jnp.isfinite(group_metrics["loss"]) & jnp.isfinite(group_metrics["gradient_norm"])
        metrics |= {f"{name}/{key}" if group_index else key: value for key, value in group_metrics.items()}
    is_finite &= _is_all_finite(updated_state.variables)
    next_state = optax.tree.where(is_finite, updated_state, state)._replace(
        step=state.step + 1,
        skipped_steps=state.skipped_steps + ~is_finite,
        skipped_in_a_row=jnp.where(is_finite, 0, state.skipped_in_a_row + 1),
    )
    return next_state, metrics


def validate_batch(
    task: Task, settings: TrainSettings, variables: Variables, indices: Array, loaded: Any = None
) -> Validation:
    """Compute the task's metrics and images for each of the validation samples `indices`."""
    step = jnp.int32(VALIDATION_STEP)
    batch, keys = _generate_batch(task, settings.seed, Stream.VALIDATION, step, indices, loaded)
    return task.validate(variables, batch, step, keys)


def _generate_batch(
    task: Task, seed: int, stream: Stream, step: Array, indices: Array, loaded: Any
) -> tuple[Any, Array]:
    """Return the batch of the samples `indices`, and their random keys for the loss."""
    keys, loss_keys = derive_sample_keys(seed, stream, step, indices)
    batch = task.batch(keys, step) if loaded is None else cast(LoadingTask, task).batch(keys, step, loaded)
    # Otherwise XLA may repeat the generator's work inside each of its consumers.
    return fusion_barrier(batch), loss_keys


def _compute_monitor_metrics(
    task: Task, microbatch_count: int, variables: Variables, batch: Any, logged: Array
) -> Metrics:
    """Return the means of the task's expensive metrics on a logged step, and zeros, at no cost, on any other."""

    @jax.jit  # so that the two uses share one trace
    def compute_means(variables: Variables, batch: Any) -> Metrics:
        _, metrics = _average_over_microbatches(
            lambda _, microbatch: (None, task.monitor(variables, microbatch)), None, batch, microbatch_count
        )
        return jax.tree.map(jnp.mean, metrics | {NONFINITE_DATA: 1.0 - _is_all_finite(batch)})

    zeros = optax.tree.zeros_like(compute_means.eval_shape(variables, batch))
    return lax.pmean(lax.cond(logged, compute_means, lambda *_: zeros, variables, batch), BATCH_AXIS)


def _update_group(
    task: Task, name: str, settings: TrainSettings, state: TrainState, batch: Any, keys: Array
) -> tuple[TrainState, Metrics]:
    """Apply one optimiser update to the group `name`, with the other groups held fixed."""
    group, params = task.groups[name], state.variables.params

    def compute_mean_loss(
        group_params: Params, mutable: Any, microbatch: tuple[Any, Array]
    ) -> tuple[Array, tuple[Metrics, Any]]:
        samples, sample_keys = microbatch
        variables = Variables(params | {name: group_params}, mutable)
        with use_precision(settings.precision):
            score, mutable = group.loss(variables, samples, state.step, sample_keys)
        means = jax.tree.map(jnp.mean, summarise_score(score))
        return means["loss"], (means, mutable)

    def compute_gradient(mutable: Any, microbatch: tuple[Any, Array]) -> tuple[Any, tuple[Params, Metrics]]:
        policy = jax.checkpoint_policies.dots_saveable  # convolutions included
        loss = jax.checkpoint(compute_mean_loss, policy=policy) if settings.remat else compute_mean_loss
        gradient, (metrics, mutable) = jax.grad(loss, has_aux=True)(params[name], mutable, microbatch)
        return mutable, (gradient, metrics)

    mutable, local_means = _average_over_microbatches(
        compute_gradient, state.variables.mutable, (batch, keys), settings.accumulation
    )
    gradient, metrics = lax.pmean(local_means, BATCH_AXIS)
    optimizer_state = state.optimizers[name]
    learning_rate = group.optimizer.compute_learning_rate(optimizer_state, state.step, settings.steps)
    group_params, optimizer_state = group.optimizer.update(params[name], gradient, optimizer_state, learning_rate)
    updated_state = state._replace(
        variables=Variables(params | {name: group_params}, mutable),
        optimizers=state.optimizers | {name: optimizer_state},
    )
    return updated_state, metrics | {"learning_rate": learning_rate, "gradient_norm": optax.tree.norm(gradient)}


def _average_over_microbatches(
    function: Callable[[Any, Any], tuple[Any, Any]], carry: Any, samples: Any, count: int
) -> Any:
    """Scan `function` over `count` equal microbatches of `samples`; return the carry and the mean output."""
    if count == 1:
        return function(carry, samples)
    # Microbatch k holds the samples whose global index is k modulo `count`, for any number of devices.
    microbatches = jax.tree.map(lambda array: array.reshape(-1, count, *array.shape[1:]).swapaxes(0, 1), samples)
    jitted_function = jax.jit(function)  # so that the two uses share one trace
    _, output_shapes = jitted_function.eval_shape(carry, jax.tree.map(lambda array: array[0], microbatches))

    def accumulate_output(scan_state: tuple[Any, Any], microbatch: Any) -> tuple[tuple[Any, Any], None]:
        carry, mean = scan_state
        carry, output = jitted_function(carry, microbatch)
        return (carry, optax.tree.add_scale(mean, 1 / count, output)), None

    zeros = optax.tree.zeros_like(output_shapes, dtype=jnp.float32)
    return lax.scan(accumulate_output, (carry, zeros), microbatches)[0]


def _is_all_finite(tree: Any) -> Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()
