"""A 3 x 4 field, u = 1 + x + 10 y and v = 2 (down) in pixels, with one masked and one rejected vector."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.io import loadmat

from uraft_jax import UraftError
from uraft_jax.analysis.export.files import export
from uraft_jax.analysis.stats.collect import statistics
from uraft_jax.cli.main import main
from uraft_jax.io.results import write_result
from uraft_jax.schema import Flag

Y, X = np.mgrid[:3, :4]
FLAGS = np.zeros((3, 4), np.uint8)
FLAGS[0, 1], FLAGS[2, 3] = Flag.MASKED, Flag.OUTLIER
U = np.where(FLAGS == Flag.MASKED, np.nan, 1 + X + 10 * Y)
V = 2 + 0 * U
VALID = FLAGS == 0
assert_close = np.testing.assert_allclose


@pytest.fixture(params=["pixels", "metres"])
def field(request, create_result, tmp_path, monkeypatch):
    """In metres, y is up and every value is scaled by 0.001."""
    monkeypatch.chdir(tmp_path)
    return create_result(U, V, FLAGS, *(("1mm", "1s") if request.param == "metres" else ()))


def get_expected_values(field):
    """Return the scale, and the expected u, v and validity with y ascending in the result's own axes."""
    return (1e-3, 1e-3 * U[::-1], -1e-3 * V[::-1], VALID[::-1]) if field.y_axis == "up" else (1, U, V, VALID)


def test_csv_has_units_and_every_value(field):
    export(field, "é f.csv")
    header, *rows = Path("é f.csv").read_text().splitlines()
    length, speed = field.x.units, field.u.units
    assert header == f"x [{length}],y [{length}],u [{speed}],v [{speed}],uncertainty [{speed}],flags"
    x, y, u, v, _, flags = np.loadtxt(rows, delimiter=",").T.reshape(6, 3, 4)
    assert_close([x[0], u[1], v[1]], [field.x, field.u[1], field.v[1]], 1e-7)
    assert_close(y[:, 0], field.y)
    np.testing.assert_array_equal(flags, FLAGS)


