"""Labelling of derived arrays with the long names and units of the schema."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from uraft_jax.schema import Variable


def label_values(
    field: xr.Dataset, values: np.ndarray, variable: Variable, dims: Sequence[str] = ("y", "x")
) -> xr.Variable:
    """Label `values` as float32 data of `variable`, in the unit system of `field`."""
    return xr.Variable(dims, values.astype(np.float32), variable.get_attributes(field.attrs["quantity"]))
