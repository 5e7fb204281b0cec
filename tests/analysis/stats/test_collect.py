"""Each statistic on a flow with a known solution."""

import tracemalloc

import numpy as np
import pytest

from uraft_jax import UraftError
from uraft_jax.analysis.stats.collect import statistics
from uraft_jax.cli.main import main
from uraft_jax.io.results import read_result, write_result
from uraft_jax.schema import Flag

ROW, COLUMN = np.mgrid[:12, :32].astype(float)
X, Y = COLUMN, 11 - ROW
UNIT_SCALE = {"pixel_size": "1m", "dt": "1s"}  # so that calibration only flips y
PHASE = 2 * np.pi * np.arange(32)[:, None, None] / 8 + 0 * ROW  # 12.5 Hz


def test_stresses_of_an_oscillation(create_result):
    stats = statistics(create_result(100 + 2 * np.cos(PHASE), 1 + np.cos(PHASE + np.pi / 3), **UNIT_SCALE))
    expected = {"u": 100, "v": -1, "uu": 2, "vv": 0.5, "uv": -0.5, "tke": 1.25, "count": 32}
    for name, value in (expected | {"uncertainty": np.sqrt(1.25 / 31)}).items():
        np.testing.assert_allclose(stats[name], value, rtol=1e-5, err_msg=name)
    assert (stats.uu.units, stats.vorticity.units) == ("m2/s2", "1/s")


@pytest.mark.parametrize(("include", "mean"), [(None, 1.5), ("filled", 3), ("doubtful", 25)])
def test_mean_skips_masked_failed_and_flagged_samples(create_result, include, mean):
    flags = np.array([Flag.FAILED, 0, 0, Flag.MASKED, Flag.OUTLIER | Flag.FILLED, Flag.OUTLIER])[:, None, None]
    flags = np.where(COLUMN < 2, Flag.MASKED, flags)
    stats = statistics(create_result(np.array([50, 1, 2, 70, 6, 91])[:, None, None], 0, flags), include=include)
    np.testing.assert_array_equal(stats.u, np.where(COLUMN < 2, np.nan, mean))
    np.testing.assert_array_equal(stats.flags, np.where(COLUMN < 2, Flag.MASKED, 0))


def test_missing_mean_is_not_marked_as_filled(create_result):
    stats = statistics(create_result(1, 1, [(Flag.OUTLIER | Flag.FILLED) * (ROW < 3)] * 2))
    np.testing.assert_array_equal(stats.u.isnull(), ROW < 3)
    np.testing.assert_array_equal(stats.flags, Flag.OUTLIER * (ROW < 3))


def test_grid_point_with_too_few_samples_has_no_mean(create_result):
    stats = statistics(create_result(1, 1, [0 * ROW, Flag.POOR_MATCH * (ROW < 3)]), min_samples=2)
    np.testing.assert_array_equal(stats.u.isnull(), ROW < 3)


@pytest.mark.parametrize("smooth", [0, 2])
@pytest.mark.parametrize(
    ("u", "v", "expected"),
    [
        pytest.param(-Y, X, (2, 0, 0, 0, 1), id="rotation"),
        pytest.param(X, -Y, (0, 0, 0, 2, -1), id="stagnation point"),
        pytest.param(3 * Y, 0, (-3, 0, 1.5, 3, 0), id="shear"),
        pytest.param(X, Y, (0, 2, 0, 2, -1), id="source"),
    ],
)
def test_gradients_with_y_up_ignore_an_outlier(create_result, u, v, expected, smooth):
    is_outlier = (ROW == 5) & (COLUMN == 9)
    stats = statistics(
        create_result(u + 99 * is_outlier, -v, Flag.OUTLIER * is_outlier, "2mm", "1s"), smooth=smooth
    )
    for name, value in zip(("vorticity", "divergence", "shear_strain", "strain_rate", "q"), expected, strict=True):
        assert stats[name].isnull().sum() <= 5
        assert abs(stats[name] - value).max() < 1e-4, name


def test_profile_of_a_linear_field_along_a_slanted_line(create_result):
    stats = statistics(create_result(1 + X + 10 * Y, 0, **UNIT_SCALE), profile=(2, 1, 10, 7))
    np.testing.assert_allclose(stats.distance, np.arange(11))
    np.testing.assert_allclose(stats.profile_u, 13 + 6.8 * np.arange(11), rtol=1e-6)


