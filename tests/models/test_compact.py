import jax
import numpy as np
import pytest
from scipy import ndimage

from uraft_jax import UraftError
from uraft_jax.models.compact.network import Compact

NETWORK = Compact(width=8, search=8, track_iterations=(0, 1), fit_iterations=2, solver_iterations=4)
FRAME = np.float32(ndimage.gaussian_filter(np.random.default_rng(0).random((2, 45, 70, 1)), (0, 1, 1, 0)))
PAIR = FRAME, np.roll(FRAME, 1, 2)
predict = jax.jit(NETWORK.apply)


@pytest.fixture(scope="module")
def params():
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(NETWORK.init, jax.random.key(0), *PAIR)
    return jax.tree.map(lambda array: np.float32(0.05 * rng.normal(size=array.shape)), shapes)


def test_iterates_cover_a_frame_of_any_size(params):
    layouts = [(iterate.scale, iterate.flow.shape) for iterate in predict(params, *PAIR).iterates]
    assert layouts == [(8, (2, 6, 9, 2)), (1, (2, 45, 70, 2)), (1, (2, 45, 70, 2))]


def test_the_solver_finds_a_displacement_before_any_training(params):
    flow = predict(params, *PAIR).flow[:, 5:-5, 5:-5]
    np.testing.assert_allclose(np.median(flow, (0, 1, 2)), [1, 0], atol=0.03)


def test_gain_offset_and_the_rest_of_the_batch_do_not_matter(params):
    a, b = PAIR[0] * 3000 + 100, PAIR[1] * 0.2
    a[1] = 0
    np.testing.assert_allclose(predict(params, a, b).flow[0], predict(params, *PAIR).flow[0], atol=2e-3)


def test_the_loop_and_the_unrolled_iterations_agree(params):
    looped = jax.jit(NETWORK.clone(unroll=False).apply)(params, *PAIR)
    np.testing.assert_allclose(looped.flow, predict(params, *PAIR).flow, atol=1e-3)


def test_a_network_without_refinement_is_rejected():
    with pytest.raises(UraftError, match="fit_iterations must be at least 1"):
        Compact(fit_iterations=0)
