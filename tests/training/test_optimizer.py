import jax
import jax.numpy as jnp
import numpy as np
import pytest

from uraft_jax.errors import UraftError
from uraft_jax.training.optimizer import Optimizer

PARAMS = {"kernel": jnp.ones((1, 1)), "bias": jnp.ones(1)}


def test_a_flat_loss_divides_the_learning_rate_by_five_every_fifteen_epochs_down_to_the_minimum():
    optimizer = Optimizer()
    state, end_epoch, rates = optimizer.init(PARAMS), jax.jit(optimizer.end_epoch), []
    for _ in range(120):
        state = end_epoch(state, 1.0)
        rates.append(float(optimizer.compute_learning_rate(state, 0, 1)))
    np.testing.assert_allclose(rates, np.maximum(1e-4 * 0.2 ** (np.arange(120) // 15), 1e-8), rtol=1e-5)


def test_the_cosine_schedule_warms_up_and_then_decays():
    optimizer = Optimizer(2.0, "cosine", warmup_steps=10, min_learning_rate=0.2)
    rates = optimizer.compute_learning_rate(
        optimizer.init(PARAMS), jnp.array([0, 4, 10, 60, 110]), total_steps=110
    )
    np.testing.assert_allclose(rates, [0.2, 1.0, 2.0, 1.1, 0.2], rtol=1e-5)


def test_weight_decay_excludes_biases():
    optimizer = Optimizer(weight_decay=0.5)
    params, _ = optimizer.update(PARAMS, jax.tree.map(jnp.zeros_like, PARAMS), optimizer.init(PARAMS), 0.1)
    assert (params["kernel"].item(), params["bias"].item()) == pytest.approx((0.95, 1.0))


@pytest.mark.parametrize(("clip_norm", "clipped"), [(1.0, True), (None, False)])
def test_clipping_makes_a_spike_count_as_an_ordinary_gradient(clip_norm, clipped):
    optimizer, params = Optimizer(clip_norm=clip_norm), {"x": jnp.zeros(())}
    state = optimizer.init(params)
    for magnitude in (1e3, 1.0):
        params, state = optimizer.update(params, {"x": jnp.float32(magnitude)}, state, 1.0)
    # Under a constant gradient, each Adam update has the magnitude of the learning rate.
    assert (params["x"].item() == pytest.approx(-2, abs=1e-3)) == clipped


@pytest.mark.parametrize("setting", [{"learning_rate": -1.0}, {"clip_norm": 0.0}, {"b2": 1.0}])
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(UraftError, match=f"^{next(iter(setting))} must be"):
        Optimizer(**setting)
