"""Settings resolved for one frame size: the device program, its shared inputs, and the labels of its fields."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from uraft_jax.calibration.scale import Calibration, calibrate_field
from uraft_jax.errors import UraftError
from uraft_jax.inference.estimator import Estimator, check_minimum_size
from uraft_jax.inference.loading import get_cached_estimator
from uraft_jax.inference.postprocessing import Postprocess, Thresholds
from uraft_jax.inference.preprocessing import Corrections, Preprocess, Region
from uraft_jax.inference.program import DeviceProgram, Estimate, SharedInputs
from uraft_jax.inference.validation import Fields
from uraft_jax.pipeline.background import STATISTICS
from uraft_jax.pipeline.inputs import FrameSize
from uraft_jax.pipeline.masks import Masks, load_masks
from uraft_jax.pipeline.settings import Settings, get_file_name
from uraft_jax.runtime.formatting import format_size
from uraft_jax.schema import Flag
from uraft_jax.version import __version__

if TYPE_CHECKING:
    import xarray as xr
    from flax import linen as nn

    from uraft_jax.calibration.dewarp import Dewarp


@dataclass(frozen=True, eq=False)
class Plan:
    """All that the pairs of an analysis share, read and checked once."""

    settings: Settings
    size: FrameSize
    region: Region
    masks: Masks
    dewarp: Dewarp | None
    calibration: Calibration
    estimator: Estimator
    backgrounds: np.ndarray | None
    """(2, y, x) float32, for frame A and for frame B."""

    @property
    def program(self) -> DeviceProgram:
        """The program for one device."""
        estimate = Estimate(self.estimator.apply, use_trace_cache=self.estimator.is_builtin)
        return DeviceProgram(Preprocess(self.region), estimate, Postprocess(self.settings.grid))

    @property
    def shared_inputs(self) -> SharedInputs:
        table, calibration = self.settings.to_table(), self.calibration  # floats: JAX would wrap large integers
        scale = calibration.pixel_size / calibration.dt if calibration.pixel_size and calibration.dt else 1.0
        thresholds = Thresholds(
            **{key: table[key] for key in ("median_test", "u_limits", "v_limits", "max_speed")},
            scales=(scale, -scale if calibration.y_axis == "up" else scale),
        )
        corrections = Corrections(self.masks.fixed, self.backgrounds, self.dewarp.map if self.dewarp else None)
        return SharedInputs(corrections, self.estimator.params, thresholds)

    def create_dataset(self, fields: Fields) -> xr.Dataset:
        """Label, calibrate and fill the program's output for one pair, and record how it was made."""
        from uraft_jax.pipeline.labels import label_field  # `estimate` imports xarray while its program loads

        settings, start = self.settings, self.program.postprocess.kept_indices.start
        corner = self.region.top + start, self.region.left + start
        field = calibrate_field(label_field(*fields, corner, self.size.shape, settings.grid), self.calibration)
        if settings.fill:
            from uraft_jax.pipeline.filling import fill_gaps

            field = fill_gaps(field, settings.fill // settings.grid)
        if self.dewarp is not None:  # in place: `assign_attrs` would copy the labels, which are this call's own
            field.attrs.update(target_dots=self.dewarp.dot_count, target_residual_px=self.dewarp.residual)
        field.attrs.update(
            model=self.estimator.name,
            weights_hash=self.estimator.weights_hash,
            settings=json.dumps(settings.to_table()),
            package_version=__version__,
        )
        return field

    def create_failed_dataset(self) -> xr.Dataset:
        """Create the field of a pair that could not be read. Every field has its coordinates and attributes."""
        shape = [len(range(side)[self.program.postprocess.kept_indices]) for side in self.region.shape]
        missing, flags = np.full(shape, np.nan, np.float32), np.full(shape, Flag.FAILED, np.uint8)
        return self.create_dataset(Fields._make([missing, missing, missing, flags]))


def create_plan(
    settings: Settings,
    size: FrameSize,
    network: nn.Module | None = None,
    compute_backgrounds: Callable[[str], np.ndarray] | None = None,
) -> Plan:
    """Load and check all that `settings` names, for frames of `size`.

    Args:
        settings, size: the analysis and its frames.
        network: the user's Flax module, if `settings.model` holds its weights.
        compute_backgrounds: maps "min" or "mean" to that statistic of a recording; None without a recording.

    Raises:
        UraftError: if a setting or a file is wrong, or does not suit the frames.
    """
    region, masks, dewarp = (
        _resolve_region(settings, size),
        load_masks(settings, size),
        _fit_target(settings, size),
    )
    calibration = settings.parse_calibration(dewarp.pixels_per_dot if dewarp else 1.0)
    estimator = get_cached_estimator(settings.model, settings.options, network)
    backgrounds = _load_backgrounds(settings, size, compute_backgrounds)
    return Plan(settings, size, region, masks, dewarp, calibration, estimator, backgrounds)


def _resolve_region(settings: Settings, size: FrameSize) -> Region:
    height, width = size.shape
    roi = (0, 0, width, height) if settings.roi is None else tuple(map(int, settings.roi))
    if len(roi) != 4 or not (0 <= roi[0] < roi[2] <= width and 0 <= roi[1] < roi[3] <= height):
        raise UraftError(f"roi must be left, top, right, bottom within {format_size(size.shape)}; got {roi}")
    region = Region(*roi)
    check_minimum_size(region.shape, size.name if settings.roi is None else "roi")
    if settings.grid > (max_grid := min(region.shape) // 2):
        raise UraftError(f"grid must be at most {max_grid} for {format_size(region.shape)}; got {settings.grid}")
    return region


def _fit_target(settings: Settings, size: FrameSize) -> Dewarp | None:
    if settings.target is None:
        return None
    from uraft_jax.calibration.dewarp import fit_dewarp

    image = np.asarray(size.load(settings.target, "the target"))
    return fit_dewarp(image, get_file_name(settings.target) or "the target")


def _load_backgrounds(
    settings: Settings, size: FrameSize, compute_backgrounds: Callable[[str], np.ndarray] | None
) -> np.ndarray | None:
    if settings.background is None:
        return None
    if (name := get_file_name(settings.background)) not in STATISTICS:
        return np.array([size.load(settings.background, "the background")] * 2, np.float32)
    if compute_backgrounds is None:
        raise UraftError(f"background={name!r} needs a recording; for a pair or a batch, give a background image")
    return compute_backgrounds(str(name))
