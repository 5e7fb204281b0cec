import numpy as np
import pytest
import xarray as xr

from uraft_jax.calibration.scale import Calibration, calibrate_field
from uraft_jax.pipeline.labels import label_field
from uraft_jax.schema import Flag, get_pixel_attributes

MISSING_FLAGS = (Flag.MASKED | Flag.NO_PARTICLES | Flag.FAILED).value


@pytest.fixture
def create_result():
    """Creates a result from (y, x) or (time, y, x) arrays in pixels with y down, with 0.01 s between pairs.

    Further keywords are further variables of the schema, such as `w` and `p`.
    """

    def create(u, v, flags=0, pixel_size=None, dt=None, y_axis=None, **variables):
        flags, u, v, *arrays = map(
            np.array, np.broadcast_arrays(np.uint8(flags), *map(np.float32, (u, v, *variables.values())))
        )
        if u.ndim == 3:
            fields = [
                create(
                    *(u[index], v[index], flags[index], pixel_size, dt, y_axis),
                    **{name: array[index] for name, array in zip(variables, arrays, strict=True)},
                )
                for index in range(len(u))
            ]
            time = ("time", 0.01 * np.arange(len(u)), {"long_name": "time", "units": "s"})
            return xr.concat(fields, "time").assign_coords(time=time)
        u, v, uncertainty, *arrays = (
            np.where(flags & MISSING_FLAGS, np.nan, array) for array in (u, v, np.full_like(u, 0.01), *arrays)
        )
        field = label_field(u, v, uncertainty, flags)
        for name, array in zip(variables, arrays, strict=True):
            field[name] = ("y", "x"), array, get_pixel_attributes(name)
        return calibrate_field(field, Calibration.parse(pixel_size, dt, y_axis))

    return create
