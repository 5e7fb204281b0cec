import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from uraft_jax.tasks.superres.discriminator import Discriminator
from uraft_jax.tasks.superres.generator import Generator, pixel_shuffle

IMAGES = jax.ShapeDtypeStruct((2, 24, 20, 3), np.float32)


def get_output_and_kernel_shapes(network):
    output, variables = jax.eval_shape(network.init_with_output, jax.random.key(0), IMAGES)
    return output.shape, [leaf.shape for leaf in flatten_dict(variables["params"]).values() if leaf.ndim == 4]


def test_default_generator_layers_match_the_paper():
    shape, kernels = get_output_and_kernel_shapes(Generator())
    assert shape == (2, 96, 80, 3)
    assert [kernels.count((size, size, 64, 64)) for size in (3, 5, 7)] == [3, 3, 3]
    assert kernels.count((3, 3, 192, 192)) == (2 * 17 + 1) + (2 * 3 + 1)
    assert kernels.count((3, 3, 192, 4 * 192)) == 2


def test_default_discriminator_widths_match_the_paper():
    shape, kernels = get_output_and_kernel_shapes(Discriminator())
    assert shape == (2,)
    srgan_widths, additional_widths = (
        [64, 64, 128, 128, 256, 256, 512, 512],
        [1024, 2048, 1024, 512, 128, 256, 512],
    )
    assert sorted(kernel[-1] for kernel in kernels) == sorted(srgan_widths + additional_widths)


@pytest.mark.parametrize(("row", "column"), list(np.ndindex(2, 2)))
def test_pixel_shuffle_maps_each_channel_group_to_one_subpixel_position(row, column):
    features = np.arange(3 * 5 * 8).reshape(1, 3, 5, 8)
    first_channel = 2 * (2 * row + column)
    np.testing.assert_array_equal(
        pixel_shuffle(features)[:, row::2, column::2], features[..., first_channel : first_channel + 2]
    )
