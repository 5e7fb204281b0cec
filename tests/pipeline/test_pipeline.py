"""The steps around the estimator. `echo` returns frame A as u and frame B as v."""

import json

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from uraft_jax import UraftError, estimate
from uraft_jax.pipeline.filling import fill_gaps
from uraft_jax.pipeline.labels import label_field
from uraft_jax.schema import Flag

ROW, COLUMN = np.mgrid[:64, :80].astype(np.float32)
U, V = 1 + 0.02 * COLUMN - 0.01 * ROW, 2 + 0.03 * ROW
DISC = np.hypot(COLUMN - 55, ROW - 30) < 8
pytestmark = pytest.mark.usefixtures("echo")


@pytest.mark.parametrize("units", [{}, {"pixel_size": "2mm", "dt": "1ms"}])
@pytest.mark.parametrize(("selection", "shape"), [({"roi": (10, 5, 50, 37)}, (32, 40)), ({"grid": 8}, (8, 10))])
def test_region_and_grid_keep_each_vector_at_its_position_in_the_whole_frame(units, selection, shape):
    whole, field = estimate(U, V, mask=DISC, **units), estimate(U, V, mask=DISC, **units, **selection)
    assert field.u.shape == shape
    xr.testing.assert_equal(field, whole.sel(x=field.x, y=field.y))


def test_outlier_is_flagged_and_keeps_its_value():
    corrupted = U.copy()
    corrupted[20:26, 20:26] += 3
    field = estimate(corrupted, V, median_test=2)
    inner = np.s_[16:-16, 16:-16]
    np.testing.assert_array_equal(field.flags.data[inner], np.where(corrupted != U, Flag.OUTLIER, 0)[inner])
    np.testing.assert_array_equal(field.u, corrupted)


def test_limits_are_in_the_results_units_and_axes():
    field = estimate(U, V, pixel_size="2mm", dt="1ms", v_limits=(-5.01, 0), u_limits=(1.51, 99), max_speed=6)
    expected = (2 * V > 5.01) | (2 * U < 1.51) | (2 * np.hypot(U, V) > 6)
    np.testing.assert_array_equal(field.flags, np.where(expected, Flag.OUT_OF_LIMITS, 0))


def test_filling_replaces_the_outlier_marks_it_and_leaves_the_masked_disc():
    corrupted = U.copy()
    corrupted[30, 20] = 40
    field = estimate(corrupted, V, mask=DISC, median_test=2, fill=64)
    assert field.u[30, 20] == pytest.approx(U[30, 20], abs=1e-5)
    assert field.flags[30, 20] == Flag.OUTLIER | Flag.FILLED
    assert field.uncertainty[30, 20].isnull()
    np.testing.assert_array_equal(field.u.isnull(), DISC)
    assert (field.flags.data[DISC] == Flag.MASKED).all()


@given(st.integers(0, 2**32 - 1))
@settings(max_examples=10, derandomize=True, deadline=None)
def test_any_inner_gaps_of_a_linear_field_are_filled_exactly(seed):
    gaps = np.pad(np.random.default_rng(seed).random((62, 78)) < 0.5, 1)
    field = fill_gaps(label_field(*np.where(gaps, np.nan, [U, V, U]), np.uint8(2) * gaps), 64)
    np.testing.assert_allclose([field.u, field.v], [U, V], atol=1e-5)
    np.testing.assert_array_equal(field.flags & Flag.FILLED != 0, gaps)


def test_wide_gap_and_island_inside_a_mask_are_not_filled():
    flags = np.zeros(U.shape, np.uint8)
    flags[5:25, 5:25] = flags[40:48, 5:25] = Flag.NO_PARTICLES
    flags[DISC], flags[30, 55] = Flag.MASKED, Flag.NO_PARTICLES
    field = fill_gaps(label_field(*np.where(flags, np.nan, [U, V, U]), flags), 8)
    assert np.argwhere(field.flags.data & Flag.FILLED)[[0, -1]].tolist() == [[40, 5], [47, 24]]


def test_any_width_is_accepted():
    gaps = np.uint8(2) * DISC
    np.testing.assert_allclose(fill_gaps(label_field(*np.where(DISC, np.nan, [U, V, U]), gaps), 10**14).u, U, 1e-5)


def test_background_image_is_subtracted_without_integer_overflow():
    frame = COLUMN.astype(np.uint8)
    np.testing.assert_array_equal(estimate(frame, frame, background=0 * frame + 9).u, np.maximum(COLUMN - 9, 0))


def test_every_setting_is_stored_and_gives_the_same_field_again():
    np.save("mask.npy", DISC)
    keywords = {
        "mask": "mask.npy",
        "roi": (4, 4, 76, 60),
        "u_limits": (0, 2),
        "fill": 8,
        "grid": 2,
        "y_axis": "up",
    }
    keywords |= {"max_speed": V.max()}  # a float32, which JSON does not take
    field = estimate(U, V, options={"window": 16}, **keywords)
    assert json.loads(field.settings)["options"] == {"window": 16}
    xr.testing.assert_identical(estimate(U, V, **json.loads(field.settings)), field)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"roi": (0, 0, 81, 64)}, "within 80 x 64 px"),
        ({"roi": (0, 0, 8, 64)}, "roi: 8 x 64 px is below the minimum"),
        ({"grid": 0}, "grid must be at least 1"),
        ({"grid": 33}, "grid must be at most 32 for 80 x 64 px; got 33"),
        ({"median_test": -1}, "above zero"),
        ({"median_test": True}, "a finite number"),
        ({"fill": True}, "number of pixels"),
        ({"u_limits": (2, 1)}, "low < high"),
        ({"background": "min"}, "needs a recording"),
        ({"dot_spacing": "5mm", "dt": "1s"}, "dot_spacing requires target"),
        ({"mask": DISC[1:]}, "the mask is 80 x 63 px"),
        ({"mask": U}, "excludes every pixel"),
    ],
)
def test_wrong_setting_is_refused(keywords, cause):
    with pytest.raises(UraftError, match=cause):
        estimate(U, V, **keywords)


@pytest.mark.parametrize("convert", [tuple, list, np.array, xr.DataArray])
def test_limits_may_be_any_sequence_of_numbers_of_any_size(convert):
    field = estimate(U, V, u_limits=convert([1, 2**63 - 1]), max_speed=10**10)
    np.testing.assert_array_equal(field.flags, np.where(U < 1, Flag.OUT_OF_LIMITS, 0))
