"""Statistics of a result with a third component `w` and a pressure `p`."""

import numpy as np
import pytest

from uraft_jax.analysis.stats.collect import statistics
from uraft_jax.schema import Flag

ROW, COLUMN = np.mgrid[:6, :32].astype(float)
UNIT_SCALE = {"pixel_size": "1m", "dt": "1s"}  # so that calibration only flips y
PHASE = 2 * np.pi * np.arange(32)[:, None, None] / 8 + 0 * ROW  # 12.5 Hz


def test_means_and_six_stresses_match_numpys_covariance_of_the_valid_samples(create_result):
    rng = np.random.default_rng(0)
    u, v, w, p = np.einsum("ij,jtyx->ityx", rng.normal(size=(4, 4)), rng.normal(1, 1, (4, 20, 2, 3)))
    is_rejected = rng.random(u.shape) < 0.3
    stats = statistics(create_result(u, v, Flag.OUTLIER * is_rejected, **UNIT_SCALE, w=w, p=p))
    for index in np.ndindex(2, 3):
        samples = np.stack([u, -v, w, p])[:, ~is_rejected[:, *index], *index]
        covariance, count = np.cov(samples[:3], bias=True), samples.shape[1]
        expected = dict(zip("uvwp", samples.mean(axis=1), strict=True))
        expected |= {"uvw"[i] + "uvw"[j]: covariance[i, j] for i in range(3) for j in range(i, 3)}
        expected |= {"tke": covariance.trace() / 2, "uncertainty": np.sqrt(covariance.trace() / 3 / (count - 1))}
        assert {name: float(stats[name][index]) for name in expected} == pytest.approx(expected, abs=1e-5)
    assert [stats[name].units for name in ("w", "p", "vw")] == ["m/s", "Pa", "m2/s2"]
    assert stats.tke.long_name == "turbulent kinetic energy"


@pytest.mark.parametrize(("min_samples", "expected"), [(1, 5), (3, np.nan)])
def test_pressure_is_averaged_where_it_exists_and_its_gaps_leave_the_vectors_alone(
    create_result, min_samples, expected
):
    u, p = (np.array(values)[:, None, None] + 0 * ROW for values in ([1, 2, 3, 6], [np.nan, 4, 6, np.nan]))
    stats = statistics(create_result(u, 0, p=p), min_samples=min_samples)
    np.testing.assert_array_equal(stats.p, np.full(ROW.shape, expected))
    assert (stats.u == 3).all() and (stats["count"] == 4).all()


def test_gradients_are_in_plane(create_result):
    stats = statistics(create_result(ROW, -COLUMN, **UNIT_SCALE, w=7 * COLUMN + 5 * ROW))
    np.testing.assert_allclose([stats.vorticity, stats.divergence, stats.q], [2 + 0 * ROW, 0 * ROW, 1 + 0 * ROW])
    assert stats.divergence.long_name == "in-plane divergence"


def test_profiles_cover_w_p_and_their_stresses(create_result):
    series = create_result(np.cos(PHASE), 0, w=COLUMN + 2 * np.cos(PHASE), p=3 * COLUMN)
    stats = statistics(series, profile=(2, 1, 6, 1))
    expected = {"w": np.arange(2, 7), "p": 3 * np.arange(2, 7), "ww": 2, "uw": 1, "vw": 0}
    for name, values in expected.items():
        np.testing.assert_allclose(stats[f"profile_{name}"], values, atol=1e-5, err_msg=name)


def test_spectra_of_w_and_p_peak_at_their_waves_and_integrate_to_their_variances(create_result):
    phase = PHASE - 2 * np.pi * COLUMN / 8
    series = create_result(0, 0, 0, "1mm", "1ms", w=2 * np.sin(phase), p=4 * np.sin(2 * phase))
    stats = statistics(series, spectrum="x", probe=(0.01, 0.002))
    for name, harmonic, variance in [("w", 1, 2), ("p", 2, 8)]:
        spatial, temporal = stats[f"spectrum_{name}"], stats[f"probe_{name}"]
        assert [spatial.idxmax(), temporal.idxmax()] == pytest.approx([125 * harmonic, 12.5 * harmonic])
        integrals = spatial.integrate("wavenumber"), temporal.integrate("frequency")
        assert integrals == pytest.approx((variance, variance), rel=1e-3)
    assert (stats.probe_w.units, stats.probe_p.units) == ("(m/s)2/(Hz)", "(Pa)2/(Hz)")


@pytest.mark.filterwarnings("error")
def test_pressure_with_too_many_gaps_has_nan_spectra_and_the_components_keep_theirs(create_result):
    wave = np.sin(PHASE - 2 * np.pi * COLUMN / 8)
    stats = statistics(create_result(wave, 0, p=np.where(COLUMN < 16, np.nan, 1)), spectrum="x", probe=(1, 1))
    assert stats.spectrum_p.isnull().all() and stats.probe_p.isnull().all()
    assert [stats.spectrum_u.idxmax(), stats.probe_u.idxmax()] == pytest.approx([1 / 8, 12.5])


def test_pod_matches_the_svd_of_three_components_and_ignores_the_pressure(create_result):
    rng = np.random.default_rng(0)
    data = (rng.normal(size=(12, 8)) * 0.7 ** np.arange(8)) @ rng.normal(size=(8, 3 * ROW.size))
    u, v, w = data.reshape(12, 3, *ROW.shape).swapaxes(0, 1)
    stats = statistics(create_result(u, v, w=w, p=rng.normal(0, 1000, u.shape)), pod=3)
    left_vectors, singular_values, right_vectors = np.linalg.svd(data - data.mean(0), full_matrices=False)
    np.testing.assert_allclose(stats.pod_energy, singular_values[:3] ** 2 / (singular_values**2).sum(), rtol=1e-4)
    modes = np.stack([stats.pod_u, stats.pod_v, stats.pod_w], 1).reshape(3, -1)
    expected = (left_vectors * singular_values)[:, :3] @ right_vectors[:3]
    np.testing.assert_allclose(stats.pod_coefficient.data @ modes, expected, atol=1e-3)
