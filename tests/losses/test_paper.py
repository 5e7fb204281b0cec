from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from uraft_jax.contracts import Batch, Iterate, Prediction
from uraft_jax.errors import UraftError
from uraft_jax.losses.paper import PaperObjective
from uraft_jax.ops.resize import pool_blocks

HEIGHT, WIDTH, MARGIN = 22, 26, 6
GRID = np.stack(np.meshgrid(np.arange(WIDTH + 2 * MARGIN), np.arange(HEIGHT + 2 * MARGIN)), -1) - 18.0
CROP = GRID[MARGIN:-MARGIN, MARGIN:-MARGIN]


def render_pair(move_points):
    """Render a smooth pattern whose point p of frame A is at move_points(p) in frame B."""
    wavevectors = np.random.default_rng(0).normal(0, 0.5, (2, 8))

    def render_frame(points):
        return np.float32(0.5 + np.sin(points @ wavevectors + np.arange(8)).sum(-1) / 16)[None, ..., None]

    return Batch(
        render_frame(move_points(GRID)), render_frame(GRID), np.ones_like(render_frame(GRID)), margin=MARGIN
    )


def build_bidirectional_flow(forward, backward):
    return np.float32([forward + 0 * CROP, backward + 0 * CROP])


DISPLACEMENT = np.array([2.0, -1.0])
TRANSLATED_PAIR, TRUE_FLOW = (
    render_pair(lambda p: p + DISPLACEMENT),
    build_bidirectional_flow(DISPLACEMENT, -DISPLACEMENT),
)
MIN_PENALTY = 1e-4**0.45
DEFAULT_OBJECTIVE = PaperObjective()
LATE_STEP = 10**6  # a step past every warm-up


@partial(jax.jit, static_argnames=("objective", "anchor", "scale"))
def compute_score(
    flows, batch=TRANSLATED_PAIR, step=LATE_STEP, objective=DEFAULT_OBJECTIVE, anchor="frame_a", scale=1
):
    """Score a network whose iterates are `flows`, each the forward flows and then the backward."""
    prediction = Prediction(tuple(Iterate(pool_blocks(flow, scale), scale) for flow in flows), anchor)
    return objective(lambda a, b: prediction, batch, step, jax.random.split(jax.random.key(0), 1))


def compute_loss(flow, *args, **kwargs):
    return sum(compute_score([flow], *args, **kwargs).terms.values()).sum()


compute_gradient = jax.jit(jax.grad(compute_loss))


def test_the_true_flow_leaves_only_the_minimum_penalty():
    terms, metrics = compute_score([TRUE_FLOW])
    assert terms["photometric"] == pytest.approx(MIN_PENALTY, rel=1e-4)
    assert terms["consistency"] == pytest.approx(DEFAULT_OBJECTIVE.consistency * MIN_PENALTY, rel=1e-4)
    assert metrics["visible"] == 1


def test_a_flow_that_occludes_everything_is_worse_than_the_true_one_and_can_recover():
    occluding_flow = build_bidirectional_flow([5, 0], [5, 0])
    terms, metrics = compute_score([occluding_flow])
    assert metrics["visible"] == 0
    assert terms["photometric"] > 2 * MIN_PENALTY
    assert compute_loss(TRUE_FLOW) < compute_loss(occluding_flow) < np.inf
    assert compute_gradient(occluding_flow)[..., 0].sum() > 0


def test_leaving_the_frame_is_worse_than_the_true_flow():
    assert compute_loss(build_bidirectional_flow([99, 0], [-99, 0])) > 2 * compute_loss(TRUE_FLOW)


def test_later_iterates_weigh_more_and_the_last_gives_the_metric():
    flows = [build_bidirectional_flow([5, 0], [5, 0]), 0.5 * TRUE_FLOW, TRUE_FLOW]
    terms, metrics = compute_score(flows)
    expected = 0.64 * compute_loss(flows[0]) + 0.8 * compute_loss(flows[1]) + compute_loss(flows[2])
    assert sum(terms.values()) == pytest.approx(float(expected), rel=1e-5)
    assert metrics["visible"] == 1


def test_each_sample_is_scored_alone_and_the_same_in_either_direction():
    def predict(a, b):
        return Prediction((Iterate(jnp.concatenate([3 * a - b, 2 * b * b], -1)),), "frame_a")

    score_batch = jax.jit(lambda batch: DEFAULT_OBJECTIVE(predict, batch, LATE_STEP, None))
    other = render_pair(lambda p: 1.1 * p)
    together = score_batch(jax.tree.map(lambda *parts: np.concatenate(parts), TRANSLATED_PAIR, other))
    swapped = other.replace(frame_a=other.frame_b, frame_b=other.frame_a)
    alone = jax.tree.map(lambda *parts: np.concatenate(parts), score_batch(TRANSLATED_PAIR), score_batch(swapped))
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-5), together, alone)


