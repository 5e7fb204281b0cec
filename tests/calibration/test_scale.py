import numpy as np
import pytest

from uraft_jax import UraftError
from uraft_jax.calibration.scale import Calibration, calibrate_field
from uraft_jax.pipeline.labels import label_field
from uraft_jax.schema import get_pixel_attributes


def create_field(u, v):
    return label_field(u, v, np.full(u.shape, 0.1, np.float32), np.zeros(u.shape, np.uint8))


@pytest.mark.parametrize(
    ("pixel_size", "dt"),
    [("0.05mm", "100us"), ("50 \N{MICRO SIGN}m", "0.1 ms"), ("5e-5m", "100\N{GREEK SMALL LETTER MU}s")],
)
def test_four_pixels_are_two_metres_per_second(pixel_size, dt):
    displacement = np.full((3, 101), 4, np.float32)
    field = calibrate_field(create_field(displacement, displacement), Calibration.parse(pixel_size, dt))
    np.testing.assert_allclose([field.u[0, 0], field.v[0, 0], field.uncertainty[0, 0]], [2, -2, 0.05], 1e-6)
    assert float(field.x[100] - field.x[0]) == pytest.approx(5e-3)
    assert [field[name].units for name in ("u", "v", "uncertainty", "x", "y")] == 3 * ["m/s"] + 2 * ["m"]
    assert (field.quantity, field.y_axis, field.u.dtype) == ("velocity", "up", np.float32)


@pytest.mark.parametrize(
    ("scale", "y_axis", "y", "v"),
    [(False, None, 0, 2), (False, "up", 3, -2), (True, None, 3, -2), (True, "down", 0, 2)],
)
def test_patch_at_top_left_moving_down_follows_the_y_axis(scale, y_axis, y, v):
    patch = np.zeros((4, 6))
    patch[0, 0] = 1
    calibration = Calibration.parse(*(("1m", "1s") if scale else (None, None)), y_axis)
    vector = calibrate_field(create_field(3 * patch, 2 * patch), calibration).sel(x=0, y=y)
    assert (vector.u, vector.v) == (3, v)


def test_anticlockwise_rotation_has_positive_vorticity_with_y_up():
    row, column = np.mgrid[:5, :7].astype(float)
    field = calibrate_field(create_field(row, -column), Calibration.parse("2mm", "1s"))
    np.testing.assert_allclose(field.v.differentiate("x") - field.u.differentiate("y"), 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("1mm", "0us"), "dt must be finite and above zero"),
        (("1mm", "-1s"), "dt must be finite and above zero"),
        (("1e999m", "1s"), "pixel_size must be finite"),
        (("0.05", "1s"), "pixel_size must be a number with a unit"),
        ((0.05, "1s"), "pixel_size must be a number with a unit"),
        (("1ms", "1mm"), "pixel_size must be a number with a unit"),
        (("1mm", None), "both"),
        ((None, None, "left"), "'up' or 'down'"),
    ],
)
def test_invalid_calibration_is_refused(arguments, message):
    with pytest.raises(UraftError, match=message):
        Calibration.parse(*arguments)


def test_w_is_scaled_as_a_velocity_and_p_as_its_square_and_neither_changes_sign_with_y():
    ones = np.ones((3, 4), np.float32)
    field = create_field(ones, ones).assign(
        w=(("y", "x"), 4 * ones, get_pixel_attributes("w")),
        p=(("y", "x"), 0.5 * 998 * 4**2 * ones, get_pixel_attributes("p")),  # the dynamic pressure of w in water
        label=(("y", "x"), 7 * ones),
    )
    field = calibrate_field(field, Calibration.parse("0.05mm", "100us"))
    np.testing.assert_allclose([field.v[0, 0], field.w[0, 0], field.p[0, 0]], [-0.5, 2, 0.5 * 998 * 2**2], 1e-6)
    assert (field.w.units, field.p.units) == ("m/s", "Pa")
    assert (field.label == 7).all()
