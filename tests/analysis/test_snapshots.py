import numpy as np
import pytest

from uraft_jax.analysis.snapshots import iterate_snapshots


@pytest.mark.parametrize("size", [2, 150, 250], ids=["one read", "two fields per read", "one field per read"])
def test_each_field_is_yielded_once_in_order_with_its_time(create_result, size):
    series = create_result(np.arange(5)[:, None, None] + np.zeros((size, size)), 0)
    actual = [(field.u.shape, float(field.u[0, 0]), float(field.time)) for field in iterate_snapshots(series)]
    assert actual == [((size, size), index, 0.01 * index) for index in range(5)]
