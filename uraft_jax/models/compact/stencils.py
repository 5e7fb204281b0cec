"""The stencils of the least-squares problem that `compact` solves on its grid of cells."""

from math import comb

from uraft_jax.ops.least_squares import Stencil
from uraft_jax.ops.resize import compute_phase_taps


def build_difference_stencil(dy: int, dx: int, order: int) -> Stencil:
    """Build the finite difference of this `order` whose taps lie (dy, dx) cells apart."""
    coefficients = [(i - order // 2, (-1.0) ** (order - i) * comb(order, i)) for i in range(order + 1)]
    return tuple((i * dy, i * dx, c, c) for i, c in coefficients)


_AXES, _DIAGONALS = ((0, 1), (1, 0)), ((1, 1), (1, -1))

ROUGHNESS: tuple[tuple[Stencil, float], ...] = (
    *((build_difference_stencil(dy, dx, 1), -5.0) for dy, dx in _AXES),
    *((build_difference_stencil(dy, dx, 2), -3.5) for dy, dx in _AXES + _DIAGONALS),
    *((build_difference_stencil(2 * dy, 2 * dx, 3), -7.0) for dy, dx in _AXES + _DIAGONALS),
    *((build_difference_stencil(4 * dy, 4 * dx, 2), -7.5) for dy, dx in _AXES),
)
"""Each with the logarithm of its initial weight. Wide ones smooth far and keep the system well conditioned."""

DIVERGENCE: Stencil = tuple(
    (dy, dx, dx * (4 - 3 * abs(dy)) / 12, dy * (4 - 3 * abs(dx)) / 12)
    for dy in (-1, 0, 1)
    for dx in (-1, 0, 1)
    if dy or dx
)
"""du/dx and dv/dy, each averaged along the other axis so that their sum is accurate to fourth order."""

QUADRANTS: tuple[Stencil, ...] = tuple(
    tuple(
        (i - 2, j - 2, float(y * x), float(y * x))
        for i, y in enumerate(taps_y)
        for j, x in enumerate(taps_x)
        if abs(y * x) > 0.01
    )
    for taps_y in compute_phase_taps(2, 4)
    for taps_x in compute_phase_taps(2, 4)
)
"""The flow interpolated to the centre of each quadrant of a cell, in row-major order."""

IDENTITY: Stencil = ((0, 0, 1.0, 1.0),)
