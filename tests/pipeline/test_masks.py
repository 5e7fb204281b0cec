from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from PIL import Image

from uraft_jax import UraftError, estimate
from uraft_jax.pipeline.masks import rasterise_polygons

FRAME = np.ones((32, 40), np.float32)
BOX = np.zeros((32, 40), bool)
BOX[8:20, 4:16] = True


@given(st.integers(0, 2**32 - 1), st.integers(3, 9))
@settings(max_examples=25, derandomize=True, deadline=None)
def test_polygon_covers_the_pixel_centres_that_matplotlib_finds_inside(seed, vertex_count):
    vertices = np.random.default_rng(seed).uniform(-15, 55, (vertex_count, 2))
    inside = Outline(vertices).contains_points(np.argwhere(FRAME)[:, ::-1]).reshape(FRAME.shape)
    np.testing.assert_array_equal(rasterise_polygons([vertices], FRAME.shape), inside)


@pytest.mark.parametrize("name", ["é mask.png", "mask.jpg", "é mask.CSV"])
@pytest.mark.parametrize("inverted", [False, True])
def test_image_and_polygon_exclude_the_same_box(echo, name, inverted):
    if name.endswith("CSV"):
        Path(name).write_text("x,y\n4,8\n16,8\n16,20\n4,20\n")
    else:
        Image.fromarray(np.uint8(255) * BOX).save(name)
    np.testing.assert_array_equal(estimate(FRAME, FRAME, mask=name, invert_mask=inverted).flags, inverted != BOX)


def test_any_non_zero_mask_pixel_is_excluded(echo):
    mask = np.zeros((32, 40, 3), np.uint8)
    mask[1, 2], mask[3, 4, 0] = 255, 1
    assert np.argwhere(estimate(FRAME, FRAME, mask=mask).flags.data).tolist() == [[1, 2], [3, 4]]


def test_polygon_in_metres_is_refused(echo):
    Path("mask.txt").write_text("0.01 0.01\n0.02 0.01\n0.02 0.03\n")
    with pytest.raises(UraftError, match=r"mask\.txt: covers no pixel.*in pixels"):
        estimate(FRAME, FRAME, mask="mask.txt")
