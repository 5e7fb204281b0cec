"""The default model, end to end, on particle images that the package's generator did not render."""

import json

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import uraft_jax
from tests.particle_images import render_pair
from uraft_jax.cli.main import main
from uraft_jax.io.results import read_result
from uraft_jax.schema import Flag

HEIGHT, WIDTH = 90, 140  # one size throughout, to compile once; neither square nor a multiple of 8
INNER = {"y": slice(12, -12), "x": slice(12, -12)}


FRAMES = render_pair(lambda x, y: (2.6, -1.3), (HEIGHT, WIDTH))


def compute_error(field, u, v):
    return np.hypot(field.u - u, field.v - v)


@pytest.fixture(scope="module")
def field():
    return uraft_jax.estimate(*FRAMES)


def test_known_displacement_is_measured(field):
    assert {array.shape for array in field.data_vars.values()} == {(HEIGHT, WIDTH)}
    inner = field.isel(INNER)
    assert compute_error(inner, 2.6, -1.3).mean(skipna=False) < 0.1
    assert (inner.flags == 0).mean() > 0.95
    assert (inner.uncertainty > 0).all()


def test_patch_at_top_left_has_the_right_signs_in_both_frames_of_reference():
    frames = render_pair(lambda x, y: np.outer([3, 2], (x < 70) & (y < 50)), (HEIGHT, WIDTH))
    in_image = uraft_jax.estimate(*frames)
    assert compute_error(in_image, 3, 2).sel(x=slice(15, 50), y=slice(12, 32)).mean(skipna=False) < 0.15
    assert compute_error(in_image, 0, 0).sel(x=slice(95, 125)).mean(skipna=False) < 0.15
    y_up = uraft_jax.estimate(*frames, pixel_size="1m", dt="1s")
    assert compute_error(y_up, 3, -2).sel(x=slice(15, 50), y=slice(77, 57)).mean(skipna=False) < 0.15


def test_identical_frames_give_no_motion():
    assert compute_error(uraft_jax.estimate(FRAMES[0], FRAMES[0]), 0, 0).mean(skipna=False) < 0.02


def encode_with_shuffled_palette(frame):
    levels = np.random.default_rng(1).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(levels).astype(np.uint8)[frame])
    image.putpalette(np.repeat(levels, 3).tobytes())
    return image


@pytest.mark.parametrize(
    ("suffix", "encode"),
    [
        pytest.param(".png", Image.fromarray, id="8-bit"),
        pytest.param(".tif", lambda frame: Image.fromarray(16 * frame.astype(np.uint16)), id="12-in-16-bit"),
        pytest.param(".tif", lambda frame: Image.fromarray(frame / np.float32(255)), id="float"),
        pytest.param(".bmp", lambda frame: Image.fromarray(frame).convert("RGB"), id="RGB"),
        pytest.param(".tif", encode_with_shuffled_palette, id="palette"),
        pytest.param(".TIF", Image.fromarray, id="upper-case suffix"),
    ],
)
def test_encoding_does_not_change_the_field(tmp_path, field, suffix, encode):
    paths = [tmp_path / f"{name}{suffix}" for name in "ab"]
    for path, frame in zip(paths, FRAMES, strict=True):
        encode(frame).save(path)
    assert compute_error(uraft_jax.estimate(*paths), field.u, field.v).max(skipna=False) < 0.01


def test_blank_half_is_nan_and_the_other_half_is_measured():
    field = uraft_jax.estimate(*(frame * (np.arange(WIDTH) < 70) for frame in FRAMES))
    blank = field.sel(x=slice(95, None))
    assert blank.u.isnull().all() and blank.v.isnull().all()
    assert (blank.flags & Flag.NO_PARTICLES).all()
    assert compute_error(field, 2.6, -1.3).sel(x=slice(12, 55), y=slice(12, 78)).mean(skipna=False) < 0.1


@pytest.mark.parametrize(
    "frames",
    [(FRAMES[0], FRAMES[1][::-1, ::-1]), render_pair(lambda x, y: (0, 75), (HEIGHT, WIDTH))],
    ids=["unrelated frames", "displacement beyond the range"],
)
def test_frames_that_cannot_be_matched_give_no_valid_vectors(frames):
    assert (uraft_jax.estimate(*frames).flags == 0).mean() < 0.02


def test_uncertainty_rises_with_the_true_error():
    noise = np.random.default_rng(2).normal(size=(2, HEIGHT, WIDTH))
    fields = [uraft_jax.estimate(*(FRAMES + level * noise)).isel(INNER) for level in (2, 10, 25)]
    assert (np.diff([compute_error(field, 2.6, -1.3).mean() for field in fields]) > 0).all()
    assert (np.diff([field.uncertainty.mean() for field in fields]) > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(("height", "width"), [(31, 33), (24, 500)])
def test_small_and_thin_frames_give_a_finite_field_of_their_shape(height, width):
    field = uraft_jax.estimate(*(np.tile(frame, 4)[:height, :width] for frame in FRAMES))
    assert field.u.shape == (height, width)
    assert np.isfinite([field.u, field.v]).all()


def test_masked_disc_is_nan_and_its_pixels_have_no_effect():
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    disc = np.hypot(x - 50, y - 40) < 15
    field = uraft_jax.estimate(*FRAMES, mask=disc)
    glaring = uraft_jax.estimate(*(np.where(disc, np.uint8(255), frame) for frame in FRAMES), mask=disc)
    np.testing.assert_array_equal(field.flags & Flag.MASKED != 0, disc)
    assert np.isnan(field.u.data[disc]).all()
    xr.testing.assert_equal(field, glaring)


def test_command_line_equals_python_run_from_the_stored_settings(tmp_path, capsys):
    a, b, mask, output = (str(tmp_path / name) for name in ("é a.png", "é b.png", "mask.png", "field.nc"))
    for path, pixels in zip((a, b, mask), [*FRAMES, np.tri(HEIGHT, WIDTH, -60, bool)], strict=True):
        Image.fromarray(pixels).save(path)
    assert main(["analyze", a, b, "-o", output, "--mask", mask, "--pixel-size=0.05mm", "--dt=100us"]) == 0
    assert "m/s" in capsys.readouterr().out
    stored = read_result(output)
    again = uraft_jax.estimate(stored.frame_a, stored.frame_b, **json.loads(stored.settings))
    xr.testing.assert_identical(stored, again.assign_attrs(format="uraft-result", format_version=1))
    assert float(stored.u.median()) == pytest.approx(1.3, abs=0.05)
    meanings = dict(zip(stored.flags.flag_meanings.split(), stored.flags.flag_masks, strict=True))
    assert stored.flags[-1, 0] & meanings["masked"]
