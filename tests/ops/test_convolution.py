import jax
import numpy as np
import pytest
from jax import lax

from uraft_jax.ops.convolution import convolve_depthwise
from uraft_jax.ops.cpu import winograd


def assert_same_values_and_gradients(function, reference, arguments, cotangent, atol):
    def compute_value_and_gradients(function):
        value, vjp = jax.vjp(function, *arguments)
        return value, *vjp(cotangent)

    results = jax.jit(lambda: compute_value_and_gradients(function))()
    for actual, expected in zip(results, compute_value_and_gradients(reference), strict=True):
        np.testing.assert_allclose(actual, expected, atol=atol)


@pytest.mark.parametrize(("kernel_size", "shape"), [((3, 3), (8, 7)), ((1, 5), (3, 9)), ((5, 1), (6, 4))])
def test_winograd_matches_a_direct_convolution(kernel_size, shape):
    def convolve_directly(image, kernel):
        return lax.conv_general_dilated(image, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))

    rng = np.random.default_rng(0)
    sizes = (2, *shape, 3), (*kernel_size, 3, 4), (2, *shape, 4)
    *arguments, cotangent = (np.float32(rng.normal(size=size)) for size in sizes)
    assert_same_values_and_gradients(winograd.convolve, convolve_directly, arguments, cotangent, atol=3e-4)


@pytest.mark.parametrize("dilation", [1, 2])
def test_the_depthwise_convolution_matches_a_grouped_convolution(dilation):
    def convolve_grouped(planes, kernel):
        kernel = kernel.T.reshape(-1, 1, 3, 3)
        return lax.conv_general_dilated(
            planes, kernel, (1, 1), "SAME", rhs_dilation=(dilation, dilation), feature_group_count=len(kernel)
        )

    rng = np.random.default_rng(0)
    planes, cotangent = np.float32(rng.normal(size=(2, 2, 3, 5, 7)))
    arguments = planes, np.float32(rng.normal(size=(9, 3)))
    assert_same_values_and_gradients(
        lambda *arrays: convolve_depthwise(*arrays, dilation), convolve_grouped, arguments, cotangent, atol=1e-4
    )
