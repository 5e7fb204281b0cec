from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from uraft_jax.contracts import Anchor, Batch, Iterate, Prediction, Score
from uraft_jax.data.directory import DirectorySource
from uraft_jax.errors import UraftError
from uraft_jax.ops.sampling import build_pixel_grid
from uraft_jax.tasks.piv import PivConfig, compute_average_endpoint_error
from uraft_jax.training.loop import train
from uraft_jax.training.optimizer import Optimizer
from uraft_jax.training.settings import TrainSettings


class UniformFlowNetwork(nn.Module):
    anchor: Anchor = "midpoint"

    @nn.compact
    def __call__(self, frame_a, frame_b):
        displacement = self.param("displacement", nn.initializers.zeros, (2,))
        return Prediction((Iterate(jnp.ones_like(frame_a) * displacement),), self.anchor)


@dataclass(frozen=True)
class LabelledSource:
    label: tuple[float, float] = (3.0, 4.0)

    def sample(self, key, step):
        frame = jax.random.uniform(key, (8, 8, 1))
        return Batch(frame, frame, jnp.ones_like(frame), jnp.ones_like(frame) * jnp.array(self.label), margin=2)


@dataclass(frozen=True)
class LabelProbeObjective:
    """Regresses to the ground truth if the batch contains it, and to (1, 1) otherwise."""

    needs_truth: bool = False

    def __call__(self, predict, batch, step, keys):
        flow = predict(batch.crop(batch.frame_a), batch.crop(batch.frame_b)).flow
        target = 1 if batch.flow is None else batch.crop(batch.flow)
        return Score({"squared": ((flow - target) ** 2).mean((1, 2, 3))}, {})


SETTINGS = TrainSettings(steps=40, batch_size=2, steps_per_epoch=2, validation_samples=2, log_every=1)
CONFIG = PivConfig(
    UniformFlowNetwork(), LabelProbeObjective(), LabelledSource(), SETTINGS, Optimizer(0.3, plateau_patience=2)
)


def test_labels_are_logged_but_do_not_affect_a_label_free_run(tmp_path):
    run = train(CONFIG, tmp_path / "a")
    relabelled = train(replace(CONFIG, data=LabelledSource((-6.0, 8.0))), tmp_path / "b")
    assert (run.history[0]["aee"], relabelled.history[0]["aee"]) == pytest.approx((5, 10))
    assert run.history[-1]["validation/aee"] == pytest.approx(np.hypot(2, 3), abs=0.5)
    assert run.history[-1]["learning_rate"] < 0.1  # the plateau schedule reduced it
    jax.tree.map(np.testing.assert_array_equal, run.state, relabelled.state)


def test_unlabelled_source_trains_and_logs_no_aee(tmp_path):
    class UnlabelledSource(LabelledSource):
        def sample(self, key, step):
            return super().sample(key, step).replace(flow=None)

    last_row = train(replace(CONFIG, data=UnlabelledSource()), tmp_path).history[-1]
    assert last_row["validation/loss"] < 0.2
    assert not {"aee", "validation/aee"} & last_row.keys()


def test_supervised_objective_receives_the_ground_truth(tmp_path):
    run = train(replace(CONFIG, objective=LabelProbeObjective(needs_truth=True)), tmp_path)
    assert run.history[0]["loss"] == pytest.approx((3**2 + 4**2) / 2)
    assert run.images["true_flow"].shape == run.images["flow"].shape == (2, 4, 4, 2)


def test_aee_converts_anchors_and_excludes_masked_pixels():
    # A stretch that moves the particle at x by 0.2 x has its midpoint at 1.1 x.
    position, mask = build_pixel_grid(24, 24)[None] - 12, jnp.ones((1, 24, 24, 1)).at[:, 10].set(0)
    batch = Batch(mask, mask, mask, 0.2 * position / 1.1, anchor="midpoint", margin=4)
    prediction = Prediction((Iterate(batch.crop(0.2 * position + 100 * (1 - mask))),), "frame_a")
    assert compute_average_endpoint_error(prediction, batch).item() < 1e-3
    assert compute_average_endpoint_error(prediction.replace(anchor="midpoint"), batch).item() > 0.1


def test_unlabelled_directory_requires_a_label_free_objective(tmp_path):
    for name in ("1a", "1b", "2a", "2b"):
        np.save(tmp_path / name, np.random.default_rng(0).random((16, 24)))
    config = replace(CONFIG, data=DirectorySource(str(tmp_path), size=8, margin=2))
    with pytest.raises(UraftError, match=r"requires ground truth .* the data source provides none"):
        train(replace(config, objective=LabelProbeObjective(needs_truth=True)), tmp_path / "run")
    run = train(config, tmp_path / "run")
    assert run.history[-1]["validation/loss"] < 0.2
    assert run.images["frame_a"].shape == (2, 8, 8, 1)


class RawArrayNetwork(nn.Module):
    @nn.compact
    def __call__(self, frame_a, frame_b):
        return nn.Dense(2)(frame_a)


@dataclass(frozen=True)
class ConstantObjective:
    score: object
    needs_truth = False

    def __call__(self, predict, batch, step, keys):
        return self.score


@pytest.mark.parametrize(
    ("component", "message"),
    [
        ({"model": LabelProbeObjective()}, "model.kind: LabelProbeObjective must be a flax.linen.Module"),
        ({"model": RawArrayNetwork()}, "RawArrayNetwork must return a uraft_jax.contracts.Prediction; got "),
        ({"objective": LabelledSource()}, "objective.kind: LabelledSource must define __call__"),
        ({"objective": UniformFlowNetwork()}, "objective.kind: UniformFlowNetwork must define needs_truth"),
        (
            {"objective": ConstantObjective(1.0)},
            "ConstantObjective must return a uraft_jax.contracts.Score; got float",
        ),
        ({"objective": ConstantObjective(Score({}, {}))}, "at least one term"),
        ({"objective": ConstantObjective(Score({"a": 1.0}, {}))}, r"'a' has shape \(\); expected \(2,\)"),
        (
            {"objective": ConstantObjective(Score({"a": np.ones(2)}, {"b": np.ones((2, 4))}))},
            r"'b' has shape \(2, 4\)",
        ),
        ({"data": LabelProbeObjective()}, "data.kind: LabelProbeObjective must define sample"),
    ],
)
def test_contract_violation_is_reported_with_the_component_name(component, message):
    def compute_initial_loss(key):
        task, keys = replace(CONFIG, **component).task(), jax.random.split(key, 2)
        return task.loss(task.init(key), task.batch(keys, 0), 0, keys)

    with pytest.raises(UraftError, match=message):
        jax.eval_shape(compute_initial_loss, jax.random.key(0))
