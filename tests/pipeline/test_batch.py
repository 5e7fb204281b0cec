"""`estimate_batch`. `echo` returns frame A as u and frame B as v."""

import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import uraft_jax
from uraft_jax import UraftError, estimate, estimate_batch
from uraft_jax.io.results import read_result, write_result

FRAMES_A, FRAMES_B = np.random.default_rng(0).integers(1, 200, (2, 3, 24, 32), np.uint8)
MASKS = FRAMES_A > 180
pytestmark = pytest.mark.usefixtures("echo")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"mask": MASKS[0], "background": FRAMES_B[0] // 4, "median_test": 2, "y_axis": "up"},
        {"roi": (1, 2, 30, 23), "grid": 2, "fill": 8, "max_speed": 150, "pixel_size": "1mm", "dt": "1ms"},
    ],
)
def test_each_field_is_that_of_estimate(settings):
    result = estimate_batch(FRAMES_A, FRAMES_B, **settings)
    assert result.u.dims == ("time", "y", "x") and result.time.data.tolist() == [0, 1, 2]
    assert result.u.data.flags.c_contiguous
    for index in range(3):
        expected = estimate(FRAMES_A[index], FRAMES_B[index], **settings)
        del expected.attrs["frame_a"], expected.attrs["frame_b"]
        xr.testing.assert_identical(result.isel(time=index).reset_coords(drop=True), expected)


def test_jax_arrays_lists_and_paths_give_the_same_fields(write_frames):
    paths = sorted(write_frames(FRAMES_B).iterdir())
    np.testing.assert_array_equal(estimate_batch(jnp.asarray(FRAMES_A), list(FRAMES_B)).u, FRAMES_A)
    result = estimate_batch(FRAMES_A[..., None], paths)
    np.testing.assert_array_equal(result.v, FRAMES_B)
    assert result.frame_b.data.tolist() == list(map(str, paths)) and result.frame_a[0] == "<array>"


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("kind", ["array", "list", "files"])
def test_each_pair_may_have_its_own_mask(write_frames, kind, inverted):
    mask = {"array": MASKS, "list": list(MASKS), "files": write_frames(MASKS, "masks")}[kind]
    result = estimate_batch(FRAMES_A, FRAMES_B, mask=mask, invert_mask=inverted)
    np.testing.assert_array_equal(result.flags, inverted != MASKS)
    assert json.loads(result.settings)["invert_mask"] == inverted


def test_result_is_stored_averaged_plotted_and_exported_like_a_recording():
    result = estimate_batch(FRAMES_A, FRAMES_B)
    write_result(result, "batch.nc")
    xr.testing.assert_equal(read_result("batch.nc"), result)
    np.testing.assert_allclose(uraft_jax.statistics(result).u, FRAMES_A.mean(0), rtol=1e-6)
    uraft_jax.plot(result, "batch.png")
    assert Path("batch.png").exists() and len(uraft_jax.export(result, "batch.csv")) == 3


@pytest.mark.parametrize(
    ("frames", "settings", "message"),
    [
        ((FRAMES_A[0], FRAMES_B[0]), {}, r"frames_a has shape \(24, 32\); expected a \(batch, y, x\) array"),
        (("a.tif", "b.tif"), {}, "frames_a has type str"),
        ((FRAMES_A, iter(FRAMES_B)), {}, "frames_b has type iterator"),
        ((FRAMES_A, FRAMES_B[:2]), {}, "frames_a has 3 frames and frames_b has 2"),
        (([], []), {}, "at least 1"),
        ((FRAMES_A, [*FRAMES_B[:2], FRAMES_B[2, 1:]]), {}, r"frames_b\[2\] is 32 x 23 px"),
        ((FRAMES_A, FRAMES_B * np.array([1, np.nan, 1])[:, None, None]), {}, r"frames_b\[1\]: has NaN"),
        ((FRAMES_A, FRAMES_B), {"mask": MASKS[:2]}, r"mask has shape \(2, 24, 32\)"),
        ((FRAMES_A, FRAMES_B), {"background": "min"}, "needs a recording"),
    ],
)
def test_wrong_input_is_named_with_its_cause(frames, settings, message):
    with pytest.raises(UraftError, match=message):
        estimate_batch(*frames, **settings)
