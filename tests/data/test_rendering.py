"""The renderer on each platform, and the statistics of the hashed noise."""

import jax
import numpy as np
import pytest
from scipy import stats

from uraft_jax.data import particles
from uraft_jax.data.noise import sample_frame_noise

KEYS = jax.random.split(jax.random.key(0), 2)


@pytest.mark.parametrize("platform", ["cpu", "default"])
@pytest.mark.parametrize("shape", [(170, 181), (7, 4000), (40, 50)], ids=["large", "thin", "small"])
def test_each_frame_of_a_batch_matches_the_formula(shape, platform, monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda **branches: branches[platform]())
    rng = np.random.default_rng(0)
    y, x = (rng.uniform(-3, side + 3, (2, 40)) for side in shape)
    diameter, peak = rng.uniform(1, 5, (2, 40)), rng.uniform(0, 1, (2, 40))
    peak[0, 25:], peak[1, :3] = 0, 0
    frames = jax.jit(jax.vmap(lambda *attributes: particles.render_particles(*attributes, *shape, radius=5)))(
        x, y, diameter, peak
    )
    rows, columns = np.mgrid[: shape[0], : shape[1]][..., None, None]
    expected = (peak * np.exp(-8 * ((columns - x) ** 2 + (rows - y) ** 2) / diameter**2)).sum(-1)
    np.testing.assert_allclose(frames, np.moveaxis(expected, -1, 0), atol=1e-3)


@pytest.mark.parametrize(
    ("platform", "side", "expected"),
    [("cpu", 64, "while"), ("cuda", 64, "dot_general"), ("cuda", 256, "scatter"), ("tpu", 64, "dot_general")],
)
def test_renderer_is_selected_by_the_lowering_platform(platform, side, expected):
    render = jax.jit(jax.vmap(lambda *attributes: particles.render_particles(*attributes, side, side, radius=5)))
    program = render.trace(*np.ones((4, 2, 40), np.float32)).lower(lowering_platforms=(platform,)).as_text()
    assert [name for name in ("while", "dot_general", "scatter") if f"stablehlo.{name}" in program] == [expected]


def test_noise_is_normal_white_and_uncorrelated_between_frames_and_keys():
    noise = np.asarray(jax.jit(jax.vmap(lambda key: sample_frame_noise(key, (2, 256, 256))))(KEYS)).reshape(
        4, 256, 256
    )
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    assert (np.abs(noise) > 3).mean() == pytest.approx(2 * stats.norm.sf(3), rel=0.15)
    spectra = np.fft.fft2(noise)
    correlations = np.fft.ifft2(spectra[:, None] * spectra.conj()).real / 256**2  # of any two frames, at every lag
    correlations[range(4), range(4), 0, 0] -= 1
    assert np.abs(correlations).max() < 6 / 256  # six standard errors
