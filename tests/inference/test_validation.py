"""Synthetic fields and uncertainties, validated against frames of a known displacement."""

import jax
import numpy as np
import pytest
from scipy import ndimage

from uraft_jax.inference.validation import flag_vectors
from uraft_jax.schema import Flag

SIDE = 96
DOTS = np.random.default_rng(0).random((1, SIDE, SIDE, 1)) < 0.06
A = np.float32(ndimage.gaussian_filter(5.0 * DOTS, (0, 0.8, 0.8, 0), mode="wrap"))
B = np.roll(A, 2, axis=2)
TRUTH = np.broadcast_to(np.float32([2, 0]), (1, SIDE, SIDE, 2))
INNER = np.s_[0, 16:-16, 16:-16]
flag_vectors_jitted = jax.jit(flag_vectors)


def validate_flow(b=B, flow=TRUTH, sigma=None):
    return flag_vectors_jitted(A, b, flow, None if sigma is None else np.full_like(A, sigma), np.ones_like(A))


@pytest.mark.parametrize(("sigma", "flag"), [(0.05, 0), (0.5, Flag.POOR_MATCH), (np.nan, Flag.POOR_MATCH)])
def test_a_matching_field_is_valid_if_its_predicted_uncertainty_is_small(sigma, flag):
    assert (validate_flow(sigma=sigma).flags[INNER] == flag).all()


@pytest.mark.parametrize("sigma", [0.01, None], ids=["a confident network", "no uncertainty of its own"])
def test_unrelated_frames_are_flagged_whatever_the_model_claims(sigma):
    assert (validate_flow(b=B[:, ::-1, ::-1].copy(), sigma=sigma).flags == 0).mean() < 0.02


def test_uncertainty_from_the_frames_shows_an_error_that_the_field_has_no_trace_of():
    sigmas = [
        np.median(validate_flow(flow=TRUTH + np.float32([0, error])).uncertainty[INNER]) for error in (0, 0.1, 0.5)
    ]
    assert sigmas[1] > 1.5 * sigmas[0] and sigmas[2] > 1.5 * sigmas[1]
