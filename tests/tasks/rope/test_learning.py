import jax
import numpy as np
import pytest

from uraft_jax.tasks.rope.infonce import compute_info_nce
from uraft_jax.tasks.rope.networks import PlainEncoder, ResidualEncoder
from uraft_jax.training.task import BATCH_AXIS


@pytest.mark.parametrize("device_count", [1, 4])
def test_info_nce_gathers_negatives_from_all_devices(device_count):
    predicted, targets = np.random.default_rng(0).normal(size=(2, 8, 3))
    similarity = np.array([[np.exp(-np.sum((z - target) ** 2)) for target in targets] for z in predicted])
    shards = (array.reshape(device_count, -1, 3) for array in (predicted, targets))
    score = jax.jit(jax.vmap(compute_info_nce, axis_name=BATCH_AXIS))(*shards)
    expected = -np.log(similarity.diagonal() / similarity.sum(1))
    np.testing.assert_allclose(score.terms["info_nce"].ravel(), expected, rtol=1e-4)
    np.testing.assert_array_equal(score.metrics["accuracy"].ravel(), similarity.argmax(1) == np.arange(8))


def list_param_shapes(encoder):
    return jax.tree.leaves(jax.eval_shape(encoder.init, jax.random.key(0), np.zeros((1, 64, 64, 3), np.uint8)))


def test_encoder_sizes_match_the_paper():
    assert round(sum(leaf.size for leaf in list_param_shapes(ResidualEncoder())) / 1e6, 1) == 3.8
    assert sum(leaf.ndim == 4 for leaf in list_param_shapes(PlainEncoder())) == 6
