import numpy as np
import pytest

from uraft_jax import UraftError
from uraft_jax.contracts import Iterate
from uraft_jax.losses.halfway import HalfwayObjective
from uraft_jax.losses.supervised import SupervisedObjective, compute_endpoint_loss


def test_a_coarse_iterate_is_compared_with_the_unmasked_part_of_each_block():
    mask = np.ones((1, 16, 16, 1), np.float32)
    mask[:, :5] = 0
    flow = np.full((1, 2, 2, 2), 3.0, np.float32)
    partly_masked_loss = compute_endpoint_loss(Iterate(flow, 8), 3 * mask.repeat(2, -1), mask, 1.0)
    unmasked_loss = compute_endpoint_loss(Iterate(flow, 8), np.full((1, 16, 16, 2), 3.0), np.ones_like(mask), 1.0)
    np.testing.assert_allclose(partly_masked_loss, unmasked_loss, rtol=1e-3)


@pytest.mark.parametrize(
    ("objective", "key", "value"),
    [(SupervisedObjective, "exponent", 0), (HalfwayObjective, "epsilon", 0), (HalfwayObjective, "held_out", 1)],
)
def test_a_degenerate_setting_is_rejected_by_name(objective, key, value):
    with pytest.raises(UraftError, match=key):
        objective(**{key: value})
