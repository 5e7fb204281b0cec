"""Weighted linear least squares for a vector field on a grid, solved by preconditioned conjugate gradients.

Fields are (batch, 2, y, x). Internally each is flattened with padding columns after every row, so that a stencil
is a sum of slices of one long vector, which vectorises at any grid size.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uraft_jax.ops.fusion import fusion_barrier, sum_short_axis

Stencil = tuple[tuple[int, int, float, float], ...]
"""Taps (dy, dx, coefficient for u, coefficient for v). It maps a field to two responses at each grid point."""
_FlatStencil = tuple[tuple[int, float, float], ...]
_SolverState = tuple[Array, Array, Array, Array]
_PADDING_COLUMNS = 2
_MAX_FUSED_TAPS = 4  # up to this many, recomputing a response for each consumer costs less than storing it


class QuadraticTerm(NamedTuple):
    """The energy p W p / 2 - p . rhs, summed over the grid, where p is the stencil's pair of responses.

    The field is zero for two points past each edge; a stencil that extends further must have no weight there.
    """

    stencil: Stencil
    diagonal: Array
    """(batch, 2, y, x): the diagonal of W."""
    off_diagonal: Array | None
    """(batch, 1, y, x): the off-diagonal entry of W."""
    rhs: Array
    """(batch, 2, y, x)."""


def apply_stencil(stencil: Stencil, field: Array) -> Array:
    """Compute the two responses (batch, 2, y, x); they are zero where a tap lies outside the grid."""
    return fusion_barrier(_correlate_interior(stencil, field))


def apply_scalar_stencil(stencil: Stencil, field: Array) -> Array:
    """Compute the sum (batch, 1, y, x) of the two responses of `apply_stencil`, as for a divergence."""
    return fusion_barrier(sum_short_axis(_correlate_interior(stencil, field), 1))


def build_interior_mask(stencil: Stencil, height: int, width: int) -> Array:
    """Build a (y, x) mask that is 1 where every tap lies inside the grid."""

    def build_axis_mask(axis: int, length: int) -> Array:
        offsets, indices = [tap[axis] for tap in stencil], np.arange(length)
        return jnp.asarray((indices + min(offsets) >= 0) & (indices + max(offsets) < length), jnp.float32)

    return build_axis_mask(0, height)[:, None] * build_axis_mask(1, width)


def solve_least_squares(terms: Sequence[QuadraticTerm], iteration_count: int) -> Array:
    """Minimise the sum of the terms' energies by Jacobi-preconditioned conjugate gradients, starting from zero.

    Args:
        terms: The terms, all on one grid.
        iteration_count: The number of conjugate-gradient iterations; there is no convergence test.

    Returns:
        The field, (batch, 2, y, x).
    """
    shape = terms[0].diagonal.shape
    stencils = tuple(_flatten_stencil(term.stencil, shape[-1]) for term in terms)

    def flatten_fields(fields: list) -> list:
        return [
            None if field is None else _flatten_field(field, _get_radius(taps))
            for taps, field in zip(stencils, fields, strict=True)
        ]

    diagonals = flatten_fields([term.diagonal for term in terms])
    off_diagonals = flatten_fields([term.off_diagonal for term in terms])
    right_hand_sides = flatten_fields([term.rhs for term in terms])
    squared_stencils = tuple(tuple((offset, u * u, v * v) for offset, u, v in taps) for taps in stencils)
    grid_mask = _flatten_field(jnp.ones((1, 1, *shape[-2:])))
    preconditioner = grid_mask / (_apply_adjoint(squared_stencils, diagonals) + 1e-9)

    def compute_inner_product(x: Array, y: Array) -> Array:
        return (x * y).sum((1, 2), keepdims=True)

    def run_iteration(state: _SolverState, _: None) -> tuple[_SolverState, None]:
        field, residual, direction, previous_norm = state
        preconditioned = preconditioner * residual
        residual_norm = compute_inner_product(residual, preconditioned) + 1e-12  # squared
        direction = preconditioned + residual_norm / previous_norm * direction
        matrix_direction = _multiply_hessian(stencils, diagonals, off_diagonals, direction)
        step_size = residual_norm / (compute_inner_product(direction, matrix_direction) + 1e-12)
        return (
            field + step_size * direction,
            residual - step_size * matrix_direction,
            direction,
            residual_norm,
        ), None

    residual = _apply_adjoint(stencils, right_hand_sides)
    zero = 0 * residual
    (field, *_), _ = lax.scan(run_iteration, (zero, residual, zero, 1 + zero[:, :1, :1]), length=iteration_count)
    return _unflatten_field(field, shape)


def _correlate_interior(stencil: Stencil, field: Array) -> Array:
    taps = _flatten_stencil(stencil, field.shape[-1])
    response = _correlate_flat(taps, _flatten_field(field, _get_radius(taps)))
    return _unflatten_field(response, field.shape) * build_interior_mask(stencil, *field.shape[-2:])


def _flatten_field(field: Array, halo: int = 0) -> Array:
    """Flatten to (batch, channel, n): the rows with their padding columns, and `halo` zeros at each end."""
    stride = field.shape[-1] + _PADDING_COLUMNS
    row_count = -(-halo // stride)
    padded = fusion_barrier(jnp.pad(field, ((0, 0), (0, 0), (row_count, row_count), (0, _PADDING_COLUMNS))))
    flat, excess = padded.reshape(*field.shape[:2], -1), row_count * stride - halo
    return flat[..., excess : flat.shape[-1] - excess]


def _unflatten_field(flat: Array, shape: tuple[int, ...]) -> Array:
    return flat.reshape(*shape[:3], -1)[..., :-_PADDING_COLUMNS]


def _flatten_stencil(stencil: Stencil, width: int) -> _FlatStencil:
    return tuple((dy * (width + _PADDING_COLUMNS) + dx, u, v) for dy, dx, u, v in stencil)


def _get_radius(taps: _FlatStencil) -> int:
    return max(abs(offset) for offset, _, _ in taps)


def _correlate_flat(taps: _FlatStencil, flat: Array, sign: int = 1) -> Array:
    """Apply `taps`, or with `sign` = -1 their adjoint; the result is shorter by their radius at each end."""
    radius, length = _get_radius(taps), flat.shape[-1]
    views = [flat[..., radius + sign * offset : length - radius + sign * offset] for offset, _, _ in taps]
    factors = [u if u == v else np.array([[u], [v]], np.float32) for _, u, v in taps]
    return jnp.asarray(sum(view * factor for view, factor in zip(views, factors, strict=True)))


def _compute_responses(stencils: Sequence[_FlatStencil], flat: Array) -> list[Array]:
    """Compute each stencil's responses, longer than `flat` by the stencil's radius at each end."""
    halo = 2 * max(map(_get_radius, stencils))
    padded = fusion_barrier(jnp.pad(flat, ((0, 0), (0, 0), (halo, halo))))
    excesses = [halo - 2 * _get_radius(taps) for taps in stencils]
    return [
        _correlate_flat(taps, padded[..., excess : padded.shape[-1] - excess])
        for taps, excess in zip(stencils, excesses, strict=True)
    ]


def _apply_adjoint(stencils: Sequence[_FlatStencil], responses: Sequence) -> Array:
    """Apply the adjoint of `_compute_responses`."""
    return jnp.asarray(sum(_correlate_flat(taps, p, -1) for taps, p in zip(stencils, responses, strict=True)))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _multiply_hessian(
    stencils: Sequence[_FlatStencil], diagonals: list, off_diagonals: list, flat: Array
) -> Array:
    """Multiply a flat field by the energy's Hessian."""
    weighted = [
        diagonal * p if off_diagonal is None else diagonal * p + off_diagonal * p[:, ::-1]
        for diagonal, off_diagonal, p in zip(
            diagonals, off_diagonals, _compute_responses(stencils, flat), strict=True
        )
    ]
    return _apply_adjoint(
        stencils,
        [
            fusion_barrier(p) if len(taps) > _MAX_FUSED_TAPS else p
            for taps, p in zip(stencils, weighted, strict=True)
        ],
    )


def _multiply_hessian_forward(stencils: Sequence[_FlatStencil], *arguments: list) -> tuple[Array, tuple]:
    return _multiply_hessian(stencils, *arguments), arguments


def _multiply_hessian_backward(stencils: Sequence[_FlatStencil], arguments: tuple, cotangent: Array) -> tuple:
    """Use the Hessian's symmetry. JAX's own transpose pads every slice, which is 10 times slower on the CPU."""
    diagonals, off_diagonals, flat = arguments
    pairs = list(zip(_compute_responses(stencils, flat), _compute_responses(stencils, cotangent), strict=True))
    off_diagonal_gradients = [
        None if off_diagonal is None else p[:, :1] * q[:, 1:] + p[:, 1:] * q[:, :1]
        for off_diagonal, (p, q) in zip(off_diagonals, pairs, strict=True)
    ]
    diagonal_gradients = [p * q for p, q in pairs]
    return (
        diagonal_gradients,
        off_diagonal_gradients,
        _multiply_hessian(stencils, diagonals, off_diagonals, cotangent),
    )


_multiply_hessian.defvjp(_multiply_hessian_forward, _multiply_hessian_backward)
