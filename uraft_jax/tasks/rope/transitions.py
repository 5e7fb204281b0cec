"""The trainer's loader of transitions: single actions, with the images before and after them."""

from typing import NamedTuple

import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.runtime.random_keys import SampleIndex
from uraft_jax.tasks.rope.trajectories import Trajectory

_VALIDATION_FRACTION = 0.05


class Transition(NamedTuple):
    """One training sample."""

    images: np.ndarray
    """(2, y, x, 3) uint8: before and after the action."""
    action: np.ndarray
    """(4,): see `uraft_jax.tasks.rope.actions`."""


def transform_transition(transition: Transition, rotation_count: int, mirrored: bool) -> Transition:
    """Mirror a transition left to right if `mirrored`, then rotate it anticlockwise by `rotation_count` x 90°."""
    images, (x, y) = transition.images, transition.action.reshape(2, 2).T
    if mirrored:
        images, x = images[:, :, ::-1], -x
    for _ in range(rotation_count):
        x, y = -y, x
    return Transition(np.rot90(images, rotation_count, (1, 2)), np.column_stack([x, y]).ravel())


class TransitionLoader:
    """Implements `uraft_jax.runtime.random_keys.Loader`. Whole trajectories are held out for validation."""

    validation_size = None

    def __init__(self, trajectories: list[Trajectory], symmetries: bool) -> None:
        if len(trajectories) < 2:
            raise UraftError(
                f"data: training and validation require at least 2 trajectories; got {len(trajectories)}"
            )
        validation_count = max(1, round(_VALIDATION_FRACTION * len(trajectories)))
        self._validation = _list_transitions(trajectories[:validation_count])
        self._training = _list_transitions(trajectories[validation_count:])
        self._symmetries = symmetries
        self.contents = f"{len(self._training)} training and {len(self._validation)} validation transitions"

    def load(self, sample_index: SampleIndex) -> Transition:
        """Return one transition, randomly rotated and mirrored if `symmetries` is set."""
        rng = sample_index.rng()
        # Validation is shuffled, or a batch's negatives would be adjacent in time, unlike in training.
        if sample_index.validation:
            transition = self._validation[rng.integers(len(self._validation))]
        else:
            transition = self._training[sample_index.choose(len(self._training))]
        mirrored, rotation_count = divmod(int(rng.integers(8)), 4)
        return transform_transition(transition, rotation_count, bool(mirrored)) if self._symmetries else transition


def _list_transitions(trajectories: list[Trajectory]) -> list[Transition]:
    return [
        Transition(images[step : step + 2], action)
        for images, actions in trajectories
        for step, action in enumerate(actions)
    ]
