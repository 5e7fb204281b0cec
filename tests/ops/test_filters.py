import jax
import numpy as np
import pytest
from scipy import ndimage

from uraft_jax.ops.filters import apply_gaussian_blur, filter_axis

IMAGE = np.random.default_rng(0).random((2, 9, 14, 2), np.float32)


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize(("mode", "scipy_mode"), [("reflect", "mirror"), ("edge", "nearest")])
def test_an_asymmetric_filter_matches_scipy(axis, mode, scipy_mode):
    taps = [0.5, -1.0, 0.0, 2.0, 0.25]
    expected = ndimage.correlate1d(IMAGE, taps, axis, mode=scipy_mode)
    np.testing.assert_allclose(filter_axis(IMAGE, taps, axis, mode), expected, atol=1e-5)


@pytest.mark.parametrize(("sigma", "radius"), [(0.7, 2), (2.0, 5), (4.0, 10)])
def test_gaussian_blur_matches_scipy_even_when_wider_than_the_image(sigma, radius):
    expected = ndimage.gaussian_filter(IMAGE, sigma, mode="mirror", radius=radius, axes=(1, 2))
    np.testing.assert_allclose(jax.jit(apply_gaussian_blur, static_argnums=1)(IMAGE, sigma), expected, atol=1e-5)
