"""A custom loss term: the label-free objective plus a divergence penalty, for planar incompressible flows.

uraft train examples/divergence.toml --workdir runs/divergence
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from uraft_jax.contracts import Batch, Predict, Prediction, Score
from uraft_jax.losses.halfway import HalfwayObjective


def compute_divergence_penalty(flow: Array) -> Array:
    """Compute the (batch,) mean square of du/dx + dv/dy in a (batch, y, x, 2) field."""
    divergence = jnp.gradient(flow[..., 0], axis=2) + jnp.gradient(flow[..., 1], axis=1)
    return jnp.square(divergence).mean((1, 2))


@dataclass(frozen=True)
class Incompressible(HalfwayObjective):
    divergence: float = 1.0
    """The weight of the penalty. Like every field, it is a key of the config's [objective] table."""

    def __call__(self, predict: Predict, batch: Batch, step: Array, keys: Array) -> Score:
        predictions: list[Prediction] = []

        # The penalty reuses the base objective's prediction, so that the network runs only once.
        def record_prediction(*frames: Array, **options: Array) -> Prediction:
            predictions.append(predict(*frames, **options))
            return predictions[-1]

        terms, metrics = super().__call__(record_prediction, batch, step, keys)
        penalty = compute_divergence_penalty(predictions[0].flow)
        return Score(terms | {"divergence": self.divergence * penalty}, metrics)
