import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from uraft_jax.ops.resize import downsample_by_two, pool_blocks, upsample_blocks


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(st.integers(1, 13), st.integers(1, 13), st.integers(1, 5))
def test_pooling_averages_blocks_from_the_top_left_and_repeats_the_edge(height, width, block_size):
    image = np.random.default_rng(0).random((2, height, width, 2), np.float32)
    result = np.asarray(jax.jit(pool_blocks, static_argnums=1)(image, block_size))
    assert result.shape == (2, np.ceil(height / block_size), np.ceil(width / block_size), 2)
    for i, j in np.ndindex(result.shape[1:3]):
        rows = np.minimum(i * block_size + np.arange(block_size), height - 1)
        columns = np.minimum(j * block_size + np.arange(block_size), width - 1)
        np.testing.assert_allclose(result[:, i, j], image[:, rows][:, :, columns].mean((1, 2)), atol=1e-6)


@pytest.mark.parametrize("node_count", [2, 4, 6])
@pytest.mark.parametrize("block_size", [1, 3, 4])
def test_upsampling_is_exact_for_a_polynomial_through_the_block_centres(node_count, block_size):
    def evaluate_polynomial(size):
        y, x = (np.mgrid[: 9 * size, : 11 * size] + 0.5) / size
        return np.float32((x / 3 - 2) ** (node_count - 1) - 0.5 * (y / 3 - 1) ** (node_count - 1))[None, ..., None]

    result = jax.jit(upsample_blocks, static_argnums=(1, 2))(evaluate_polynomial(1), block_size, node_count)
    inner = np.s_[:, 3 * block_size : -3 * block_size, 3 * block_size : -3 * block_size]
    np.testing.assert_allclose(result[inner], evaluate_polynomial(block_size)[inner], atol=1e-5)


@pytest.mark.parametrize("shape", [(8, 10), (7, 9)])
def test_downsampling_is_a_mirrored_binomial_blur_and_a_mean_of_blocks(shape):
    image = np.random.default_rng(0).random(shape, np.float32)
    blurred = ndimage.convolve(image, np.outer([1, 2, 1], [1, 2, 1]) / 16, mode="mirror")
    blocks = np.pad(blurred, [(0, side % 2) for side in shape], "reflect").reshape(4, 2, 5, 2)
    np.testing.assert_allclose(
        jax.jit(downsample_by_two)(image[None, ..., None])[0, ..., 0], blocks.mean((1, 3)), atol=1e-6
    )
