"""Figures other than a single map: the displacement histogram, profiles, spectra and POD modes."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from uraft_jax.analysis.field import compute_speed, get_first_component, select_vectors
from uraft_jax.analysis.flags import select_samples, stack_samples
from uraft_jax.analysis.plot.maps import compute_scale_limit, draw_map, draw_vectors, format_label
from uraft_jax.analysis.snapshots import subsample_snapshots
from uraft_jax.calibration.scale import get_pixel_speed
from uraft_jax.errors import UraftError
from uraft_jax.schema import IN_PLANE_COMPONENTS, get_components, get_scalars, get_stress_components

_MAX_DRAWN_MODES = 5
_MODE_ARROW_COUNT = 20


def create_histogram_figure(result: xr.Dataset) -> Figure:
    """Plot the samples' displacements in pixels, and their fractional parts, which peak locking makes uneven."""
    components = get_components(result)
    blocks = [
        stack_samples(field, components).reshape(len(components), -1) for field in subsample_snapshots(result)
    ]
    samples = np.concatenate(blocks, axis=1)
    samples = samples[:, np.isfinite(samples).all(axis=0)] / get_pixel_speed(result)
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    displacement_axes, fraction_axes = figure.subplots(1, 2, width_ratios=[2, 1])
    low, high = np.percentile(samples, [0.1, 99.9]) if samples.size else np.zeros(2)
    for name, values in zip(components, samples, strict=True):
        displacement_axes.hist(values, np.linspace(low - 0.5, high + 0.5, 161), histtype="step", label=name)
        if name in IN_PLANE_COMPONENTS:  # there are no pixels along z to lock to
            fraction_axes.hist(values - values.round(), np.linspace(-0.5, 0.5, 21), histtype="step")
    displacement_axes.set(xlabel=f"displacement (px), y {result.y_axis}", ylabel="vectors sampled")
    fraction_axes.set(xlabel="subpixel displacement (px)", xlim=(-0.5, 0.5))
    displacement_axes.legend(frameon=False)
    return figure


def create_profile_figure(stats: xr.Dataset) -> Figure:
    """Plot the mean components with their standard error, the Reynolds stresses, and each mean scalar."""
    _require_dimension(stats, "distance", "profile", "--profile")
    stresses, scalars = get_stress_components(stats), get_scalars(stats)
    first_stress = stats[f"profile_{next(iter(stresses))}"]
    has_stresses = bool(first_stress.notnull().any())
    panel_count = 1 + has_stresses + len(scalars)
    figure = Figure(figsize=(6.5, 1.6 + 2.2 * panel_count), layout="constrained")
    panels = figure.subplots(panel_count, sharex=True, squeeze=False)[:, 0]
    for name in get_components(stats):
        values, error = stats[f"profile_{name}"], stats.profile_uncertainty
        panels[0].plot(stats.distance, values, label=name)
        panels[0].fill_between(stats.distance, values - error, values + error, alpha=0.25, linewidth=0)
    panels[0].set_ylabel(format_label(get_first_component(stats), f"mean {stats.quantity}"))
    if has_stresses:
        for name, (first, second) in stresses.items():
            panels[1].plot(stats.distance, stats[f"profile_{name}"], label=f"{first}'{second}'")
        panels[1].set_ylabel(format_label(first_stress, "Reynolds stress"))
    for panel, name in zip(panels[1 + has_stresses :], scalars, strict=True):
        panel.plot(stats.distance, stats[f"profile_{name}"], label=name)
        panel.set_ylabel(format_label(stats[name], f"mean {stats[name].long_name}"))
    x, y = stats.profile_x.data, stats.profile_y.data
    panels[-1].set_xlabel(f"distance from ({x[0]:g}, {y[0]:g}) to ({x[-1]:g}, {y[-1]:g}) ({stats.x.units})")
    for panel in panels:
        panel.legend(frameon=False)
    return figure


def create_spectrum_figure(stats: xr.Dataset) -> Figure:
    """Plot the spatial spectra, the probe's, or both: one row for the components and one for each scalar."""
    prefixes = [prefix for prefix in ("spectrum", "probe") if f"{prefix}_{IN_PLANE_COMPONENTS[0]}" in stats]
    if not prefixes:
        _require_dimension(stats, "wavenumber", "spectrum", "--spectrum or --probe")
    groups = [get_components(stats), *((name,) for name in get_scalars(stats))]
    figure = Figure(figsize=(5.5 * len(prefixes), 4 * len(groups)), layout="constrained")
    for panels, names in zip(figure.subplots(len(groups), len(prefixes), squeeze=False), groups, strict=True):
        for panel, prefix in zip(panels, prefixes, strict=True):
            _draw_spectra(panel, {name: stats[f"{prefix}_{name}"] for name in names})
    return figure


def create_pod_figure(stats: xr.Dataset) -> Figure:
    """Plot each mode's energy fraction, and the first modes as in-plane arrows over their full magnitude."""
    _require_dimension(stats, "mode", "pod", "--pod")
    mode_count = min(stats.sizes["mode"], _MAX_DRAWN_MODES)
    row_count, aspect = mode_count // 2 + 1, np.clip(stats.sizes["y"] / stats.sizes["x"], 0.4, 1.3)
    figure = Figure(figsize=(11, row_count * (3.9 * aspect + 0.9)), layout=ConstrainedLayoutEngine(w_pad=0.15))
    energy_axes, *panels = (figure.add_subplot(row_count, 2, index + 1) for index in range(mode_count + 1))
    energy_axes.bar(stats["mode"], 100 * stats.pod_energy)
    energy_axes.set(xlabel="mode", ylabel="energy fraction (%)")
    energy_axes.locator_params(axis="x", integer=True)
    for index, panel in enumerate(panels):
        # A mode has unit norm, so its rms coefficient gives it the amplitude and units that it has in the flow.
        amplitude = float(np.sqrt((stats.pod_coefficient[:, index] ** 2).mean()))
        components = {name: amplitude * stats[f"pod_{name}"].data[index] for name in get_components(stats)}
        mode = select_vectors(stats).copy(data=components | {"flags": stats["flags"].data})
        speed = compute_speed(mode)
        max_speed = compute_scale_limit(select_samples(mode, speed))
        draw_map(panel, speed, (0, max_speed))
        draw_vectors(panel, mode, max_speed, _MODE_ARROW_COUNT)
        panel.set_title(f"mode {index + 1}: {float(stats.pod_energy[index]):.1%}")
    return figure


def _draw_spectra(axes: Axes, spectra: dict[str, xr.DataArray]) -> None:
    for name, spectrum in spectra.items():
        density = spectrum[1:]  # a logarithmic axis has no zero
        axes.loglog(density[density.dims[0]], density.where(density > 0), label=name)
    axes.set(xlabel=format_label(density[density.dims[0]]), ylabel=format_label(density))
    axes.legend(frameon=False)


def _require_dimension(stats: xr.Dataset, dimension: str, kind: str, option: str) -> None:
    if dimension not in stats.dims:
        raise UraftError(f"kind={kind!r} requires a result of `uraft stats` with {option}")
