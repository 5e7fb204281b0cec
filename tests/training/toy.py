"""A regression task that is unrelated to PIV and compiles quickly."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from uraft_jax.contracts import Score
from uraft_jax.training.optimizer import Optimizer
from uraft_jax.training.settings import TrainSettings
from uraft_jax.training.task import BATCH_AXIS, Group, Validation, Variables

SLOPES = np.array([2.0, -1.0, 0.5])
TABLE = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
VALIDATION_SIZE = 13


class TableLoader:
    """A loader of the rows of `TABLE`, of which the first few are the validation set."""

    validation_size, contents = VALIDATION_SIZE, "50 rows"

    def load(self, index):
        rows = TABLE[:VALIDATION_SIZE] if index.validation else TABLE[VALIDATION_SIZE:]
        return rows[index.choose(len(rows))]


@dataclass(frozen=True)
class Regression:
    """Both a config and its task. One group fits `SLOPES`; a second tracks the first's mean squared output."""

    train: TrainSettings
    optimizer: Optimizer
    noise: float = 0.1
    poisoned_steps: tuple[int, int] = (0, 0)
    """The batches of these steps, from the first up to but excluding the second, are NaN."""
    stored: bool = False
    """Whether the host loads the inputs."""
    headline = "x"

    def task(self):
        return self

    @property
    def groups(self):
        return {"line": Group(self.fit, self.optimizer), "power": Group(self.track, self.optimizer)}

    @property
    def model_config(self):
        return {"kind": "line"}

    @property
    def loader(self):
        return TableLoader() if self.stored else None

    def init(self, key):
        line = {"slopes": jax.random.normal(key, (3,)), "offset": jnp.zeros(())}
        return Variables({"line": line, "power": {"level": jnp.zeros(())}}, mutable=jnp.zeros(()))

    def batch(self, keys, step, loaded=None):
        x = jax.vmap(lambda key: jax.random.normal(key, (3,)))(keys) if loaded is None else loaded
        return jnp.where((self.poisoned_steps[0] <= step) & (step < self.poisoned_steps[1]), jnp.nan, x)

    def fit(self, variables, x, step, keys):
        line = variables.params["line"]
        target = x @ SLOPES + self.noise * jax.vmap(jax.random.normal)(keys)
        running_mean = 0.9 * variables.mutable + 0.1 * jax.lax.pmean(x.mean(), BATCH_AXIS)
        error = x @ line["slopes"] + line["offset"] - target
        return Score({"squared": error**2}, {}), running_mean

    def track(self, variables, x, step, keys):
        outputs = jax.lax.all_gather(x @ variables.params["line"]["slopes"], BATCH_AXIS, tiled=True)
        residual = variables.params["power"]["level"] - jnp.mean(outputs**2)
        return Score({"gap": jnp.full(len(x), residual**2)}, {}), variables.mutable

    def monitor(self, variables, x):
        return {"x": x[:, 0]}

    def validate(self, variables, x, step, keys):
        # A flat loss, so that the plateau schedule must reduce the learning rate.
        return Validation({"loss": jnp.ones(len(x)), "x": x[:, 0]}, {"x": x[:, None, None]})

    def export(self, variables):
        return variables.params["line"]

    def adopt(self, variables, exported):
        return variables._replace(params=variables.params | {"line": exported})


def create_config(schedule="constant", stored=False, **settings):
    settings = {"steps": 10, "log_every": 1, "validation_samples": 0} | settings
    return Regression(TrainSettings(**settings), Optimizer(0.1, schedule, plateau_patience=1), stored=stored)


def get_column(history, name):
    return [row[name] for row in history if name in row]
