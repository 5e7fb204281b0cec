import h5py
import numpy as np
import pytest
import xarray as xr

from uraft_jax import UraftError
from uraft_jax.io.results import read_result, write_result

U = np.array([[1, 2, np.nan], [4, 5, 6]], np.float32)
FIELD = xr.Dataset(
    dict.fromkeys(("u", "v", "uncertainty"), (("y", "x"), U, {"units": "m/s"}))
    | {"flags": (("y", "x"), np.isnan(U).astype(np.uint8))},
    coords={"y": [0.5, 0.0], "x": [0.0, 0.5, 1.0]},
    attrs={"frame_a": "é ü.tif"},
)


@pytest.fixture
def path(tmp_path):
    write_result(FIELD, tmp_path / "field.nc")
    return tmp_path / "field.nc"


def test_result_round_trips_with_its_format_attributes(path):
    actual = read_result(path)
    xr.testing.assert_identical(actual, FIELD.assign_attrs(format="uraft-result", format_version=1))
    assert (actual.u.dtype, actual["flags"].dtype) == (np.float32, np.uint8)


def test_additional_variables_round_trip(path):
    field = FIELD.assign(w=(("y", "x"), -U, {"units": "m/s"}), p=(("y", "x"), np.float64(U) / 3, {"units": "Pa"}))
    write_result(field, path)
    xr.testing.assert_identical(read_result(path), field.assign_attrs(format="uraft-result", format_version=1))


def test_result_opens_while_a_notebook_has_it_open(path):
    with xr.open_dataset(path, engine="h5netcdf"):
        np.testing.assert_array_equal(read_result(path).u, U)


def test_failed_write_keeps_the_old_file_and_leaves_nothing_else(path):
    before = path.read_bytes()
    with pytest.raises(TypeError):
        write_result(FIELD.assign_attrs(unwritable={}), path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


def test_other_file_types_are_rejected(path):
    FIELD.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(UraftError, match="not a result of"):
        read_result(path)
    path.write_text("x,y,u,v")
    with pytest.raises(UraftError, match="not a NetCDF-4 file"):
        read_result(path)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (FIELD[["u"]], "variable v is missing"),
        (FIELD.isel(x=0), r"variable u has shape \(2,\); expected"),
        (FIELD.isel(y=[0]), r"variable u has shape \(1, 3\); expected"),
    ],
    ids=["u", "column", "row"],
)
def test_selection_that_is_not_a_field_is_rejected(path, selection, message):
    write_result(selection, path)
    with pytest.raises(UraftError, match=message):
        read_result(path)


def test_result_opens_with_a_fixed_length_format_attribute(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format"] = np.bytes_(b"uraft-result")
    np.testing.assert_array_equal(read_result(path).u, U)
