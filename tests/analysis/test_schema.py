"""The schema, and that a scalar needs nothing but an entry in it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy.io import loadmat

import uraft_jax
from uraft_jax.calibration.scale import Calibration, calibrate_field
from uraft_jax.io.results import read_result, write_result
from uraft_jax.schema import VARIABLES, Dimension, Role, Variable, get_components, get_measured_variables

RELEASED_RESULTS = Path(__file__).parents[1] / "fixtures" / "results" / "v1"


def test_components_and_measured_variables_are_those_that_the_field_has(create_result):
    planar = create_result(np.ones((2, 3)), 1)
    assert get_components(planar) == get_measured_variables(planar) == ("u", "v")
    stats = uraft_jax.statistics(create_result(np.ones((2, 3)), 1, p=1, w=1))
    assert get_components(stats) == ("u", "v", "w")
    assert get_measured_variables(stats) == ("u", "v", "w", "p")


def test_calibrating_statistics_equals_the_statistics_of_the_calibrated_series(create_result):
    """This checks the dimension and the parity of every derived variable."""
    u, v, w, p = np.random.default_rng(0).normal(size=(4, 6, 5, 7))
    series, calibration = create_result(u, v, w=w, p=p), Calibration.parse("3mm", "2ms")
    actual = calibrate_field(uraft_jax.statistics(series), calibration)
    expected = uraft_jax.statistics(calibrate_field(series, calibration))
    assert list(actual) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, atol=1e-5 * float(abs(array).max()), err_msg=name)
        assert actual[name].attrs.get("units") == array.attrs.get("units"), name


def test_planar_statistics_have_the_released_variables_units_and_values():
    expected = read_result(RELEASED_RESULTS / "statistics.nc")
    options = {"profile": (0.002, 0.001, 0.018, 0.001), "spectrum": "x", "probe": (0.01, 0.005), "pod": 1}
    actual = uraft_jax.statistics(RELEASED_RESULTS / "series.nc", **options)
    assert [(name, array.dtype, array.attrs.get("units")) for name, array in actual.items()] == [
        (name, array.dtype, array.attrs.get("units")) for name, array in expected.items()
    ]
    xr.testing.assert_allclose(actual, expected)


def test_one_entry_carries_a_new_scalar_through_calibration_statistics_plots_and_exports(
    create_result, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    dimension = Dimension("px", "m/s2", length_exponent=1, time_exponent=-2)
    entry = Variable("acceleration along y", Role.SCALAR, dimension, is_signed=True, is_odd_in_y=True)
    monkeypatch.setitem(VARIABLES, "ay", entry)

    oscillation = np.sin(2 * np.pi * np.arange(16) / 4)[:, None, None] + np.zeros((4, 6))  # 25 Hz
    write_result(create_result(oscillation, 0, 0, "2mm", "1ms", ay=3 + oscillation), "run.nc")
    stats = uraft_jax.statistics("run.nc", profile=(0, 0, 0.01, 0), spectrum="x", probe=(0, 0), pod=1)
    expected = -3 * 2e-3 / 1e-3**2
    for name in ("ay", "profile_ay"):
        np.testing.assert_allclose(stats[name], expected, 1e-6)
    assert stats.probe_ay.idxmax() == pytest.approx(25)
    assert stats.spectrum_ay.units == "(m/s2)2/(1/m)"

    (image,) = uraft_jax.plot(stats, kind="ay").axes[0].images
    assert image.get_clim() == pytest.approx((expected, -expected))
    assert image.colorbar.ax.get_ylabel() == "acceleration along y (m/s\N{SUPERSCRIPT TWO})"
    assert uraft_jax.plot(stats, kind="profile").axes[-1].get_ylabel().startswith("mean acceleration along y")

    for name in ("a.csv", "a.mat", "a.nc", "a.dat", "a.vti"):
        uraft_jax.export(stats, name)
    assert Path("a.csv").read_text().startswith("x [m],y [m],u [m/s],v [m/s],ay [m/s2],uncertainty")
    np.testing.assert_allclose(loadmat("a.mat")["ay_original"], -expected, 1e-6)  # y is down there
    np.testing.assert_allclose(xr.load_dataset("a.nc").ay, expected, 1e-6)
    assert 'VARIABLES = "x", "y", "u", "v", "ay"' in Path("a.dat").read_text()
    assert b'Name="ay"' in Path("a.vti").read_bytes()


def test_stats_plot_and_export_do_not_import_jax(tmp_path):
    commands = [
        ["stats", str(RELEASED_RESULTS / "series.nc"), "-o", "stats.nc"],
        ["plot", "stats.nc"],
        ["export", "stats.nc", "-o", "stats.csv"],
    ]
    code = f"import sys; from uraft_jax.cli.main import main; print(*map(main, {commands}), 'jax' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.splitlines()[-1] == "0 0 0 False"