@pytest.mark.peers
def test_openpiv_text_is_what_openpiv_itself_saves(field):
    tools = pytest.importorskip("openpiv.tools")
    scale = get_expected_values(field)[0]
    x, y, u, v = tools.transform_coordinates(X + 0.5, Y + 0.5, np.nan_to_num(U), np.nan_to_num(V))
    tools.save("expected.txt", *(scale * array for array in (x, y, u, v)), ~VALID, np.isnan(U), fmt="%.9g")
    export(field, "actual.txt")
    assert Path("actual.txt").read_text().startswith("# x\ty\tu\tv\tflags\tmask\n")
    assert_close(np.loadtxt("actual.txt"), np.loadtxt("expected.txt"), 1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*non-interactive")
@pytest.mark.peers
def test_openpiv_draws_the_valid_vectors_right_and_down(field):
    tools = pytest.importorskip("openpiv.tools")
    from matplotlib.figure import Figure

    export(field, "actual.txt")
    axes = Figure().subplots()
    tools.display_vector_field("actual.txt", ax=axes, show_invalid=False)
    (arrows,) = axes.collections
    assert_close([arrows.U, arrows.V], get_expected_values(field)[0] * np.array([U[VALID], -V[VALID]]), 1e-6)


def test_dense_coordinates_keep_their_spacing(create_result, tmp_path):
    export(create_result(np.ones((2, 12000)), 0, 0, "13.7um", "1s"), tmp_path / "a.txt")
    assert_close(np.diff(np.loadtxt(tmp_path / "a.txt")[:12000, 0]), 13.7e-6, 1e-4)


@pytest.mark.parametrize("name", ["a.vec", "a.nc"])
@pytest.mark.peers
def test_pivpy_reads_values_and_validity(field, name):
    io = pytest.importorskip("pivpy.io")
    export(field, name)
    loaded, (scale, u, v, valid) = io.read_piv(name), get_expected_values(field)
    assert loaded.u.dims == ("y", "x", "t")
    assert_close(loaded.y, scale * np.arange(3), atol=1e-12)
    np.testing.assert_array_equal(loaded.chc[..., 0], valid)
    assert_close([loaded.u.data[valid, 0], loaded.v.data[valid, 0]], [u[valid], v[valid]], 1e-6)


@pytest.mark.peers
def test_pivpy_netcdf_holds_a_whole_series_and_its_dt(create_result, tmp_path):
    io = pytest.importorskip("pivpy.io")
    export(create_result([U, 2 * U], V, FLAGS, "1mm", "1ms"), tmp_path / "a.nc")
    loaded = io.read_piv(tmp_path / "a.nc")
    assert (loaded.delta_t, list(loaded.t.data), list(loaded.u.data[-1, 0])) == (1e-3, [0, 0.01], [1, 2])


def test_matlab_file_has_y_down_and_pivlabs_types(field):
    export(field, "a.mat")
    loaded, scale = loadmat("a.mat"), get_expected_values(field)[0]
    for name, expected in {"x": X, "y": Y, "u_original": U, "v_original": V}.items():
        assert_close(loaded[name], scale * expected, 1e-6, 1e-12, err_msg=name)
    assert loaded["typevector_original"].ravel().tolist() == [1, 0, *9 * [1], 2]


@pytest.mark.peers
def test_vtk_reads_positions_vectors_and_flags(field):
    xml = pytest.importorskip("vtkmodules.vtkIOXML")
    export(field, "é f.v2.vti")
    reader = xml.vtkXMLImageDataReader()
    reader.SetFileName("é f.v2.vti")
    reader.Update()
    image, (scale, u, v, valid) = reader.GetOutput(), get_expected_values(field)
    vectors, flags = (image.GetPointData().GetArray(name) for name in (field.quantity, "flags"))
    assert_close(
        [image.GetPoint(index) for index in range(12)], scale * np.c_[X.flat, Y.flat, 0 * X.ravel()], atol=1e-12
    )
    assert_close([vectors.GetTuple(index) for index in range(12)], np.c_[u.flat, v.flat, np.zeros(12)], 1e-6)
    assert [flags.GetValue(index) == 0 for index in range(12)] == valid.ravel().tolist()


def test_tecplot_has_zero_and_a_flag_for_nan(field):
    export(field, "a.dat")
    _, variables, zone, *rows = Path("a.dat").read_text().splitlines()
    assert variables == 'VARIABLES = "x", "y", "u", "v", "uncertainty", "flags", "valid"'
    assert zone == "ZONE I=4, J=3, F=POINT"
    loaded, (scale, u, v, valid) = np.loadtxt(rows).T.reshape(7, 3, 4), get_expected_values(field)
    assert_close(loaded[[0, 1, 2, 3, 6]], np.nan_to_num([scale * X, scale * Y, u, v, valid]), 1e-6, 1e-12)


def test_series_becomes_numbered_images_with_a_collection_and_requires_overwrite(
    create_result, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_result(create_result([U, U], V, FLAGS), "run.nc")
    Path("a&b_0001.vti").write_text("existing")
    assert main(["export", "run.nc", "-o", "a&b.pvd"]) == 1
    assert sorted(path.name for path in Path().iterdir()) == ["a&b_0001.vti", "run.nc"]
    assert main(["export", "run.nc", "-o", "a&b.pvd", "--overwrite"]) == 0
    entries = [
        (entry.get("timestep"), entry.get("file")) for entry in ElementTree.parse("a&b.pvd").iter("DataSet")
    ]
    assert entries == [("0.0", "a&b_0000.vti"), ("0.01", "a&b_0001.vti")]
    assert main(["export", "run.nc", "-o", "run.nc", "--overwrite"]) == 1
    assert main(["export", "run.nc", "-o", "one.csv", "--pair", "1"]) == 0
    assert Path("one.csv").exists()


def test_a_shorter_series_is_not_mixed_with_the_files_of_a_longer_one(create_result, tmp_path):
    series = create_result([U] * 3, V)
    export(series, tmp_path / "run.csv")
    with pytest.raises(UraftError, match=r"run_0002\.csv: is from a longer series"):
        export(series.isel(time=slice(2)), tmp_path / "run.csv", overwrite=True)


def test_flipping_y_negates_every_statistic_that_is_odd_in_y(create_result, tmp_path):
    u, v = np.random.default_rng(0).normal(size=(2, 5, 3, 4))
    export(statistics(create_result(u, v)), tmp_path / "flipped.csv", y_axis="up")
    export(statistics(create_result(u, v, y_axis="up")), tmp_path / "up.csv")
    assert_close(*(np.loadtxt(tmp_path / name, delimiter=",", skiprows=1) for name in ("flipped.csv", "up.csv")))


def test_profile_becomes_a_table(create_result, tmp_path):
    export(statistics(create_result(U, V), profile=(0, 1, 3, 1)), tmp_path / "a.csv", table="profile")
    header, *rows = (tmp_path / "a.csv").read_text().splitlines()
    assert header.startswith("distance [px],x [px],y [px],u [px]")
    assert np.loadtxt(rows, delimiter=",")[:, 3].tolist() == [11, 12, 13, 14]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.xlsx", {}, "must end in"),
        ("a.csv", {"format": "excel"}, "must be one of"),
        ("a.mat", {"y_axis": "up"}, "y_axis must be 'down' in matlab files; got 'up'"),
        ("a.csv", {"pair": 1}, "no pair 1"),
        ("a.csv", {"table": "pod"}, "uraft stats"),
        ("a.csv", {"table": "profile", "y_axis": "up"}, "apply to fields only"),
        ("a.csv", {"table": "profile", "pair": 0}, "apply to fields only"),
        ("a.csv", {"table": "profile", "grid": 2}, "apply to fields only"),
    ],
)
def test_invalid_request_is_refused(field, name, options, message):
    with pytest.raises(UraftError, match=message):
        export(field, name, **options)
