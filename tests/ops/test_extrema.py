import jax
import numpy as np
import pytest

from uraft_jax.ops.extrema import compute_maximum, compute_minimum


@pytest.mark.parametrize(
    ("function", "expected_values", "expected_indices"),
    [(compute_minimum, [[-1], [0]], [1, 2]), (compute_maximum, [[3], [5]], [2, 0])],
)
def test_the_gradient_selects_one_extreme_entry(function, expected_values, expected_indices):
    values, vjp = jax.vjp(function, np.float32([[2, -1, 3], [5, 5, 0]]))
    np.testing.assert_array_equal(values, expected_values)
    np.testing.assert_array_equal(vjp(np.ones((2, 1), np.float32))[0], np.eye(3)[expected_indices])
