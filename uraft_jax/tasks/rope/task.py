"""Rope dynamics as a task: an encoder and a forward model, trained jointly with the InfoNCE loss."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array

from uraft_jax.config.tables import Registry, Table, to_table
from uraft_jax.contracts import Score
from uraft_jax.models.weights import Params
from uraft_jax.tasks.rope.infonce import compute_info_nce
from uraft_jax.tasks.rope.networks import DynamicsModel
from uraft_jax.tasks.rope.scene import IMAGE_SIZE
from uraft_jax.tasks.rope.trajectories import SOURCES, CollectedSource, SimulatedSource
from uraft_jax.tasks.rope.transitions import TransitionLoader
from uraft_jax.training.optimizer import Optimizer
from uraft_jax.training.settings import TrainSettings
from uraft_jax.training.step import summarise_score
from uraft_jax.training.task import Group, Validation, Variables

MODEL_KIND = "rope"
_GROUP_NAME = "dynamics"


@dataclass(frozen=True)
class RopeConfig:
    """The config of the task "rope". Each field is a section or a top-level key of the config file."""

    model: DynamicsModel
    data: Annotated[SimulatedSource | CollectedSource, Registry(SOURCES)]
    symmetries: bool = False
    """Whether to augment each transition with the eight rotations and reflections of the square."""
    train: TrainSettings = field(default_factory=TrainSettings)
    optimizer: Optimizer = field(default_factory=Optimizer)

    def task(self) -> RopeTask:
        return RopeTask(self)


@dataclass(frozen=True)
class RopeTask:
    """Implements `uraft_jax.training.task.LoadingTask`. A batch is a stacked `Transition`."""

    config: RopeConfig
    headline = "accuracy"

    @cached_property
    def loader(self) -> TransitionLoader:
        return TransitionLoader(self.config.data.load_trajectories(), self.config.symmetries)

    @property
    def groups(self) -> Mapping[str, Group]:
        return {_GROUP_NAME: Group(self.loss, self.config.optimizer)}

    @property
    def model_config(self) -> Table:
        return {"kind": MODEL_KIND, **to_table(self.config.model)}

    def init(self, key: Array) -> Variables:
        images = jnp.zeros((1, 2, IMAGE_SIZE, IMAGE_SIZE, 3), jnp.uint8)
        return Variables({_GROUP_NAME: self.config.model.init(key, images, jnp.zeros((1, 4)))["params"]})

    def batch(self, keys: Array, step: Array, loaded: Any = None) -> Any:
        return loaded

    def loss(self, variables: Variables, batch: Any, step: Array, keys: Array) -> tuple[Score, None]:
        return compute_info_nce(*self.config.model.apply({"params": self.export(variables)}, *batch)), None

    def monitor(self, variables: Variables, batch: Any) -> dict[str, Array]:
        return {}

    def validate(self, variables: Variables, batch: Any, step: Array, keys: Array) -> Validation:
        images = {"before": batch.images[:, 0] / 255, "after": batch.images[:, 1] / 255}
        return Validation(summarise_score(self.loss(variables, batch, step, keys)[0]), images)

    def export(self, variables: Variables) -> Params:
        return variables.params[_GROUP_NAME]

    def adopt(self, variables: Variables, exported: Params) -> Variables:
        return variables._replace(params={_GROUP_NAME: exported})
