"""Interpolating and warping images. Pixel (i, j) is at x = j, y = i; positions are at least float32."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from uraft_jax.ops.cpu.barrier import jit_without_inlining
from uraft_jax.ops.filters import filter_separable
from uraft_jax.ops.fusion import fusion_barrier

Interpolation = Literal["linear", "spline"]
WeightFunction = Callable[[Array], Sequence[Array]]
"""Maps the fractional part of a position to the weights of an even number of pixels around it."""
_TRUNCATION = 4e-4  # the relative size at which the infinite filter of `Spline.compute_coefficients` is truncated


def build_pixel_grid(height: int, width: int) -> Array:
    """Build the (y, x, 2) array of each pixel's position (x, y)."""
    return jnp.stack(jnp.meshgrid(jnp.arange(width), jnp.arange(height)), -1).astype(jnp.float32)


def compute_linear_weights(t: Array) -> Sequence[Array]:
    """Compute the weights of the two pixels around the fractional position `t`."""
    return 1 - t, t


class Spline(NamedTuple):
    """The cubic B-spline plus `sharpening` times its second derivative."""

    sharpening: float

    def compute_weights(self, t: Array) -> Sequence[Array]:
        """Compute the weights of the four coefficients around the fractional position `t`."""

        def evaluate_inner_piece(x: Array) -> Array:
            return 2 / 3 - 2 * self.sharpening + x * (3 * self.sharpening + x * (x / 2 - 1))

        def evaluate_outer_piece(x: Array) -> Array:
            return x * (self.sharpening + x * x / 6)

        return (
            evaluate_outer_piece(1 - t),
            evaluate_inner_piece(t),
            evaluate_inner_piece(1 - t),
            evaluate_outer_piece(t),
        )

    def compute_coefficients(self, image: Array) -> Array:
        """Compute the coefficients with which the spline passes through the pixels of `image`."""
        side_weight = 1 / 6 + self.sharpening
        pole = (2 * side_weight - 1 + math.sqrt(1 - 4 * side_weight)) / (2 * side_weight)
        radius = math.ceil(math.log(_TRUNCATION) / math.log(-pole))
        taps = pole ** np.abs(np.arange(-radius, radius + 1))
        return filter_separable(image, taps / taps.sum())


B_SPLINE = Spline(0.0)
O_MOMS = Spline(1 / 42)
"""Blu, Thevenaz and Unser's optimal cubic. At the same cost it shifts fine detail more accurately."""


def interpolate_image(image: Array, x: Array, y: Array, compute_weights: WeightFunction) -> Array:
    """Sample an image at arbitrary positions. A position outside the image reads the nearest edge.

    Args:
        image: (batch, y, x, channel): pixels, or a spline's coefficients.
        x: (batch, ...), in pixels.
        y: (batch, ...), in pixels.
        compute_weights: The interpolation kernel, such as `compute_linear_weights`.

    Returns:
        (batch, ..., channel).
    """
    return interpolate_mirrored(pad_mirrored(image, compute_weights), x, y, compute_weights)


def _get_radius(compute_weights: WeightFunction) -> int:
    return len(jax.eval_shape(compute_weights, jnp.float32(0))) // 2


def pad_mirrored(image: Array, compute_weights: WeightFunction) -> Array:
    """Add the halo that the kernel reads past the edges of `image`. Reuse the result to sample it repeatedly."""
    radius = _get_radius(compute_weights)
    return jnp.pad(fusion_barrier(image), ((0, 0), (radius - 1, radius), (radius - 1, radius), (0, 0)), "reflect")


def get_unpadded_shape(padded: Array, compute_weights: WeightFunction) -> tuple[int, int]:
    """Return the height and width of the image that `pad_mirrored` was given."""
    padding = 2 * _get_radius(compute_weights) - 1
    return padded.shape[1] - padding, padded.shape[2] - padding


def interpolate_mirrored(padded: Array, x: Array, y: Array, compute_weights: WeightFunction) -> Array:
    """Apply `interpolate_image` to an image that `pad_mirrored` has already padded."""
    batch_size, row_count, stride, channel_count = padded.shape
    height, width = get_unpadded_shape(padded, compute_weights)
    x, y = jnp.clip(x, 0, width - 1), jnp.clip(y, 0, height - 1)
    left, top = jnp.floor(x), jnp.floor(y)
    batch_index = jnp.arange(batch_size).reshape(-1, *[1] * (x.ndim - 1))
    corner = fusion_barrier((batch_index * row_count + top.astype(jnp.int32)) * stride + left.astype(jnp.int32))
    planes = fusion_barrier([padded[..., channel].reshape(-1) for channel in range(channel_count)])
    return jnp.stack(
        [_interpolate_flat(compute_weights, stride, flat, corner, x - left, y - top) for flat in planes], -1
    )


