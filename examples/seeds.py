"""Training several seeds at once. The training step is a pure function, so `jax.vmap` vectorises it.

python examples/seeds.py examples/network.toml
"""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from uraft_jax.tasks import load_config
from uraft_jax.training.state import TrainState, initial_state
from uraft_jax.training.step import train_step
from uraft_jax.training.task import BATCH_AXIS, RunConfig


def train_seeds(config: RunConfig, seed_count: int) -> tuple[TrainState, np.ndarray]:
    """Train `seed_count` networks. The first reproduces the run of `config`.

    Returns:
        The final states, stacked along a leading axis, and the (step, seed) losses.
    """
    task, settings = config.task(), config.train
    states = jax.jit(jax.vmap(partial(initial_state, task)))(settings.seed + jnp.arange(seed_count))
    # Each seed has its own sample indices. The step expects a device axis, here of length 1.
    indices = jnp.arange(seed_count * settings.batch_size).reshape(seed_count, 1, -1)
    single_step = partial(train_step, task, settings, logged=False)
    batched_step = jax.jit(jax.vmap(jax.vmap(single_step, in_axes=(None, 0), out_axes=None, axis_name=BATCH_AXIS)))
    losses = []
    for _ in range(settings.steps):
        states, metrics = batched_step(states, indices)
        losses.append(metrics["loss"])
    return states, np.array(losses)


if __name__ == "__main__":
    _, losses = train_seeds(load_config(sys.argv[1], sys.argv[2:]), seed_count=4)
    print("Mean loss of each seed over its last 20 steps:", losses[-20:].mean(0))
