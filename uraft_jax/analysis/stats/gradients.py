"""Quantities derived from the in-plane velocity gradient: vorticity, divergence, strain and Q."""

from dataclasses import replace

import numpy as np
import xarray as xr

from uraft_jax.analysis.field import get_grid_spacing
from uraft_jax.analysis.flags import get_sample_mask
from uraft_jax.analysis.stats.labels import label_values
from uraft_jax.calibration.scale import get_pixel_length
from uraft_jax.errors import UraftError
from uraft_jax.schema import IN_PLANE_COMPONENTS, Flag, describe_gradients


def check_smoothing(field: xr.Dataset, smooth: float) -> None:
    """Raise `UraftError` unless `smooth` is between 0 and the frame's longer side, in pixels."""
    frame_size = max(field.attrs["frame_height_px"], field.attrs["frame_width_px"])
    if not 0 <= smooth <= frame_size:
        raise UraftError(f"smooth must be from 0 to the frame size of {frame_size} px; got {smooth}")


def add_gradients(field: xr.Dataset, smooth: float = 0.0) -> xr.Dataset:
    """Add the quantities of `describe_gradients`, by central differences of the samples and filled vectors.

    Args:
        field: a (y, x) field.
        smooth: the sigma, in pixels, of a Gaussian filter over the differences.

    Returns:
        The field with the new (y, x) variables, which are NaN beside a gap. Signs follow the field's own axes.

    Raises:
        UraftError: if `smooth` is out of range.
    """
    check_smoothing(field, smooth)
    is_usable = get_sample_mask(field) | (field["flags"].data & Flag.FILLED.value != 0)
    spacings = get_grid_spacing(field, "y"), get_grid_spacing(field, "x")
    sigma = smooth * get_pixel_length(field) / abs(spacings[1])
    du_dy, du_dx, dv_dy, dv_dx = (
        _smooth_finite_values(np.where(is_usable, derivative, np.nan), sigma)
        for name in IN_PLANE_COMPONENTS
        for derivative in np.gradient(np.where(is_usable, field[name].data, np.nan), *spacings)
    )
    shear_strain, rotation_rate = (du_dy + dv_dx) / 2, (dv_dx - du_dy) / 2
    squared_strain = du_dx**2 + dv_dy**2 + 2 * shear_strain**2
    values = {
        "vorticity": 2 * rotation_rate,
        "divergence": du_dx + dv_dy,
        "shear_strain": shear_strain,
        "strain_rate": np.sqrt(2 * squared_strain),
        "q": rotation_rate**2 - squared_strain / 2,
    }
    variables = describe_gradients(field)
    if field.attrs["y_axis"] == "down":
        variables["vorticity"] = replace(variables["vorticity"], long_name="clockwise vorticity")
    return field.assign({name: label_values(field, values[name], variables[name]) for name in variables})


def _smooth_finite_values(values: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a normalised Gaussian filter, under which regions of NaN neither grow nor shrink."""
    if not sigma:
        return values
    from scipy import ndimage  # the import takes 0.2 s, and most plots and statistics do not need it

    is_finite = np.isfinite(values)
    total, weight = (ndimage.gaussian_filter(np.where(is_finite, term, 0.0), sigma) for term in (values, 1.0))
    return total / np.where(is_finite, weight, np.nan)