def test_spectra_of_a_travelling_wave_peak_at_it_and_integrate_to_its_variance(create_result):
    flags = np.zeros(PHASE.shape, np.uint8)
    flags[:, 0] = Flag.MASKED
    wave = create_result(5 + 2 * np.sin(PHASE - 2 * np.pi * COLUMN / 8), 0, flags, "1mm", "1ms")
    stats = statistics(wave, spectrum="x", probe=(0.01, 0.005))
    assert stats.spectrum_u.idxmax() == pytest.approx(125)  # a wavelength of 8 mm
    assert stats.probe_u.idxmax() == pytest.approx(12.5)
    assert stats.spectrum_u.integrate("wavenumber") == pytest.approx(2, rel=1e-3)
    assert stats.probe_u.integrate("frequency") == pytest.approx(2, rel=1e-3)
    assert statistics(wave, spectrum="y").spectrum_u.max() < 1e-10


def test_dropped_pairs_do_not_shift_the_frequencies(create_result):
    series = create_result(np.sin(PHASE), 0).drop_isel(time=[1, 20])
    assert statistics(series, probe=(1, 1)).probe_u.idxmax() == pytest.approx(12.5)
    with pytest.raises(UraftError, match="only 50% of the times"):
        statistics(series.isel(time=np.r_[:8, -8:0]), probe=(1, 1))


def test_pod_matches_a_full_singular_value_decomposition(create_result):
    rng = np.random.default_rng(0)
    data = (rng.normal(size=(40, 30)) * 0.8 ** np.arange(30)) @ rng.normal(size=(30, 2 * ROW.size)) + 3
    stats = statistics(create_result(*data.reshape(40, 2, *ROW.shape).swapaxes(0, 1)), pod=3)
    left_vectors, singular_values, right_vectors = np.linalg.svd(data - data.mean(0), full_matrices=False)
    np.testing.assert_allclose(stats.pod_energy, singular_values[:3] ** 2 / (singular_values**2).sum(), rtol=1e-4)
    modes = np.stack([stats.pod_u, stats.pod_v], 1).reshape(3, -1)
    expected = (left_vectors * singular_values)[:, :3] @ right_vectors[:3]
    np.testing.assert_allclose(stats.pod_coefficient.data @ modes, expected, atol=1e-3)


@pytest.mark.slow
def test_command_streams_a_series_far_larger_than_its_memory(create_result, tmp_path):
    snapshot = create_result(np.ones((1, 64, 64)), 0)
    series = snapshot.isel(time=np.zeros(400, int)).assign_coords(
        time=("time", np.arange(400.0), snapshot.time.attrs)
    )
    series.u[::2] = 3
    write_result(series, tmp_path / "run.nc")
    tracemalloc.start()
    assert main(["stats", str(tmp_path / "run.nc")]) == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < series.u.nbytes / 2
    assert (read_result(tmp_path / "run-stats.nc").uu == 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"profile": (0, 0, 90, 0)}, "outside the field, which spans x 0 to 31"),
        ({"probe": (1, 1)}, "at least 8 pairs"),
        ({"pod": 3}, "at most 2 modes"),
        ({"pod": 1}, "do not fluctuate"),
    ],
)
def test_invalid_request_is_refused(create_result, options, message):
    with pytest.raises(UraftError, match=message):
        statistics(create_result([X, X, X], 0), **options)


def test_statistics_never_replace_their_own_input(create_result, tmp_path, capsys):
    write_result(create_result(X, Y), tmp_path / "run.nc")
    assert main(["stats", str(tmp_path / "run.nc"), "-o", str(tmp_path / "run.nc"), "--overwrite"]) == 1
    assert "input itself" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"pod": 500}, {"smooth": -1}, {"profile": (1, 1, 1, 1)}])
def test_invalid_argument_is_refused_before_the_series_is_read(create_result, monkeypatch, options):
    monkeypatch.setattr(
        "uraft_jax.analysis.stats.collect.compute_moments", lambda *_: pytest.fail("the series was read")
    )
    with pytest.raises(UraftError):
        statistics(create_result([X, Y, X], 0), **options)


def test_pod_of_fewer_vectors_than_pairs_holds_all_the_energy(create_result):
    stats = statistics(create_result(*np.random.default_rng(0).normal(size=(2, 21, 2, 2))), pod=8)
    assert float(stats.pod_energy.sum()) == pytest.approx(1, rel=1e-5)
