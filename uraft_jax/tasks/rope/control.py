"""Policies, which map the current image of the rope and the goal image to an action."""

from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from jax import Array

from uraft_jax.config.tables import from_table
from uraft_jax.errors import UraftError
from uraft_jax.models.weights import load_weights
from uraft_jax.tasks.rope.actions import sample_actions
from uraft_jax.tasks.rope.networks import DynamicsModel
from uraft_jax.tasks.rope.task import MODEL_KIND

Policy = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
"""(image, goal_image, rng) -> a (4,) action. Both images are (y, x, 3) uint8."""
CANDIDATE_COUNT = 256
"""The number of actions that the controller samples at each step."""


def sample_random_action(image: np.ndarray, goal_image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample one action regardless of the goal. This is the baseline `Policy`."""
    return sample_actions(image, 1, rng)[0]


def create_sampling_controller(predict_latents: Callable[[Array, Array], tuple[Array, Array]]) -> Policy:
    """Create the paper's one-step controller.

    Args:
        predict_latents: A `DynamicsModel` with its parameters bound.

    Returns:
        A policy that samples `CANDIDATE_COUNT` actions and selects the one whose predicted latent is nearest to
        that of the goal image.
    """

    @jax.jit
    def compute_squared_distances(images: Array, actions: Array) -> Array:
        predicted_latents, goal_latent = predict_latents(images, actions)
        return ((predicted_latents - goal_latent) ** 2).sum(-1)

    def select_action(image: np.ndarray, goal_image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        actions = sample_actions(image, CANDIDATE_COUNT, rng)
        squared_distances = compute_squared_distances(np.stack([image, goal_image])[None], actions)
        return actions[np.asarray(squared_distances).argmin()]

    return select_action


def load_controller(path: str | Path) -> Policy:
    """Load a trained dynamics model as a sampling controller.

    Args:
        path: A weights file from a run of the task "rope".

    Returns:
        The policy of `create_sampling_controller`.

    Raises:
        UraftError: If the file is unreadable or holds another kind of model.
    """
    weights = load_weights(path)
    settings = dict(weights.model_config)
    if (kind := settings.pop("kind", None)) != MODEL_KIND:
        raise UraftError(
            f"{path}: the model kind is {kind!r}; expected {MODEL_KIND!r}; "
            "create such weights with `uraft train rope-small`"
        )
    model = from_table(DynamicsModel, settings, "model")
    return create_sampling_controller(model.bind({"params": weights.params}))
