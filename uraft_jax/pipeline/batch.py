"""`uraft_jax.estimate_batch`: independent pairs in, one labelled (time, y, x) dataset out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr
from flax import linen as nn

from uraft_jax.errors import UraftError
from uraft_jax.inference.estimator import Pixels
from uraft_jax.inference.preprocessing import Pairs
from uraft_jax.inference.validation import Fields
from uraft_jax.io.names import escape_non_utf8
from uraft_jax.pipeline.executor import Executor
from uraft_jax.pipeline.inputs import FrameSize, load_image
from uraft_jax.pipeline.labels import create_time_axis
from uraft_jax.pipeline.plan import Plan, create_plan
from uraft_jax.pipeline.settings import ARRAY_NAME, Image, Settings, get_file_name

Images = Pixels | Sequence[Image]


def estimate_batch(
    frames_a: Images,
    frames_b: Images,
    model: str | Path = "compact",
    *,
    network: nn.Module | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Measure a batch of independent pairs, on all local devices. Field i is `estimate(frames_a[i], frames_b[i])`.

    Args:
        frames_a, frames_b: (batch, y, x) arrays of any real dtype, or lists of frames or paths, all of one size.
        model, network, settings: as for `uraft_jax.estimate`. `mask` may also be (batch, y, x), one for each pair.

    Returns:
        `u`, `v`, `uncertainty` and `flags`, each (time, y, x) and in memory. `time` is the index of the pair.

    Raises:
        UraftError: if an input or a setting is wrong. To go on past bad pairs, use `uraft_jax.analyze`.
    """
    checked_settings, pair_count = Settings(model, **settings), _count_pairs(frames_a, frames_b)
    # The executor shards batches itself, and an array that is sharded already cannot be indexed pair by pair.
    frames_a, frames_b = (np.asarray(each) if _is_sharded(each) else each for each in (frames_a, frames_b))
    size = FrameSize(load_image(frames_a[0], "frames_a[0]").shape, get_file_name(frames_a[0]) or "frames_a[0]")
    plan, pair_masks = _create_batch_plan(checked_settings, size, network, pair_count)

    def load_pair(index: int) -> Pairs:
        frame_a = size.load(frames_a[index], f"frames_a[{index}]")
        frame_b = size.load(frames_b[index], f"frames_b[{index}]")
        if pair_masks is not None:
            mask = (size.load(pair_masks[index], f"mask[{index}]") != 0) != checked_settings.invert_mask
            return Pairs(frame_a, frame_b, mask)
        files_per_pair = len(plan.masks.moving) // pair_count
        mask_files = plan.masks.moving[index * files_per_pair : (index + 1) * files_per_pair]
        return Pairs(frame_a, frame_b, plan.masks.read_union(mask_files))

    template = plan.create_failed_dataset().expand_dims(time=pair_count)
    result = template.copy(data={name: np.empty(each.shape, each.dtype) for name, each in template.items()})

    def store_fields(index: int, fields: Fields) -> None:
        for name, variable in plan.create_dataset(fields).items():
            result.variables[name].data[index] = variable.data

    Executor(plan, pair_count).measure_pairs(range(pair_count), load_pair, store_fields)
    time = create_time_axis(range(pair_count), "pair")
    return result.assign_coords(time=time, frame_a=_list_names(frames_a), frame_b=_list_names(frames_b))


def _count_pairs(frames_a: Images, frames_b: Images) -> int:
    for name, frames in (("frames_a", frames_a), ("frames_b", frames_b)):
        expected = "expected a (batch, y, x) array or a list of frames; for one pair, use `estimate`"
        if isinstance(frames, np.ndarray | jax.Array):
            if frames.ndim < 3:
                raise UraftError(f"{name} has shape {frames.shape}; {expected}")
        elif isinstance(frames, str | Path) or not hasattr(frames, "__len__"):
            raise UraftError(f"{name} has type {type(frames).__name__}; {expected}")
    if not 0 < len(frames_a) == len(frames_b):
        counts = f"frames_a has {len(frames_a)} frames and frames_b has {len(frames_b)}"
        raise UraftError(f"{counts}; expected the same number, and at least 1")
    return len(frames_a)


def _is_sharded(frames: Images) -> bool:
    return isinstance(frames, jax.Array) and len(frames.devices()) > 1


def _create_batch_plan(
    settings: Settings, size: FrameSize, network: nn.Module | None, pair_count: int
) -> tuple[Plan, Any]:
    """Return the plan, and `settings.mask` if that is an array with a mask for each pair."""
    if np.shape(settings.mask)[1:] != size.shape:  # type: ignore[arg-type]
        plan = create_plan(settings, size, network)
        plan.masks.check_count(2 * pair_count, pair_count)
        return plan, None
    if len(masks := np.asarray(settings.mask)) != pair_count:
        raise UraftError(f"mask has shape {masks.shape}; expected {size.shape} or {(pair_count, *size.shape)}")
    plan = create_plan(replace(settings, mask=None, invert_mask=False), size, network)
    return replace(plan, settings=settings), masks


def _list_names(frames: Images) -> xr.Variable:
    is_array = isinstance(frames, np.ndarray | jax.Array)  # iterating would slice it on its device
    names = [None] * len(frames) if is_array else map(get_file_name, frames)
    return xr.Variable("time", np.array([escape_non_utf8(name or ARRAY_NAME) for name in names], object))
