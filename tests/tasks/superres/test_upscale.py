import tracemalloc

import jax
import numpy as np
import pytest

from uraft_jax.errors import UraftError
from uraft_jax.tasks.superres.generator import Generator
from uraft_jax.tasks.superres.images import read_image
from uraft_jax.tasks.superres.upscale import Upscaler

GENERATOR = Generator(width=2, blocks=1, fine_width=2, fine_blocks=1, batch_norm=False, bicubic_skip=True)


@pytest.fixture(scope="module")
def variables():
    shapes = jax.eval_shape(GENERATOR.init, jax.random.key(0), np.zeros((1, 8, 8, 3)))
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.15, leaf.shape).astype(np.float32), shapes)


@pytest.fixture(scope="module")
def upscaler(variables):
    return Upscaler(GENERATOR, variables, tile_size=16)


def generate_image(height, width):
    return np.random.default_rng(0).integers(2**16, size=(height, width, 3), dtype=np.uint16)


@pytest.mark.parametrize("shape", [(71, 90), (1, 3)])
def test_tiled_output_matches_a_single_pass_in_both_formats(upscaler, variables, tmp_path, shape):
    pixels = generate_image(*shape)
    expected = np.asarray(jax.jit(GENERATOR.apply)(variables, pixels[None] / 65535))[0].clip(0, 1) * 65535
    for name in ("large.png", "large.tif"):
        upscaler.write(pixels, tmp_path / name)
        np.testing.assert_allclose(read_image(tmp_path / name), expected, atol=1)


def test_tiff_output_is_streamed(upscaler, tmp_path):
    upscaler.write(generate_image(60, 60), tmp_path / "warm_up.tif")
    pixels = generate_image(256, 256)
    tracemalloc.start()
    upscaler.write(pixels, tmp_path / "large.tif")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 16 * pixels.nbytes / 4


def test_oversized_png_is_rejected_before_upscaling(upscaler, tmp_path):
    with pytest.raises(UraftError, match=r"use \.tif"):
        upscaler.write(np.zeros((3000, 3000, 3), np.uint8), tmp_path / "large.png")


def test_piv_weights_are_rejected():
    with pytest.raises(UraftError, match="the model kind is 'compact'; expected 'superres'"):
        Upscaler.load("compact")
