import numpy as np
import xarray as xr

from uraft_jax.io.results import read_result
from uraft_jax.io.series_file import allocate_series, count_field_bytes, get_field_arrays, read_field, write_field

DTYPES = {"u": "f4", "v": "f4", "w": "f4", "p": "f8", "uncertainty": "f4", "flags": "u1"}
VALUES = np.random.default_rng(0).uniform(0, 200, (len(DTYPES), 4, 3, 5))
SERIES = xr.Dataset(
    {
        name: (("time", "y", "x"), values.astype(dtype), {"long_name": f"variable {name}"})
        for (name, dtype), values in zip(DTYPES.items(), VALUES, strict=True)
    },
    coords={"time": np.arange(4.0), "y": np.arange(3.0), "x": np.arange(5.0), "frame_a": ("time", list("abcd"))},
)


def test_every_variable_of_the_template_is_written_in_any_time_order(tmp_path):
    path, template = tmp_path / "series.nc", SERIES.isel(time=0, drop=True)
    offsets = allocate_series(SERIES.drop_vars(DTYPES), template, path)
    for index in (2, 0, 3, 1):
        write_field(path, offsets, index, get_field_arrays(SERIES.isel(time=index), template))

    result = read_result(path)
    xr.testing.assert_identical(result, SERIES.assign_attrs(format="uraft-result", format_version=1))
    assert {name: variable.dtype for name, variable in result.items()} == DTYPES
    np.testing.assert_equal(
        read_field(path, offsets, 2, template), {name: SERIES[name].data[2] for name in DTYPES}
    )
    assert count_field_bytes(template) == 3 * 5 * (4 * 4 + 8 + 1)
