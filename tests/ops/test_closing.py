import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from uraft_jax.ops.filters import close_binary

close_mask = jax.jit(lambda mask: close_binary(mask[None, ..., None], 3)[0, ..., 0])


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 1000), st.floats(0, 0.1))
def test_closing_matches_scipy(seed, fraction):
    mask = np.random.default_rng(seed).random((30, 41)) < fraction
    square = np.ones((7, 7))
    expected = ndimage.binary_erosion(ndimage.binary_dilation(mask, square), square, border_value=1)
    np.testing.assert_array_equal(close_mask(mask), expected)