def _sum_taps(flat: Array, corner: Array, stride: int, weights_x: Sequence, weights_y: Sequence) -> Array:
    """Sum the weighted pixels of a flat image below and right of each index in `corner`."""
    # Shifting the array instead of the index leaves XLA one index to clamp for all the taps.
    corner_count = len(flat) - (len(weights_y) - 1) * stride - (len(weights_x) - 1)

    def gather_tap(i: int, j: int) -> Array:
        return flat[i * stride + j :][:corner_count].at[corner].get(mode="clip", wrap_negative_indices=False)

    rows = (sum(weight * gather_tap(i, j) for j, weight in enumerate(weights_x)) for i in range(len(weights_y)))
    return jnp.asarray(sum(weight * row for weight, row in zip(weights_y, rows, strict=True)))


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _interpolate_flat(
    compute_weights: WeightFunction, stride: int, flat: Array, corner: Array, tx: Array, ty: Array
) -> Array:
    return _sum_taps(flat, corner, stride, compute_weights(tx), compute_weights(ty))


@partial(jax.jit, static_argnums=(0, 1, 2))
def _evaluate_interpolant(
    compute_weights: WeightFunction, stride: int, derivative: Literal["x", "y"] | None, *primals: Array
) -> Array:
    """Evaluate `_interpolate_flat`, or its `derivative` along one axis, from the pixels themselves."""

    def compute_axis_weights(axis: str, t: Array) -> Sequence[Array]:
        return jax.jvp(compute_weights, (t,), (jnp.ones_like(t),))[1] if axis == derivative else compute_weights(t)

    def sum_taps(flat: Array, corner: Array, tx: Array, ty: Array) -> Array:
        return _sum_taps(flat, corner, stride, compute_axis_weights("x", tx), compute_axis_weights("y", ty))

    # On the CPU, gathering the pixels again is 3 times as fast as storing every tap, as inlining would.
    return lax.platform_dependent(*primals, cpu=jit_without_inlining(sum_taps), default=sum_taps)


@partial(_interpolate_flat.defjvp, symbolic_zeros=True)
def _interpolate_flat_jvp(
    compute_weights: WeightFunction, stride: int, primals: tuple, tangents: tuple
) -> tuple[Array, Array]:
    """Differentiate with two slopes as the residuals, instead of one residual for each tap."""
    _, corner, tx, ty = primals
    evaluate = partial(_evaluate_interpolant, compute_weights, stride)
    d_flat, _, d_tx, d_ty = (None if isinstance(tangent, SymbolicZero) else tangent for tangent in tangents)
    terms = [] if d_flat is None else [_sum_taps(d_flat, corner, stride, compute_weights(tx), compute_weights(ty))]
    terms += [] if d_tx is None else [evaluate("x", *primals) * d_tx]
    terms += [] if d_ty is None else [evaluate("y", *primals) * d_ty]
    return evaluate(None, *primals), jnp.asarray(sum(terms))


def displace_pixels(u: Array, v: Array, margin: int = 0) -> tuple[Array, Array]:
    """Compute x and y of each pixel displaced by `u` and `v` (batch, y, x), in a frame with `margin` around it."""
    height, width = u.shape[1:]
    return u + (jnp.arange(width) + margin), v + (jnp.arange(height) + margin)[:, None]


def _compute_destinations(flow: Array, margin: int) -> tuple[Array, Array]:
    """Apply `displace_pixels` to a flow (batch, y, x, 2), in float32."""
    flow = flow.astype(jnp.float32)
    return displace_pixels(flow[..., 0], flow[..., 1], margin)


def is_inside(x: Array, y: Array, height: int, width: int) -> Array:
    """Return whether each position lies between the centres of an image's outermost pixels."""
    return (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)


def warp_image(image: Array, flow: Array, interpolation: Interpolation = "linear", margin: int = 0) -> Array:
    """Sample an image at x + flow. A position outside the image reads the nearest edge.

    Args:
        image: (batch, y + 2 margin, x + 2 margin, channel).
        flow: (batch, y, x, 2), in pixels.
        interpolation: "linear", or "spline" for the cubic B-spline.
        margin: The pixels by which `image` is larger than `flow` on every side.

    Returns:
        (batch, y, x, channel).
    """
    x, y = _compute_destinations(flow, margin)
    if interpolation == "spline":
        return interpolate_image(B_SPLINE.compute_coefficients(image), x, y, B_SPLINE.compute_weights)
    return interpolate_image(image, x, y, compute_linear_weights)


def compute_inside_mask(flow: Array, margin: int = 0) -> Array:
    """Compute a (batch, y, x, 1) mask: 1 where x + flow lies in the frame or its `margin`, else 0."""
    height, width = (size + 2 * margin for size in flow.shape[1:3])
    return is_inside(*_compute_destinations(flow, margin), height, width).astype(jnp.float32)[..., None]
