import warnings

import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from uraft_jax.ops.median_test import compute_median_residual

compute_residual = jax.jit(compute_median_residual, static_argnames="spacing")


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 1000), st.floats(0, 0.9), st.sampled_from([1, 2]))
def test_the_residual_matches_a_loop_over_numpy_medians_with_any_gaps(seed, missing_fraction, spacing):
    rng = np.random.default_rng(seed)
    flow = np.float32(np.where(rng.random((7, 9, 1)) < missing_fraction, np.nan, rng.normal(size=(7, 9, 2))))
    padded = np.pad(flow, ((spacing, spacing), (spacing, spacing), (0, 0)), constant_values=np.nan)
    expected = np.empty((7, 9))
    with warnings.catch_warnings(action="ignore"):
        for y, x in np.ndindex(7, 9):
            neighbours = np.delete(padded[y::spacing, x::spacing][:3, :3].reshape(9, 2), 4, axis=0)
            median = np.nanmedian(neighbours, 0)
            expected[y, x] = np.hypot(*(flow[y, x] - median) / (np.nanmedian(abs(neighbours - median), 0) + 0.1))
    np.testing.assert_allclose(
        compute_residual(flow[None], spacing=spacing)[0, ..., 0], expected, rtol=1e-4, atol=1e-5
    )
