"""The configs that reproduce the paper."""

import jax
import numpy as np
import pytest

import uraft_jax
from uraft_jax.config.tables import Registry
from uraft_jax.data.flows import RandomFlow
from uraft_jax.data.generator import Generator
from uraft_jax.data.presets import IdealCamera, IdealParticles
from uraft_jax.models.raft.network import Raft32
from uraft_jax.models.registry import NETWORKS
from uraft_jax.models.weights import load_weights
from uraft_jax.tasks.piv import load_config


@pytest.mark.parametrize(
    "name", ["paper-task1", "paper-task2", "raft32-supervised", "paper-task1-cai", "paper-task2-zenodo"]
)
def test_full_size_config_matches_the_papers_network_and_schedule(name):
    config = load_config(name)
    assert config.model.clone(normalisation="sqrt_channels", anchor="frame_a") == Raft32()
    assert config.objective.needs_truth == (name == "raft32-supervised")
    assert config.objective.gamma == 0.8
    optimizer = config.optimizer
    assert (optimizer.method, optimizer.learning_rate, optimizer.min_learning_rate) == ("adam", 1e-4, 1e-8)
    assert (optimizer.schedule, optimizer.plateau_factor, optimizer.plateau_patience) == ("plateau", 0.2, 15)


def test_raft32_small_provenance_matches_its_label_free_config():
    config, weights = load_config("raft32-small"), load_weights("raft32-small")
    stored_config = weights.provenance["config"]
    assert Registry(NETWORKS).build(weights.model_config, "model") == config.model
    objective_settings = {key: value for key, value in stored_config["objective"].items() if key != "kind"}
    assert type(config.objective)(**objective_settings) == config.objective
    assert (stored_config["objective"]["kind"], stored_config["data"]["kind"]) == ("paper", "generated")


@pytest.mark.slow
def test_raft32_small_estimates_displacements_beyond_its_training_range():
    source = Generator(
        size=160,
        flow=RandomFlow(3.0, (0.04, 0.04)),
        particles=IdealParticles(diameter=(2.0, 3.0)),
        camera=IdealCamera(),
    )
    pair = jax.jit(source.sample)(jax.random.key(0), 0)
    # Offsetting the two crops by 20 px adds 20 px to u, and puts the midpoints at columns 10 to 138.
    frame_a, frame_b = np.asarray(pair.frame_a)[:96, 20:148, 0], np.asarray(pair.frame_b)[:96, :128, 0]
    field = uraft_jax.estimate(frame_a, frame_b, model="raft32-small")
    estimated = np.stack([np.squeeze(field[name]) for name in "uv"], -1)
    error = np.linalg.norm(estimated - (pair.flow[:96, 10:138] + np.array([20, 0])), axis=-1)
    assert error[4:-4, 14:-14].mean() < 0.15
