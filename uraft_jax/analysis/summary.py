"""One-line summaries of results and statistics, with warnings about the experiment."""

import numpy as np
import xarray as xr

from uraft_jax.analysis.field import compute_in_plane_speed, compute_speed
from uraft_jax.analysis.flags import select_samples
from uraft_jax.analysis.snapshots import count_snapshots, is_series, subsample_snapshots
from uraft_jax.calibration.scale import get_pixel_speed
from uraft_jax.runtime.formatting import format_pair_count
from uraft_jax.schema import Flag, is_planar

_MIN_DISPLACEMENT, _MAX_DISPLACEMENT = 0.5, 24.0  # pixels, for the 99th percentile
_RECOMMENDATION = "aim for 4 to 8 px"
_MAX_POOR_MATCH_FRACTION = 0.3


def summarise_result(result: xr.Dataset) -> list[str]:
    """Summarise a measured field or series.

    Displacements are in-plane, since that is the motion that the choice of dt must suit.

    Args:
        result: a (y, x) field or a (time, y, x) series.

    Returns:
        A line with the size, the fraction of valid vectors and their range; then one line for each warning.
    """
    size = f"{result.sizes['x']} x {result.sizes['y']} vectors"
    if is_series(result):
        size = f"{format_pair_count(count_snapshots(result))} of {size}"
    valid_count, poor_match_count, unmasked_count = _count_flags(result)
    line = f"{size}, {valid_count / max(unmasked_count, 1):.1%} valid"
    if unmasked_count < result["flags"].size:
        line += " outside the mask"
    speeds = [select_samples(field, compute_in_plane_speed(field)) for field in subsample_snapshots(result)]
    displacements = np.concatenate(speeds) / get_pixel_speed(result)
    if not displacements.size:
        return [line, "check that the frames show the same particles, and that dt is not too long"]

    low, median, high = np.percentile(displacements, [1, 50, 99])
    prefix = "" if is_planar(result) else "in-plane "
    line += f"; {prefix}displacement {low:.3g} to {high:.3g} px, median {median:.3g} px"
    lines = [line + (f" ({median * get_pixel_speed(result):.3g} m/s)" if result.quantity == "velocity" else "")]
    if high < _MIN_DISPLACEMENT:
        lines.append(
            f"dt looks too short: 99% of displacements are under {_MIN_DISPLACEMENT} px; {_RECOMMENDATION}"
        )
    elif high > _MAX_DISPLACEMENT:
        lines.append(f"dt looks too long: displacements exceed {_MAX_DISPLACEMENT:g} px; {_RECOMMENDATION}")
    if (
        poor_match_fraction := poor_match_count / max(valid_count + poor_match_count, 1)
    ) > _MAX_POOR_MATCH_FRACTION:
        lines.append(
            f"{poor_match_fraction:.0%} of the vectors match poorly: dt may be too long, "
            "the pairing wrong or the seeding too sparse"
        )
    return lines


def summarise_statistics(stats: xr.Dataset) -> str:
    """Summarise a result of `statistics` in one line: its coverage, its sample counts and its mean speeds."""
    speed, counts = compute_speed(stats), stats["count"].data
    speeds = select_samples(stats, speed)
    line = f"mean of {format_pair_count(stats.pairs)} at {speeds.size / counts.size:.1%} of the grid points"
    if not speeds.size:
        return line
    median, high = np.percentile(speeds, [50, 99])
    return (
        f"{line}, median of {np.median(counts[counts > 0]):.0f} samples; "
        f"median {speed.long_name} {median:.3g}, 99% under {high:.3g} {speed.units}"
    )


def _count_flags(result: xr.Dataset) -> np.ndarray:
    """Count the valid, the poorly matched and the unmasked vectors."""
    counts = np.zeros(3, np.int64)
    variable = result["flags"].variable
    for snapshot in variable if variable.ndim == 3 else [variable]:
        flags = snapshot.to_numpy()
        flagged_count, poor_match_count, masked_count = (
            np.count_nonzero(flags & int(bits)) for bits in (255, Flag.POOR_MATCH, Flag.MASKED)
        )
        counts += flags.size - flagged_count, poor_match_count, flags.size - masked_count
    return counts
