"""A tilted camera with a barrel lens, defined by the position in the light sheet that each of its pixels sees."""

from dataclasses import replace

import numpy as np
import pytest

from uraft_jax import UraftError, estimate
from uraft_jax.calibration.dewarp import fit_dewarp
from uraft_jax.pipeline.series.identity import compute_fingerprint
from uraft_jax.pipeline.series.job import Job
from uraft_jax.pipeline.settings import Settings

SPACING = 5.0  # mm
DOWN, RIGHT = np.mgrid[:200, :260] - np.array([99.5, 129.5])[:, None, None]
_LENS = (1 + 6e-7 * (RIGHT**2 + DOWN**2)) * 0.25 / (1 + 6e-4 * RIGHT)  # 0.25 mm a pixel at the centre
X, Y = _LENS * (0.995 * RIGHT + 0.0998 * DOWN), _LENS * (0.995 * DOWN - 0.0998 * RIGHT)


def render_target(dark=False):
    distance = np.hypot(*((each + 1.3) % SPACING - SPACING / 2 for each in (X, Y)))
    dots = 1 / (1 + np.exp((distance - 0.9) / 0.1))
    dots[(abs(X - 6.2) < 2) & (abs(Y - 1.2) < 2)] = 0  # one is missing, beside the middle
    noise = np.random.default_rng(0).normal(0, 2, X.shape)
    return (1 - 0.8 * dots if dark else 0.1 + dots) * (150 + 0.3 * RIGHT) + noise


@pytest.mark.parametrize("dark", [False, True])
def test_dewarped_pixels_lie_where_the_scale_says(echo, dark):
    field = estimate(X, Y, target=render_target(dark), dot_spacing="5mm", dt="1s", y_axis="down")
    assert field.pixel_size_m == pytest.approx(0.25e-3, rel=2e-3)
    assert field.target_residual_px < 0.15
    assert 0.8 < (field.flags == 0).mean() < 1
    for seen_mm, axis in ((field.u / field.pixel_size_m, field.x), (field.v / field.pixel_size_m, field.y)):
        error_px = (seen_mm / 1000 - (axis - axis.mean())) / field.pixel_size_m
        assert np.sqrt((error_px**2).mean()) < 0.15


def test_mask_is_drawn_on_the_cameras_frame_and_hides_its_glare(echo):
    mask = np.hypot(X - 20, Y) < 4
    field = estimate(X, Y, target=render_target(), mask=mask)
    assert np.hypot(field.u - 20, field.v).min() > 3
    glaring = estimate(np.where(mask, 1e4, X), Y, target=render_target(), mask=mask)
    np.testing.assert_array_equal(glaring.u, field.u)


def test_shards_agree_despite_the_fits_last_bits_but_not_across_targets(echo, monkeypatch):
    def hash_job(image):
        settings = Settings(target=image, dot_spacing="5mm", dt="1s")
        return compute_fingerprint(Job("pair.npy", None, 1, None, settings))

    np.save("pair.npy", [X, Y])
    expected, fit = hash_job(render_target()), fit_dewarp(render_target(), "")
    perturbed = replace(fit, residual=fit.residual + 1e-12, pixels_per_dot=fit.pixels_per_dot + 1e-12)
    monkeypatch.setattr("uraft_jax.calibration.dewarp.fit_dewarp", lambda *_: perturbed)
    assert hash_job(render_target()) == expected != hash_job(render_target(dark=True))


@pytest.mark.parametrize("image", [0 * X, np.random.default_rng(0).random(X.shape)], ids=["blank", "noise"])
def test_image_without_a_grid_is_refused(image):
    with pytest.raises(UraftError, match=r"plate\.tif: .*grid"):
        fit_dewarp(image, "plate.tif")
