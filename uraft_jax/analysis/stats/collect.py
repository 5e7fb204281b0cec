"""`uraft_jax.statistics`: the mean field of a result, merged with the requested profiles, spectra and modes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import xarray as xr

from uraft_jax.analysis.flags import Include, include_vectors
from uraft_jax.analysis.snapshots import count_snapshots
from uraft_jax.analysis.stats.gradients import add_gradients, check_smoothing
from uraft_jax.analysis.stats.moments import compute_moments
from uraft_jax.analysis.stats.pod import check_mode_count, compute_pod
from uraft_jax.analysis.stats.profiles import compute_profiles, locate_endpoints
from uraft_jax.errors import UraftError
from uraft_jax.io.results import ensure_open_result


def statistics(
    result: xr.Dataset | str | Path,
    *,
    include: Include = None,
    min_samples: int = 1,
    smooth: float = 0.0,
    profile: Sequence[float] | None = None,
    spectrum: Literal["x", "y"] | None = None,
    probe: Sequence[float] | None = None,
    pod: int = 0,
) -> xr.Dataset:
    """Compute the mean of a result's valid vectors, its Reynolds stresses and the gradients of the mean.

    Args:
        result: a (time, y, x) series or a (y, x) field, or the path of its file.
        include: "filled" also counts the filled vectors, and "doubtful" every vector that has a value.
        min_samples: a grid point with fewer samples is NaN.
        smooth: the sigma, in pixels, of a Gaussian filter over the gradients.
        profile: x0, y0, x1, y1 of a line along which to sample every map, in the units of x and y.
        spectrum: the axis along which to compute spatial spectra.
        probe: x, y of the grid point at which to compute temporal spectra, in the units of x and y.
        pod: the number of modes of the proper orthogonal decomposition.

    Returns:
        A (y, x) field, which can be plotted and exported, in the units of `result`. It has the mean of each
        component and scalar, `uncertainty`, `flags`, `count`, the stresses (three for two components, six for
        three), `tke` and the gradients; and on request `profile_*`, `spectrum_*`, `probe_*` and `pod_*`.

    Raises:
        UraftError: if an argument is out of range, `result` already holds statistics, or it has too few samples
            for a requested quantity.
    """
    if min_samples < 1:
        raise UraftError(f"min_samples must be at least 1; got {min_samples}")
    if spectrum not in (None, "x", "y"):
        raise UraftError(f"spectrum must be 'x' or 'y'; got {spectrum!r}")
    options = {"min_samples": min_samples, "smooth": smooth, "profile": profile, "spectrum": spectrum}
    options |= {"probe": probe, "pod": pod}
    with ensure_open_result(result) as opened:
        source = include_vectors(opened, include)
        if "statistics" in source.attrs:
            raise UraftError("result already holds statistics; expected a result of `uraft analyze`")
        # Validate the arguments before the long pass over the series.
        check_smoothing(source, smooth)
        if profile is not None:
            locate_endpoints(source, profile)
        if pod:
            check_mode_count(source, pod)
        requested = []
        if probe is not None or spectrum:
            from uraft_jax.analysis.stats import spectra  # SciPy's signal module is slow to import
        if probe is not None:
            requested.append(spectra.compute_temporal_spectra(source, probe))
        mean = add_gradients(compute_moments(source, min_samples), smooth)
        if profile is not None:
            requested.append(compute_profiles(mean, profile))
        if spectrum:
            requested.append(spectra.compute_spatial_spectra(source, mean, spectrum))
        if pod:
            requested.append(compute_pod(source, mean, pod))
        merged = xr.merge([mean, *requested], join="exact", compat="equals", combine_attrs="no_conflicts")
        return merged.assign_attrs(statistics=json.dumps(options, default=list), pairs=count_snapshots(source))
