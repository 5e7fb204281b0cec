"""Every shipped model gives accurate vectors within its range, and no valid ones outside it."""

import jax
import numpy as np
import pytest

import uraft_jax
from uraft_jax.data.particles import render_particles
from uraft_jax.models.weights import list_shipped_models
from uraft_jax.schema import Flag

HEIGHT, WIDTH = 128, 160
OTHER_MODELS = [name for name in [*list_shipped_models(), "cross-correlation"] if name != "compact"]
pytestmark = pytest.mark.parametrize(
    "model", ["compact", *(pytest.param(name, marks=pytest.mark.slow) for name in OTHER_MODELS)]
)
render_frame = jax.jit(lambda x, y: render_particles(x, y, 2.8 + 0 * x, 0.7 + 0 * x, HEIGHT, WIDTH, 4))


def create_frame(shift=0.0, seed=0, density=0.05, noise=0.01):
    x, y = np.random.default_rng(seed).uniform(-70, 230, (2, 4500)).astype(np.float32)
    x[round(density * 300**2) :] = -1000
    sensor_noise = np.random.default_rng([seed, round(100 * shift)]).normal(0, noise, (HEIGHT, WIDTH))
    return np.asarray(render_frame(x + shift, y)) + sensor_noise


def get_valid_fraction(field):
    return float((field["flags"] == 0).mean())


def test_a_large_displacement_is_measured(model):
    field = uraft_jax.estimate(create_frame(), create_frame(shift=23.4), model).isel(
        x=slice(24, -24), y=slice(8, -8)
    )
    assert np.hypot(field.u - 23.4, field.v).median() < 0.15
    assert get_valid_fraction(field) > 0.9


def test_sparse_seeding_on_black_is_not_flagged_as_a_gap(model):
    field = uraft_jax.estimate(*(create_frame(shift, density=0.005, noise=0) for shift in (0, 1.5)), model)
    assert np.isnan(field.u).mean() < 0.01


@pytest.mark.parametrize("second", [{"seed": 1}, {"shift": 55}], ids=["unrelated", "beyond the range"])
def test_frames_that_do_not_match_are_flagged(model, second):
    field = uraft_jax.estimate(create_frame(), create_frame(**second), model)
    wrong = ~(np.hypot(field.u - second.get("shift", np.inf), field.v) < 1)
    assert ((field["flags"] == 0) & wrong).mean() < 0.01


def test_camera_noise_alone_gives_no_valid_vector(model):
    assert (
        get_valid_fraction(uraft_jax.estimate(create_frame(density=0), create_frame(density=0, seed=1), model))
        < 0.01
    )


def test_a_dark_noisy_half_is_without_vectors(model):
    frames = [
        np.where(np.arange(WIDTH) < 80, create_frame(shift), create_frame(shift, density=0)) for shift in (0, 1)
    ]
    field = uraft_jax.estimate(*frames, model)
    assert (field["flags"][:, 110:] == Flag.NO_PARTICLES).all()
    assert np.isnan(field.u[:, 110:]).all()
    assert get_valid_fraction(field.isel(x=slice(70))) > 0.9


def test_a_black_frame_gives_no_vector(model):
    assert np.isnan(uraft_jax.estimate(create_frame(), 0 * create_frame(), model).u).all()


def test_the_uncertainty_rises_with_the_error(model):
    fields = [
        uraft_jax.estimate(create_frame(noise=noise), create_frame(1.3, noise=noise), model)
        for noise in (0.01, 0.07, 0.15)
    ]
    assert np.all(np.diff([np.hypot(field.u - 1.3, field.v).median() for field in fields]) > 0)
    assert np.all(np.diff([field.uncertainty.median() for field in fields]) > 0)


def test_a_large_displacement_is_measured_beside_glare(model, request):
    if model == "raft32-small":
        request.applymarker(pytest.mark.xfail(reason="the tiles' search has no highlights", strict=True))
    glare = 60 * np.exp(-np.square((np.arange(HEIGHT)[:, None] - 4) / 5)) * (1 + np.sin(np.arange(WIDTH) / 3) / 3)
    field = uraft_jax.estimate(create_frame() + glare, create_frame(shift=23.4) + glare, model)
    assert np.nan_to_num(np.abs(field.u[56:, 24:-24] - 23.4), nan=23.4).mean() < 0.3


@pytest.mark.parametrize("seed_in_b", [2, 3], ids=["hot pixels", "specks that one frame has"])
def test_a_large_displacement_is_measured_among_bright_pixels(model, seed_in_b):
    in_a, in_b = (3 * (np.random.default_rng(seed).random((HEIGHT, WIDTH)) < 0.002) for seed in (2, seed_in_b))
    field = uraft_jax.estimate(create_frame(density=0.03) + in_a, create_frame(20.3, density=0.03) + in_b, model)
    assert (np.abs(field.u[8:-8, 24:-24] - 20.3) < 1).mean() > 0.95
