"""The state that a run carries between steps. It has no random keys: those are derived from the step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from uraft_jax.runtime.random_keys import Stream, derive_stream_key
from uraft_jax.training.optimizer import OptimizerState
from uraft_jax.training.task import Task, Variables

FAST_COMPILE_OPTIONS = {"xla_backend_optimization_level": 0}
"""Compiler options for a program such as `initial_state`, which is quicker to run than to optimise."""


class TrainState(NamedTuple):
    """The training state. Checkpoints store these field names."""

    step: Array
    """The number of steps taken, including skipped ones."""
    skipped_steps: Array
    """The number of steps that were skipped because they were not finite."""
    skipped_in_a_row: Array
    """The number of consecutive skipped steps, up to the latest."""
    variables: Variables
    optimizers: dict[str, OptimizerState]
    """Keyed by group name."""


def initial_state(task: Task, seed: int) -> TrainState:
    """Create the state at step 0. The function is pure, so it works under `jit` and `vmap`.

    Args:
        task: the task whose variables and optimisers are initialised.
        seed: the run's seed, a Python integer or a scalar array.

    Returns:
        The initial variables and optimiser states, with all counters at 0.
    """
    variables = task.init(derive_stream_key(seed, Stream.INIT))
    optimizers = {name: group.optimizer.init(variables.params[name]) for name, group in task.groups.items()}
    state = TrainState(jnp.int32(0), jnp.int32(0), jnp.int32(0), variables, optimizers)
    # A weakly typed leaf would become strongly typed in the first step, and the second would recompile.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)


def end_epoch(task: Task, optimizers: dict[str, OptimizerState], loss: Array) -> dict[str, OptimizerState]:
    """Update every group's plateau schedule with an epoch's validation `loss`."""
    return {name: group.optimizer.end_epoch(optimizers[name], loss) for name, group in task.groups.items()}
