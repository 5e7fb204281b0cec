import numpy as np
import pytest
from scipy import ndimage

from uraft_jax.data.noise_spectrum import fit_matched_filter, needs_prefilter
from uraft_jax.data.pairs import Pair
from uraft_jax.ops.filters import filter_by_fft

SHAPE = (160, 192)


def make_aligned_pair(diameter, stripes=0.0, mask=None):
    rng = np.random.default_rng(0)
    particles = ndimage.gaussian_filter(1.0 * (rng.random(SHAPE) < 0.05), diameter / 4)
    noise = rng.normal(0, 0.05, (2, *SHAPE)) + rng.normal(0, stripes, (2, SHAPE[0], 1))
    return Pair("pair", *np.float32(particles / particles.std() + noise), mask=mask)


def test_filter_suppresses_stripes_and_keeps_the_particles():
    pair = make_aligned_pair(3.5, stripes=2)
    a, b = (ndimage.convolve(frame, fit_matched_filter([pair])) for frame in pair[1:3])
    assert np.corrcoef(pair.frame_a.ravel(), pair.frame_b.ravel())[0, 1] < 0.4
    assert np.corrcoef(a.ravel(), b.ravel())[0, 1] > 0.9


def test_there_is_no_filter_for_frames_that_are_all_masked():
    assert fit_matched_filter([make_aligned_pair(4, mask=np.ones(SHAPE, bool))]) is None


@pytest.mark.parametrize(
    ("diameter", "stripes", "expected"), [(1.5, 0, False), (4, 0, False), (1.5, 2, True), (10, 0, True)]
)
def test_noise_or_large_particles_require_a_prefilter(diameter, stripes, expected):
    clean, noisy = make_aligned_pair(diameter), make_aligned_pair(diameter, stripes)
    flicker = clean.frame_b * np.random.default_rng(1).uniform(-0.7, 0.7, SHAPE)
    assert needs_prefilter([noisy._replace(frame_b=noisy.frame_b + flicker)]) == expected


def test_fft_filter_matches_scipy_convolution():
    frame, kernel = (
        make_aligned_pair(3).frame_a[:20, :33],
        np.float32(np.random.default_rng(1).normal(size=(31, 31))),
    )
    expected = ndimage.convolve(frame, kernel, mode="mirror")
    np.testing.assert_allclose(filter_by_fft(frame[None, ..., None], kernel)[0, ..., 0], expected, atol=1e-3)
