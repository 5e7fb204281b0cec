"""MATLAB files as PIVlab saves them, and NetCDF files as pivpy reads them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from uraft_jax.analysis.field import get_first_component
from uraft_jax.calibration.scale import orient_field
from uraft_jax.schema import Flag, get_measured_variables

_PIVLAB_MASKED, _PIVLAB_VALID, _PIVLAB_REJECTED = 0.0, 1.0, 2.0


def write_matlab(field: xr.Dataset, path: Path) -> None:
    """Write a (y, x) field with y down, and each component and scalar as `NAME_original`."""
    from scipy.io import savemat

    field = orient_field(field, "down")
    flags = field["flags"].data
    x, y = np.meshgrid(field.x.data, field.y.data)
    vector_types = np.select(
        [flags & Flag.MASKED.value != 0, flags == 0], [_PIVLAB_MASKED, _PIVLAB_VALID], _PIVLAB_REJECTED
    )
    contents = {
        "x": x,
        "y": y,
        **{f"{name}_original": field[name].data.astype(float) for name in get_measured_variables(field)},
        "typevector_original": vector_types,
        "units": f"[{field.x.units}] respectively [{get_first_component(field).units}]",
    }
    with path.open("wb") as file:
        savemat(file, contents)


def write_pivpy_netcdf(fields: Iterable[xr.Dataset], times: Sequence[float], path: Path) -> None:
    """Write the components, the scalars and the validity `chc` of (y, x) fields as (y, x, t) variables.

    `pivpy.io.read_piv` loads only the in-plane components and `chc`; `xarray.open_dataset` loads all.
    """
    import h5netcdf

    with h5netcdf.File(path, "w") as file:
        for index, unsorted_field in enumerate(fields):
            field = unsorted_field.sortby("y")
            measured_names = get_measured_variables(field)
            arrays = {name: field[name] for name in measured_names} | {"chc": field["flags"] == 0}
            if index == 0:
                coordinates = {"y": field.y.data, "x": field.x.data, "t": np.array(times, float)}
                file.dimensions = {name: len(values) for name, values in coordinates.items()}
                file.attrs["delta_t"] = field.attrs.get("dt_s", 1.0)
                for name, values in coordinates.items():
                    file.create_variable(name, (name,), data=values)
                for name, array in arrays.items():  # one chunk per time, or each would be scattered over the file
                    file.create_variable(name, tuple(coordinates), np.float32, chunks=(*array.shape, 1))
                for name in ("x", "y", *measured_names):
                    file.variables[name].attrs["units"] = field[name].units
            for name, array in arrays.items():
                file.variables[name][:, :, index] = array.data.astype(np.float32)
