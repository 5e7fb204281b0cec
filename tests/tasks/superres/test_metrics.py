import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from uraft_jax.tasks.superres.metrics import compute_psnr, compute_ssim

PHOTOGRAPH = data.chelsea() / 255
compute_metrics = jax.jit(lambda *pair: (compute_psnr(*pair), compute_ssim(*pair)))


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, 250), st.floats(0.002, 0.3), st.floats(0.5, 1))
def test_psnr_and_ssim_match_scikit_image(offset, noise_sigma, gain):
    target = PHOTOGRAPH[offset : offset + 31, offset : offset + 40]
    image = gain * target + np.random.default_rng(offset).normal(0, noise_sigma, target.shape)
    psnr, ssim = np.array(compute_metrics(np.stack([image, target]), np.stack([target, target])))
    ssim_options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    assert psnr == pytest.approx([peak_signal_noise_ratio(target, image, data_range=1), 100], abs=1e-3)
    expected = structural_similarity(target, image, data_range=1, channel_axis=-1, **ssim_options)
    assert ssim == pytest.approx([expected, 1], abs=2e-4)
