"""The first and second moments of a series: the mean field and the Reynolds stresses."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import xarray as xr

from uraft_jax.analysis.flags import get_sample_mask, stack_samples
from uraft_jax.analysis.snapshots import iterate_snapshots
from uraft_jax.analysis.stats.labels import label_values
from uraft_jax.errors import UraftError
from uraft_jax.schema import (
    Flag,
    describe_statistics,
    get_components,
    get_measured_variables,
    get_scalars,
    get_stress_components,
)


def compute_moments(result: xr.Dataset, min_samples: int = 1) -> xr.Dataset:
    """Compute the means and the Reynolds stresses from the samples of a result.

    Args:
        result: a (time, y, x) series or a (y, x) field.
        min_samples: a grid point with fewer samples is NaN, and has all the flags that its other vectors had.

    Returns:
        A (y, x) field with the mean of each component and scalar, `flags` and the variables of
        `describe_statistics`. Its `uncertainty` is the standard error of a mean component. A scalar is averaged
        over the samples at which it is finite.

    Raises:
        UraftError: if every pair failed.
    """
    fields = _iterate_successful_snapshots(result)
    if (first_field := next(fields, None)) is None:
        raise UraftError("every pair of the result failed, so it has no statistics")
    sums = _Sums(first_field)
    for field in chain([first_field], fields):
        sums.add_field(field)

    def mask_small_counts(count: np.ndarray) -> np.ndarray:
        return np.where(count >= min_samples, count, np.nan)

    count = mask_small_counts(sums.count)
    means = {name: total / count for name, total in sums.components.items()}
    means |= {name: total / mask_small_counts(sums.scalar_counts[name]) for name, total in sums.scalars.items()}
    stresses, trace = {}, np.zeros(count.shape)
    for name, (first, second) in get_stress_components(result).items():
        stresses[name] = np.where(count > 1, sums.products[name] / count - means[first] * means[second], np.nan)
        if first == second:
            stresses[name] = np.maximum(stresses[name], 0)
            trace += stresses[name]
    # A few samples can agree by chance, so the vectors' own uncertainties set a lower bound.
    variance = trace / len(sums.components)
    means["uncertainty"] = np.sqrt(np.fmax(variance / np.maximum(count - 1, 1), sums.squared_sigma / count**2))
    flags = np.where(sums.count >= min_samples, 0, np.where(sums.flags, sums.flags, Flag.POOR_MATCH.value))

    frame_names = {
        key: str(first_field[key].item()) for key in ("frame_a", "frame_b") if key in first_field.coords
    }
    template = first_field[[*get_measured_variables(result), "uncertainty", "flags"]].reset_coords(drop=True)
    data = {name: values.astype(np.float32) for name, values in means.items()} | {"flags": flags.astype(np.uint8)}
    mean, variables = template.assign_attrs(frame_names).copy(data=data), describe_statistics(result)
    mean["count"] = ("y", "x"), sums.count, variables["count"].get_attributes(mean.attrs["quantity"])
    second_moments = stresses | {"tke": trace / 2}
    return mean.assign(
        {name: label_values(mean, values, variables[name]) for name, values in second_moments.items()}
    )


def compute_fluctuations(field: xr.Dataset, mean: xr.Dataset, names: Sequence[str]) -> np.ndarray:
    """Subtract `mean` from the variables `names`. Returns (name, y, x), NaN where a vector is not a sample."""
    return stack_samples(field, names) - np.stack([mean[name].data for name in names])


class _Sums:
    """Running (y, x) sums over samples. Float64 holds the products of float32 values without loss."""

    def __init__(self, field: xr.Dataset) -> None:
        shape = field["flags"].shape
        self.components = {name: np.zeros(shape) for name in get_components(field)}
        self.products = {name: np.zeros(shape) for name in get_stress_components(field)}
        self.scalars = {name: np.zeros(shape) for name in get_scalars(field)}
        self.scalar_counts = {name: np.zeros(shape, np.int32) for name in self.scalars}
        self.squared_sigma = np.zeros(shape)
        self.count = np.zeros(shape, np.int32)
        self.flags = np.zeros(shape, np.uint8)

    def add_field(self, field: xr.Dataset) -> None:
        is_sample = get_sample_mask(field)
        values = {
            name: np.where(is_sample, field[name].data, np.float64(0))
            for name in (*self.components, "uncertainty")
        }
        for name, total in self.components.items():
            total += values[name]
        for name, (first, second) in get_stress_components(field).items():
            self.products[name] += values[first] * values[second]
        for name, total in self.scalars.items():
            has_value = is_sample & np.isfinite(field[name].data)
            total += np.where(has_value, field[name].data, 0)
            self.scalar_counts[name] += has_value
        self.squared_sigma += np.fmax(values["uncertainty"] ** 2, 0)  # a filled vector's uncertainty is NaN
        self.count += is_sample
        self.flags |= field["flags"].data & ~np.uint8(Flag.FILLED.value)  # a missing mean is not a filled one


def _iterate_successful_snapshots(result: xr.Dataset) -> Iterator[xr.Dataset]:
    return (field for field in iterate_snapshots(result) if not (field["flags"].data & Flag.FAILED.value).all())
