"""The inference core: any model as a pure function from batches of frames to flagged vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from uraft_jax.contracts import Prediction
from uraft_jax.errors import UraftError
from uraft_jax.inference.validation import Fields, flag_vectors
from uraft_jax.models.weights import Params
from uraft_jax.ops.anchor import convert_anchor
from uraft_jax.ops.batching import map_samples
from uraft_jax.ops.intensity import fill_masked_pixels, scale_to_unit_range
from uraft_jax.runtime.formatting import format_size

MIN_SIDE = 16
"""The minimum height and width of a frame, in pixels."""

Pixels = np.ndarray | Array
Model = Callable[[Params, Array, Array], Prediction]
"""Hashable. Maps its weights and two frames (1, y, x, 1), with intensities from 0 to 1, to a prediction."""


@dataclass(frozen=True, eq=False)
class Estimator:
    """A model with its weights, as `uraft_jax.load_estimator` returns it."""

    name: str
    """The shipped name, or the path of the weights file."""
    weights_hash: str
    """The SHA-256 of the weights file; empty for `cross-correlation`."""
    params: Params
    """The weights, as a tree of JAX arrays."""
    apply: ApplyModel
    """The pure function `apply(params, frames_a, frames_b, mask=None)`."""
    is_builtin: bool = False
    """True if all of the model's code is in this package, so that its trace can be cached on disk."""


@dataclass(frozen=True)
class ApplyModel:
    """The `apply` of an `Estimator`. Equal models compare equal, and so share their compiled programs."""

    model: Model

    def __call__(self, params: Params, frames_a: Pixels, frames_b: Pixels, mask: Pixels | None = None) -> Fields:
        """Measure the displacement from each of `frames_a` to the same index of `frames_b`.

        The function is pure, and works under `jax.jit`, `jax.vmap`, `jax.shard_map` and `jax.grad`. Each pair's
        field depends on that pair alone.

        Args:
            params: the estimator's `params`, or a tree of the same structure.
            frames_a, frames_b: (batch, y, x) intensities of any real dtype, gain and offset.
            mask: (y, x) or (batch, y, x), non-zero on the pixels to exclude.

        Returns:
            `u`, `v`, `uncertainty` and `flags`, each (batch, y, x). A pair with a NaN or infinite pixel outside
            the mask has no valid vector.

        Raises:
            UraftError: if a rank, shape or dtype is wrong.
        """
        frames_a, frames_b = _convert_frames(frames_a, "frames_a"), _convert_frames(frames_b, "frames_b")
        shape = frames_a.shape
        if frames_b.shape != shape:
            raise UraftError(f"frames_b has shape {frames_b.shape}; expected that of frames_a, {shape}")
        if mask is not None and np.shape(mask) not in (shape, shape[1:]):
            raise UraftError(f"mask has shape {np.shape(mask)}; expected {shape[1:]} or {shape}")
        # A mask keeps its type up to the comparison, since JAX would narrow 64-bit values.
        mask = None if mask is None else (mask if isinstance(mask, Array) else np.asarray(mask)) != 0
        with jax.enable_x64(False):  # the models are float32, whatever the caller's setting
            return _estimate_pairs(self.model, params, frames_a, frames_b, mask)


def check_minimum_size(shape: tuple[int, ...], name: str) -> None:
    """Refuse a (y, x) `shape` that is too small for an estimator. `name` starts the message."""
    if min(shape) < MIN_SIDE:
        raise UraftError(f"{name}: {format_size(shape)} is below the minimum of {MIN_SIDE} x {MIN_SIDE} px")


def to_device_dtype(pixels: Pixels) -> Pixels:
    """Return `pixels`, or a float32 copy if JAX would refuse their byte order or wrap their 64-bit integers."""
    if isinstance(pixels, np.ndarray) and (pixels.itemsize > 4 or not pixels.dtype.isnative):
        return pixels.astype(np.float32)
    return pixels


def normalise_frames(frames: Array, visible: Array | None) -> Array:
    """Fill the pixels of (batch, y, x, 1) `frames` where `visible` is 0, and scale each frame from 0 to 1."""
    return scale_to_unit_range(frames if visible is None else fill_masked_pixels(frames, visible))


def _convert_frames(frames: Any, name: str) -> Array:
    if not isinstance(frames, np.ndarray | Array):
        raise UraftError(f"{name} has type {type(frames).__name__}; expected a NumPy or JAX array")
    if frames.ndim != 3 or not len(frames):
        remedy = f"; for one pair, pass {name}[None]" if frames.ndim == 2 else ""
        raise UraftError(f"{name} has shape {frames.shape}; expected (batch, y, x) with batch >= 1{remedy}")
    if frames.dtype.kind not in "bui" and not jnp.issubdtype(frames.dtype, jnp.floating):
        raise UraftError(f"{name} has dtype {frames.dtype}; expected real numbers")
    check_minimum_size(frames.shape[1:], name)
    return jnp.asarray(to_device_dtype(frames)).astype(
        jnp.float32
    )  # on the device, and one program for all dtypes


@partial(jax.jit, static_argnums=0)
def _estimate_pairs(model: Model, params: Params, frames_a: Array, frames_b: Array, mask: Array | None) -> Fields:
    masks = None if mask is None else jnp.broadcast_to(mask, frames_a.shape)
    return map_samples(partial(_estimate_pair, model), params, (frames_a, frames_b, masks))


def _estimate_pair(model: Model, params: Params, pair: tuple[Array, Array, Array | None]) -> Fields:
    """Run `model` on frame A, frame B and the mask of one pair, each (y, x), and validate its field."""
    frame_a, frame_b, mask = pair
    visible = None if mask is None else (~mask)[None, ..., None].astype(jnp.float32)
    a, b = (normalise_frames(frame[None, ..., None], visible) for frame in (frame_a, frame_b))
    prediction = model(params, a, b)
    flow = convert_anchor(prediction.flow, prediction.anchor, "midpoint")
    fields = flag_vectors(a, b, flow, prediction.uncertainty, jnp.ones_like(a) if visible is None else visible)
    return jax.tree.map(lambda array: array[0], fields)
