"""Calling a Flax network for inference."""

from dataclasses import dataclass
from typing import Any

from flax import linen as nn
from jax import Array

from uraft_jax.contracts import Prediction
from uraft_jax.models.registry import NETWORKS
from uraft_jax.models.weights import Params


@dataclass(frozen=True)
class WholeFrame:
    """A network that takes frames of any size, as a `Model`."""

    network: nn.Module

    def __call__(self, params: Params, frame_a: Array, frame_b: Array) -> Prediction:
        return apply_network(self.network, params, frame_a, frame_b)


def apply_network(network: nn.Module, params: Params, frame_a: Array, frame_b: Array) -> Any:
    """Predict from (batch, y, x, 1) frames, without the truncation of the gradient that only training needs."""
    # A user's network, or subclass, need not take the argument.
    options: dict[str, Any] = {"truncate_gradient": False} if type(network) in NETWORKS.values() else {}
    return network.apply({"params": params}, frame_a, frame_b, **options)
