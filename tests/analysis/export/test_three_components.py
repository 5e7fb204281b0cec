"""Exports of a calibrated 3 x 4 field with a third component `w` and a pressure `p`."""

import csv
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy.io import loadmat

from uraft_jax.analysis.export.files import export
from uraft_jax.analysis.stats.collect import statistics

INDEX = np.arange(12.0).reshape(3, 4)
PIXEL_VALUES = {"u": 1 + INDEX, "v": 20 + INDEX, "w": 40 + INDEX, "p": 60 + INDEX}
# One pixel is 2 m/s, and y is up. The rows are in the image's order.
EXPECTED = {"u": 2 * (1 + INDEX), "v": -2 * (20 + INDEX), "w": 2 * (40 + INDEX), "p": 4 * (60 + INDEX)}
assert_close = np.testing.assert_allclose


@pytest.fixture
def field(create_result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return create_result(**PIXEL_VALUES, pixel_size="2mm", dt="1ms")


def read_csv(path):
    header, *rows = csv.reader(Path(path).read_text().splitlines())
    return dict(zip(header, np.array(rows, float).T, strict=True))


def test_csv_has_a_column_with_units_for_each(field):
    columns = read_csv(*export(field, "a.csv"))
    for header in ("u [m/s]", "v [m/s]", "w [m/s]", "p [Pa]"):
        assert_close(columns[header], EXPECTED[header[0]].ravel())


def test_matlab_file_has_each_and_negates_only_v(field):
    loaded = loadmat(*export(field, "a.mat"))
    for name, values in (EXPECTED | {"v": -EXPECTED["v"]}).items():
        assert_close(loaded[f"{name}_original"], values, err_msg=name)


@pytest.mark.peers
def test_vtk_reads_w_as_the_third_component_and_p_as_a_scalar(field):
    reader = pytest.importorskip("vtkmodules.vtkIOXML").vtkXMLImageDataReader()
    reader.SetFileName(*export(field, "a.vti"))
    reader.Update()
    points = reader.GetOutput().GetPointData()
    actual = [(*points.GetVectors().GetTuple(index), points.GetArray("p").GetValue(index)) for index in range(12)]
    assert_close(actual, np.transpose([values[::-1].ravel() for values in EXPECTED.values()]))
    assert not points.HasArray("w")


@pytest.mark.peers
def test_vtk_reads_each_from_the_tecplot_file(field):
    reader = pytest.importorskip("vtkmodules.vtkIOGeometry").vtkTecplotReader()
    reader.SetFileName(*export(field, "a.dat"))
    reader.Update()
    points = reader.GetOutput().GetBlock(0).GetPointData()
    for name, values in EXPECTED.items():
        assert_close([points.GetArray(name).GetValue(index) for index in range(12)], values[::-1].ravel())
    assert Path("a.dat").read_text().startswith('TITLE = "velocity in m/s, p in Pa, x and y in m, y up"')


def test_pivpy_netcdf_has_each_with_units(field):
    loaded = xr.load_dataset(*export(field, "a.nc"))
    for name, values in EXPECTED.items():
        assert_close(loaded[name][..., 0], values[::-1], err_msg=name)
    assert (loaded.w.units, loaded.p.units) == ("m/s", "Pa")


@pytest.mark.peers
def test_pivpy_still_reads_the_in_plane_components_from_netcdf(field):
    loaded = pytest.importorskip("pivpy.io").read_piv(*export(field, "a.nc"))
    assert_close([loaded.u[..., 0], loaded.v[..., 0]], [EXPECTED["u"][::-1], EXPECTED["v"][::-1]])


@pytest.mark.parametrize("suffix", [".txt", ".vec"])
def test_formats_with_fixed_columns_equal_those_of_the_planar_field(field, suffix):
    (actual,), (expected,) = export(field, f"a{suffix}"), export(field.drop_vars(["w", "p"]), f"b{suffix}")
    assert actual.read_bytes() == expected.read_bytes()


def test_tables_have_a_column_for_each(create_result, tmp_path):
    u, v, w, p = np.random.default_rng(0).normal(size=(4, 3, 4, 8))
    stats = statistics(create_result(u, v, w=w, p=p), profile=(0, 1, 7, 1), spectrum="x")
    profile = read_csv(*export(stats, tmp_path / "profile.csv", table="profile"))
    assert_close([profile["w [px]"], profile["p [kg/m3 px2]"]], [w[:, 1].mean(0), p[:, 1].mean(0)], atol=1e-6)
    spectrum = read_csv(*export(stats, tmp_path / "spectrum.csv", table="spectrum"))
    assert [header.split()[0] for header in spectrum] == ["wavenumber", "u", "v", "w", "p"]
