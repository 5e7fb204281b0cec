"""`uraft_jax.estimate`: two frames in, a labelled field out."""

from __future__ import annotations  # or `inspect.signature` would look for xarray

from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from flax import linen as nn

from uraft_jax.inference.preprocessing import Pairs
from uraft_jax.pipeline.executor import stack_pairs
from uraft_jax.pipeline.inputs import FrameSize, load_image
from uraft_jax.pipeline.plan import create_plan
from uraft_jax.pipeline.settings import ARRAY_NAME, Image, Settings, get_file_name

if TYPE_CHECKING:
    import xarray as xr


def estimate(
    frame_a: Image,
    frame_b: Image,
    model: str | Path = "compact",
    *,
    network: nn.Module | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Measure the displacement of the particles from `frame_a` to `frame_b`, with a vector for every pixel.

    Args:
        frame_a, frame_b: (y, x) or (y, x, colour) arrays on any intensity scale, or paths of image files.
        model: the name of a shipped model, or the path of a weights file.
        network: your own Flax module, if `model` holds its weights.
        settings: the options of `uraft analyze`, as keywords. The usual ones are `mask`, an array or a
            file whose non-zero (white) pixels are excluded, and `pixel_size` and `dt` with their units, such
            as "0.05mm" and "100us", which give velocities in m/s with y up instead of pixels with y down.

    Returns:
        `u`, `v`, `uncertainty` (one sigma of a component) and `flags` (0 is a valid vector), each (y, x), at
        the midpoint between the frames. Masked and particle-free pixels are NaN. The arrays may be
        read-only views of JAX's buffers: to write into them, take `field.copy(deep=True)`.

    Raises:
        UraftError: if an input or a setting is wrong.
    """
    checked_settings = Settings(model, **settings)
    pixels_a = load_image(frame_a, "frame A")
    size = FrameSize(pixels_a.shape, get_file_name(frame_a) or "frame A")
    pixels_b = size.load(frame_b, "frame B")
    plan = create_plan(checked_settings, size, network)
    plan.masks.check_count(frame_count=2, pair_count=1)
    pairs = stack_pairs([Pairs(pixels_a, pixels_b, plan.masks.read_union(plan.masks.moving))])
    fields = plan.program(plan.shared_inputs, pairs, during_compilation=_warm_up_xarray)
    field = plan.create_dataset(jax.copy_to_host_async(fields))
    field.attrs.update(frame_a=get_file_name(frame_a) or ARRAY_NAME, frame_b=get_file_name(frame_b) or ARRAY_NAME)
    return field


def _warm_up_xarray() -> None:
    """Import xarray and create a dataset, which takes longer than measuring a megapixel."""
    from uraft_jax.pipeline.labels import label_field

    label_field(*np.zeros((4, 2, 2)))
