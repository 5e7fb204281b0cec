"""Particle image velocimetry as a task: any combination of a network, an objective and a source."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from uraft_jax import tasks
from uraft_jax.config.tables import Registry, Table
from uraft_jax.contracts import Batch, Objective, Prediction, Score
from uraft_jax.data import SOURCES
from uraft_jax.errors import UraftError
from uraft_jax.losses import OBJECTIVES
from uraft_jax.models.registry import NETWORKS
from uraft_jax.models.weights import Params
from uraft_jax.ops.anchor import convert_anchor
from uraft_jax.runtime.random_keys import Loader
from uraft_jax.tasks.piv_checks import check_components, check_prediction, check_score
from uraft_jax.tasks.restaged import RestagedSource
from uraft_jax.training.batches import load_example_batch
from uraft_jax.training.optimizer import Optimizer
from uraft_jax.training.settings import TrainSettings
from uraft_jax.training.step import summarise_score
from uraft_jax.training.task import Group, Validation, Variables

_GROUP_NAME = "network"


class Source(Protocol):
    """A source whose samples are generated on the device."""

    def sample(self, key: Array, step: Array) -> Batch:
        """Generate one pair, without a batch axis. Must be pure; `step` drives a curriculum."""


@runtime_checkable
class LoadedSource(Protocol):
    """A source whose samples the host reads from files."""

    def open(self) -> Loader:
        """Create the loader that reads samples on the host."""

    def sample(self, key: Array, step: Array, loaded: Any) -> Batch:
        """Convert one sample of the loader to one pair, on the device."""


@dataclass(frozen=True)
class PivConfig:
    """The config of the task "piv". Each field is a section of the config file."""

    model: Annotated[nn.Module, Registry(NETWORKS)]
    objective: Annotated[Objective, Registry(OBJECTIVES)]
    data: Annotated[Source | LoadedSource, Registry(SOURCES | {"restaged": RestagedSource})]
    train: TrainSettings = field(default_factory=TrainSettings)
    optimizer: Optimizer = field(default_factory=Optimizer)

    def __post_init__(self) -> None:
        check_components(self.model, self.objective, self.data)

    def task(self) -> PivTask:
        return PivTask(self.model, self.objective, self.data, self.optimizer)


def load_config(name_or_path: str | Path, overrides: Iterable[str] = ()) -> PivConfig:
    """Load the config of a PIV task.

    Args:
        name_or_path: The name of a shipped config, or the path of a TOML file.
        overrides: Settings to replace, each as `section.key=value`.

    Returns:
        The validated config.

    Raises:
        UraftError: If the config does not exist, is invalid, or describes another task.
    """
    if not isinstance(config := tasks.load_config(name_or_path, overrides), PivConfig):
        raise UraftError(f'{name_or_path}: expected a config with task = "piv"; got a {type(config).__name__}')
    return config


@dataclass(frozen=True)
class PivTask:
    """Implements `uraft_jax.training.task.LoadingTask`."""

    network: nn.Module
    objective: Objective
    source: Source | LoadedSource
    optimizer: Optimizer
    headline = "aee"

    @property
    def groups(self) -> Mapping[str, Group]:
        return {_GROUP_NAME: Group(self.loss, self.optimizer)}

    @property
    def model_config(self) -> Table:
        return Registry(NETWORKS).describe(self.network)

    @cached_property
    def loader(self) -> Loader | None:
        return self.source.open() if isinstance(self.source, LoadedSource) else None

    def init(self, key: Array) -> Variables:
        # Only the shapes of the batch are used, so jit eliminates its computation.
        batch = self.batch(key[None], jnp.int32(0), load_example_batch(self.loader))
        if self.objective.needs_truth and batch.flow is None:
            raise UraftError(
                f"objective.kind: {type(self.objective).__name__} requires ground truth (needs_truth = True), "
                "but the data source provides none; use a label-free objective"
            )
        return Variables({_GROUP_NAME: self.network.init(key, *_crop_frames(batch))["params"]})

    def batch(self, keys: Array, step: Array, loaded: Any = None) -> Batch:
        if isinstance(self.source, LoadedSource):
            return jax.vmap(self.source.sample, in_axes=(0, None, 0))(keys, step, loaded)
        return jax.vmap(self.source.sample, in_axes=(0, None))(keys, step)

    def loss(self, variables: Variables, batch: Batch, step: Array, keys: Array) -> tuple[Score, None]:
        objective_batch = batch if self.objective.needs_truth else batch.replace(flow=None)
        score = self.objective(partial(self._predict, variables), objective_batch, step, keys)
        check_score(score, self.objective, len(batch.frame_a))
        return score, None

    def monitor(self, variables: Variables, batch: Batch) -> dict[str, Array]:
        return _compute_error_metrics(self._predict(variables, *_crop_frames(batch)), batch)

    def validate(self, variables: Variables, batch: Batch, step: Array, keys: Array) -> Validation:
        score, _ = self.loss(variables, batch, step, keys)
        prediction = self._predict(variables, *_crop_frames(batch))
        images = {"frame_a": batch.crop(batch.frame_a), "flow": prediction.flow}
        if batch.flow is not None:
            images["true_flow"] = _get_true_flow(prediction, batch)
        return Validation(summarise_score(score) | _compute_error_metrics(prediction, batch), images)

    def export(self, variables: Variables) -> Params:
        return variables.params[_GROUP_NAME]

    def adopt(self, variables: Variables, exported: Params) -> Variables:
        return variables._replace(params={_GROUP_NAME: exported})

    def _predict(self, variables: Variables, *frames: Array, **options: Any) -> Prediction:
        prediction: Any = self.network.apply({"params": self.export(variables)}, *frames, **options)
        check_prediction(prediction, self.network)
        return prediction


def compute_average_endpoint_error(prediction: Prediction, batch: Batch) -> Array:
    """Compute the mean Euclidean distance from the ground truth over the unmasked pixels of the crop.

    Args:
        prediction: The network's output, whose `flow` is (batch, y, x, 2) in pixels.
        batch: The pairs, with `flow` set. It is converted to the anchor of `prediction`.

    Returns:
        (batch,) errors in pixels; 0 for a pair that is fully masked.
    """
    distance = jnp.linalg.norm(prediction.flow - _get_true_flow(prediction, batch), axis=-1, keepdims=True)
    mask = batch.crop(batch.mask)
    return (distance * mask).sum((1, 2, 3)) / jnp.maximum(mask.sum((1, 2, 3)), 1)


def _compute_error_metrics(prediction: Prediction, batch: Batch) -> dict[str, Array]:
    return {} if batch.flow is None else {"aee": compute_average_endpoint_error(prediction, batch)}


def _crop_frames(batch: Batch) -> tuple[Array, Array]:
    return batch.crop(batch.frame_a), batch.crop(batch.frame_b)


def _get_true_flow(prediction: Prediction, batch: Batch) -> Array:
    """Return the ground truth at the anchor of `prediction`, cropped to its shape."""
    assert batch.flow is not None
    return batch.crop(convert_anchor(batch.flow, batch.anchor, prediction.anchor))
