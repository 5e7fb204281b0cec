import numpy as np

from uraft_jax.ops.peak_locking import compute_sine


def test_the_sine_is_within_its_stated_tolerance():
    cycles = np.linspace(-70, 70, 20001)
    np.testing.assert_allclose(compute_sine(cycles), np.sin(2 * np.pi * cycles), atol=0.0012)
