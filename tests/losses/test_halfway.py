import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from uraft_jax.contracts import Batch, Iterate, Prediction
from uraft_jax.losses.halfway import HalfwayObjective, compute_match_loss
from uraft_jax.losses.smoothness import compute_bending_loss
from uraft_jax.losses.supervised import SupervisedObjective, compute_endpoint_loss, compute_uncertainty_loss
from uraft_jax.ops.halfway import compute_splines

RNG = np.random.default_rng(0)
TEXTURE = ndimage.gaussian_filter(RNG.random((40, 40)), 1.2, mode="wrap")
A, B = (jnp.float32(np.roll(TEXTURE, shift, 1))[None, ..., None] for shift in (0, 2))
ONES = jnp.ones_like(A)
KEYS = jax.random.split(jax.random.key(0), 1)


def build_uniform_flow(u, v=0.0, side=40):
    return jnp.zeros((1, side, side, 2)) + jnp.array([u, v])


def sample_smooth_field():
    return jnp.float32(ndimage.gaussian_filter(RNG.normal(size=(1, 40, 40, 2)), (0, 3, 3, 0)))


INTERIOR = jnp.pad(ONES[:, 4:-4, 4:-4], ((0, 0), (4, 4), (4, 4), (0, 0)))
TERMS = {
    "match": lambda flow: compute_match_loss(
        *compute_splines(20 * jnp.concatenate([A, B])), flow, INTERIOR, 0.05, variance=1.4
    ),
    "bending": lambda flow: compute_bending_loss(flow, ONES),
    "endpoint": lambda flow: compute_endpoint_loss(Iterate(flow), build_uniform_flow(2), ONES, 0.5),
    "uncertainty": lambda flow: compute_uncertainty_loss(flow[..., :1], build_uniform_flow(0.3, 0.2), ONES),
}


@pytest.mark.parametrize("name", TERMS)
def test_each_term_has_the_gradient_of_finite_differences(name):
    start = build_uniform_flow(1.4, 0.3) + sample_smooth_field()
    direction = sample_smooth_field() + (start - build_uniform_flow(1.3, 0.3))
    evaluate_along_direction = jax.jit(jax.value_and_grad(lambda t: TERMS[name](start + t * direction)[0]))
    slope = evaluate_along_direction(0.0)[1]
    assert abs(slope) > 1e-4
    assert slope == pytest.approx(
        float(evaluate_along_direction(0.01)[0] - evaluate_along_direction(-0.01)[0]) / 0.02, rel=0.02
    )


@jax.jit
@jax.value_and_grad
def compute_halfway_loss(u, batch):
    def predict(a, b, visible):
        return Prediction(
            (Iterate(build_uniform_flow(u, side=4), 8), Iterate(build_uniform_flow(u, side=32))), "midpoint"
        )

    return sum(HalfwayObjective(held_out=0.3)(predict, batch, 0, KEYS).terms.values())[0]


def test_the_halfway_objective_is_minimal_at_the_true_displacement():
    batch = Batch(A, B, ONES, margin=4)
    (loss_below, slope_below), (loss_at_truth, _), (loss_above, slope_above) = (
        compute_halfway_loss(u, batch) for u in (1.8, 2.0, 2.2)
    )
    assert loss_at_truth < min(loss_below, loss_above)
    assert slope_below < 0 < slope_above


def test_leaving_the_frame_is_worse_than_a_poor_match():
    batch = Batch(A, B, ONES, margin=4)
    assert compute_halfway_loss(500.0, batch)[0] > compute_halfway_loss(1.0, batch)[0]


@pytest.mark.parametrize(("frame", "mask"), [(0 * A, ONES), (A, 0 * ONES)], ids=["black", "masked"])
def test_degenerate_batches_give_finite_gradients(frame, mask):
    assert np.isfinite(compute_halfway_loss(0.0, Batch(frame, frame, mask, margin=4))).all()


def test_the_supervised_objective_weighs_iterates_by_gamma():
    iterates = Iterate(build_uniform_flow(6, 8, side=10), 4), Iterate(build_uniform_flow(3, 4))
    score = SupervisedObjective()(
        lambda a, b: Prediction(iterates, "midpoint"), Batch(A, B, ONES, build_uniform_flow(0)), 0, KEYS
    )
    assert score.terms["endpoint"][0] == pytest.approx(0.8 * 10 + 5, abs=0.02)
