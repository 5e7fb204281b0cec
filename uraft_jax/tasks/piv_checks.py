"""Contract checks for a user-defined network, objective or source. JAX would fail far from the cause."""

from typing import Any

import jax.numpy as jnp
from flax import linen as nn

from uraft_jax.contracts import Prediction, Score
from uraft_jax.errors import UraftError


def check_components(model: Any, objective: Any, source: Any) -> None:
    """Raise `UraftError` unless each component has the type or the members that its contract requires."""
    if not isinstance(model, nn.Module):
        raise UraftError(f"model.kind: {_get_type_name(model)} must be a flax.linen.Module")
    if not callable(objective):
        raise UraftError(
            f"objective.kind: {_get_type_name(objective)} must define __call__(predict, batch, step, keys)"
        )
    if not hasattr(objective, "needs_truth"):
        raise UraftError(f"objective.kind: {_get_type_name(objective)} must define needs_truth as True or False")
    if not hasattr(source, "sample"):
        raise UraftError(f"data.kind: {_get_type_name(source)} must define sample(key, step)")


def check_prediction(prediction: Any, network: nn.Module) -> None:
    """Raise `UraftError` unless `prediction`, the output of `network`, is a `Prediction`."""
    if not isinstance(prediction, Prediction):
        raise UraftError(
            f"{_get_type_name(network)} must return a uraft_jax.contracts.Prediction; "
            f"got {_get_type_name(prediction)}"
        )


def check_score(score: Any, objective: Any, batch_size: int) -> None:
    """Raise `UraftError` unless `score`, the output of `objective`, is a `Score` of (batch_size,) values."""
    name = _get_type_name(objective)
    if not isinstance(score, Score):
        raise UraftError(f"{name} must return a uraft_jax.contracts.Score; got {_get_type_name(score)}")
    if not score.terms:
        raise UraftError(f"{name} must return a Score with at least one term; got terms = {score.terms}")
    for key, values in (*score.terms.items(), *score.metrics.items()):
        if (shape := jnp.shape(values)) != (batch_size,):
            raise UraftError(
                f"{name}: {key!r} has shape {shape}; expected {(batch_size,)}, one value for each pair; "
                "average over every axis but the first"
            )


def _get_type_name(value: Any) -> str:
    return type(value).__name__
