"""The `Task` protocol: the whole interface between the trainer and what it trains.

`batch`, the losses, `monitor` and `validate` are pure. Each runs on one device's shard of the global batch,
and may access the other shards through collectives over `BATCH_AXIS`. `keys` holds a random key for each sample.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from jax import Array

from uraft_jax.config.tables import Table
from uraft_jax.contracts import Score
from uraft_jax.models.weights import Params
from uraft_jax.runtime.random_keys import Loader
from uraft_jax.training.optimizer import Optimizer
from uraft_jax.training.settings import TrainSettings

BATCH_AXIS = "batch"


class Variables(NamedTuple):
    """A task's parameters and mutable state. Checkpoints store these field names."""

    params: dict[str, Params]
    """Keyed by group name."""
    mutable: Any = None
    """State without a gradient, such as batch statistics. A loss must keep it equal on all devices."""


class Group(NamedTuple):
    """Parameters that minimise one loss, while those of the other groups are held fixed."""

    loss: Callable[[Variables, Any, Array, Array], tuple[Score, Any]]
    """(variables, batch, step, keys) -> (a score for each sample, the new mutable state)."""
    optimizer: Optimizer


class Validation(NamedTuple):
    """The validation results of each sample of a batch."""

    metrics: dict[str, Array]
    """Each (batch,). The plateau schedule uses the one named "loss"."""
    pictures: dict[str, Array]
    """Images for TensorBoard, each (batch, y, x, channel): greyscale or RGB from 0 to 1, or a vector field."""


class Task(Protocol):
    """A source of batches, parameter groups with their losses, and a validation."""

    @property
    def groups(self) -> Mapping[str, Group]:
        """The groups in update order. The first one's loss is logged as `loss`, the others' as `GROUP/loss`."""

    @property
    def model_config(self) -> Table:
        """The table that is stored in the weights file, from which a reader rebuilds the model."""

    @property
    def headline(self) -> str:
        """The name of the metric that the progress bar shows next to the loss."""

    def init(self, key: Array) -> Variables:
        """Initialise the variables from the random `key`."""

    def batch(self, keys: Array, step: Array) -> Any:
        """Generate one sample for each of the (batch,) `keys`, stacked. `step` allows a curriculum."""

    def monitor(self, variables: Variables, batch: Any) -> dict[str, Array]:
        """Compute the metrics of a training batch, each (batch,), that are too expensive for unlogged steps."""

    def validate(self, variables: Variables, batch: Any, step: Array, keys: Array) -> Validation:
        """Compute the metrics and images of a validation batch."""

    def export(self, variables: Variables) -> Params:
        """Return the part of `variables` that the weights file stores."""

    def adopt(self, variables: Variables, exported: Params) -> Variables:
        """Return `variables` with the exported part replaced by `exported`; the inverse of `export`."""


class LoadingTask(Task, Protocol):
    """A task whose samples may come from files."""

    @property
    def loader(self) -> Loader | None:
        """Accessed often, so it should be cached. If it is None, `batch` is called without `loaded`."""

    def batch(self, keys: Array, step: Array, loaded: Any = None) -> Any:
        """Build the batch from `loaded`, this device's shard of the loader's samples, stacked."""


def get_loader(task: Task) -> Loader | None:
    """Return the task's loader, or None if it generates its samples on the device."""
    return getattr(task, "loader", None)


class RunConfig(Protocol):
    """A frozen dataclass whose fields are the sections of a config file."""

    @property
    def train(self) -> TrainSettings:
        """The [train] section."""

    def task(self) -> Task:
        """Build the task that this config describes."""
