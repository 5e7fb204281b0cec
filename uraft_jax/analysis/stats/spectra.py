"""One-sided power spectral densities, scaled so that each integrates to its variable's variance.

A scalar can have gaps where the vectors have none. If it has too many, its spectrum is NaN and the others remain.
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy import signal

from uraft_jax.analysis.field import get_grid_spacing
from uraft_jax.analysis.flags import stack_samples
from uraft_jax.analysis.snapshots import count_snapshots, get_time_unit, iterate_snapshots
from uraft_jax.analysis.stats.moments import compute_fluctuations
from uraft_jax.analysis.stats.profiles import locate_point
from uraft_jax.errors import UraftError
from uraft_jax.schema import get_measured_variables

_MIN_VALID_FRACTION = 0.8  # of a line or a time series; the other values are interpolated
_SEGMENT_LENGTH = 256  # samples per transform in Welch's method
_MIN_PAIR_COUNT = 8


def compute_spatial_spectra(result: xr.Dataset, mean: xr.Dataset, axis: str) -> xr.Dataset:
    """Compute Hann periodograms along an axis, averaged over grid lines and time.

    Args:
        result: a series, whose fluctuations are about `mean`, or one field, whose are about each line's own mean.
        mean: the (y, x) mean field.
        axis: "x" or "y".

    Returns:
        `spectrum_NAME` (wavenumber) for each component and scalar. Wavenumbers are cycles per unit length.

    Raises:
        UraftError: if no line has enough valid vectors.
    """
    names, has_fluctuations = get_measured_variables(result), count_snapshots(result) > 1
    totals, line_counts = np.zeros((len(names), result.sizes[axis] // 2 + 1)), np.zeros(len(names))
    sampling_rate = 1 / abs(get_grid_spacing(result, axis))
    for field in iterate_snapshots(result[[*names, "flags"]]):
        values = compute_fluctuations(field, mean, names) if has_fluctuations else stack_samples(field, names)
        for index, lines in enumerate(values if axis == "x" else values.swapaxes(1, 2)):
            usable_lines = lines[_compute_finite_fraction(lines) >= _MIN_VALID_FRACTION]
            if usable_lines.size:
                wavenumbers, density = signal.periodogram(_interpolate_gaps(usable_lines), sampling_rate, "hann")
                totals[index] += density.sum(axis=0)
                line_counts[index] += len(usable_lines)
    if not line_counts[0]:
        raise UraftError(
            f"spectrum={axis!r} requires a line with {_MIN_VALID_FRACTION:.0%} valid vectors; the result has none"
        )
    densities = totals / np.where(line_counts, line_counts, np.nan)[:, None]
    attributes = {"long_name": f"cycles per length along {axis}", "units": f"1/{result.x.units}"}
    return _label_spectra("spectrum", result, densities, xr.Variable("wavenumber", wavenumbers, attributes))


def compute_temporal_spectra(result: xr.Dataset, point: Sequence[float]) -> xr.Dataset:
    """Compute the spectra in time at one grid point, by Welch's method.

    Args:
        result: a (time, y, x) series.
        point: x, y in the units of the result's axes. The nearest grid point is used.

    Returns:
        `probe_NAME` (frequency) for each component and scalar, and the attributes `probe_x` and `probe_y`.

    Raises:
        UraftError: if the series is too short, or the point is outside the field or has too few valid vectors.
    """
    if (pair_count := count_snapshots(result)) < _MIN_PAIR_COUNT:
        raise UraftError(f"probe requires at least {_MIN_PAIR_COUNT} pairs; got {pair_count}")
    column, row = locate_point(result, point, "probe").round().astype(int)
    names, times = get_measured_variables(result), result.time.data
    probe = result[[*names, "flags"]].isel(x=column, y=row).compute()
    samples = stack_samples(probe, names)
    # Pairs that the camera dropped are absent from the time axis, and are gaps like any rejected vector.
    interval = np.quantile(np.diff(times), 0.5, method="lower")
    time_indices = np.round((times - times[0]) / interval).astype(int)
    values = np.full((len(names), time_indices[-1] + 1), np.nan, samples.dtype)
    values[:, time_indices] = samples
    valid_fractions = _compute_finite_fraction(values)
    is_usable = valid_fractions >= _MIN_VALID_FRACTION
    if not is_usable[0]:
        raise UraftError(
            f"probe ({point[0]:g}, {point[1]:g}) is valid at only {valid_fractions[0]:.0%} of the times; "
            f"expected at least {_MIN_VALID_FRACTION:.0%}"
        )
    frequencies, usable_densities = signal.welch(
        _interpolate_gaps(values[is_usable]), 1 / interval, nperseg=min(_SEGMENT_LENGTH, values.shape[1])
    )
    densities = np.full((len(names), len(frequencies)), np.nan, usable_densities.dtype)
    densities[is_usable] = usable_densities
    units = "Hz" if get_time_unit(result) == "s" else f"1/{get_time_unit(result)}"
    coordinate = xr.Variable("frequency", frequencies, {"long_name": "frequency", "units": units})
    spectra = _label_spectra("probe", result, densities, coordinate)
    return spectra.assign_attrs(probe_x=float(probe.x), probe_y=float(probe.y))


def _compute_finite_fraction(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values).mean(axis=-1)


def _interpolate_gaps(values: np.ndarray) -> np.ndarray:
    """Overwrite the NaNs in each row of `values` by linear interpolation, and return `values`."""
    indices = np.arange(values.shape[-1])
    for row in np.flatnonzero(np.isnan(values).any(axis=-1)):
        is_finite = np.isfinite(values[row])
        values[row] = np.interp(indices, indices[is_finite], values[row][is_finite])
    return values


def _label_spectra(prefix: str, result: xr.Dataset, densities: np.ndarray, coordinate: xr.Variable) -> xr.Dataset:
    """Label the rows of `densities`, which are those of the measured variables of `result`."""
    variables = {}
    for name, density in zip(get_measured_variables(result), densities, strict=True):
        units = f"({result[name].units})2/({coordinate.attrs['units']})"
        variables[f"{prefix}_{name}"] = (
            coordinate.dims,
            density,
            {"long_name": "power spectral density", "units": units},
        )
    return xr.Dataset(variables, coords={coordinate.dims[0]: coordinate})