@pytest.mark.parametrize("scale", [1, 4])
def test_a_midpoint_flow_of_any_scale_is_scored_at_its_own_anchor(scale):
    shear, displacement = np.array([[0, 0], [0.15, 0]]), np.array([0, 4.0])
    batch = render_pair(lambda p: p + p @ shear + displacement)
    at_midpoint = (CROP - displacement / 2) @ shear + displacement
    flows, objective = (
        [build_bidirectional_flow(at_midpoint, -at_midpoint)],
        PaperObjective(interpolation="spline"),
    )
    score_batch = partial(compute_score, flows, batch, objective=objective, scale=scale)
    correct, wrong = (
        score_batch(anchor="midpoint").terms["photometric"],
        score_batch(anchor="frame_a").terms["photometric"],
    )
    assert correct - MIN_PENALTY < 0.25 * (wrong - MIN_PENALTY)


def test_pixels_under_the_mask_change_nothing():
    disc = (np.linalg.norm(GRID, axis=-1) < 5)[None, ..., None]
    masked = TRANSLATED_PAIR.replace(mask=np.float32(~disc))
    glare = masked.replace(frame_a=masked.frame_a + disc, frame_b=masked.frame_b - disc)
    assert compute_loss(0.8 * TRUE_FLOW, glare) == pytest.approx(
        float(compute_loss(0.8 * TRUE_FLOW, masked)), rel=1e-6
    )
    np.testing.assert_allclose(
        compute_gradient(0.8 * TRUE_FLOW, glare), compute_gradient(0.8 * TRUE_FLOW, masked), atol=1e-9
    )
    assert compute_loss(0.8 * TRUE_FLOW, glare.replace(mask=TRANSLATED_PAIR.mask)) > 1.5 * compute_loss(
        0.8 * TRUE_FLOW
    )


@pytest.mark.parametrize("zeroed", [(), ("frame_a", "frame_b"), ("mask",)])
def test_zero_flow_black_frames_and_a_full_mask_give_finite_gradients(zeroed):
    batch = TRANSLATED_PAIR.replace(**dict.fromkeys(zeroed, 0 * TRANSLATED_PAIR.mask))
    assert np.isfinite(compute_loss(0 * TRUE_FLOW, batch))
    assert np.isfinite(compute_gradient(0 * TRUE_FLOW, batch)).all()


@pytest.mark.parametrize(("step", "fraction"), [(0, 0), (9, 0), (10, 0.25), (12, 0.75), (13, 1), (999, 1)])
def test_the_regularisers_ramp_up(step, fraction):
    late = compute_score(
        [TRUE_FLOW], step=step, objective=PaperObjective(regulariser_start=10, regulariser_ramp=3)
    ).terms
    full = compute_score([TRUE_FLOW]).terms
    for name, factor in {"photometric": 1, "consistency": fraction, "smoothness": fraction}.items():
        assert late[name] == pytest.approx(factor * full[name].item(), rel=1e-5)


def test_occlusion_starts_at_its_step():
    def compute_photometric_term(step, **settings):
        return compute_score(
            [build_bidirectional_flow(DISPLACEMENT, DISPLACEMENT)], step=step, objective=PaperObjective(**settings)
        ).terms["photometric"]

    never, always = compute_photometric_term(LATE_STEP, occlusion=False), compute_photometric_term(LATE_STEP)
    assert never < 0.8 * always
    assert compute_photometric_term(4, occlusion_start=5) == pytest.approx(never.item(), rel=1e-5)
    assert compute_photometric_term(5, occlusion_start=5) == pytest.approx(always.item(), rel=1e-5)


@pytest.mark.parametrize("settings", [{"smoothness": -1.0}, {"epsilon": 0.0}, {"consistency": np.nan}])
def test_an_invalid_setting_is_rejected_by_name(settings):
    with pytest.raises(UraftError, match=f"{next(iter(settings))} must be"):
        PaperObjective(**settings)


def test_coarse_to_fine_iterates_each_get_a_gradient_towards_the_truth():
    def compute_total_loss(iterates, batch):
        score = DEFAULT_OBJECTIVE(lambda a, b: Prediction(iterates, "midpoint"), batch, 0, None)
        return sum(score.terms.values()).sum()

    underestimates = tuple(Iterate(pool_blocks(0.7 * TRUE_FLOW, scale), scale) for scale in (16, 4, 1))
    for iterate, slope in zip(
        underestimates, jax.jit(jax.grad(compute_total_loss))(underestimates, TRANSLATED_PAIR), strict=True
    ):
        assert np.vdot(slope.flow, iterate.flow) < 0
