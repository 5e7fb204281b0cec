"""The last stage of the device program: the user's validation criteria, and the output grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from uraft_jax.inference.validation import Fields
from uraft_jax.ops.median_test import compute_median_residual
from uraft_jax.schema import Flag

# Pixels. Adjacent vectors of a dense field come from the same particles, so their errors are correlated.
_NEIGHBOUR_DISTANCE = 16


class Thresholds(NamedTuple):
    """The criteria for rejecting a vector; None switches one off. Limits are in the result's units and axes."""

    median_test: float | None = None
    """The maximum normalised median residual."""
    u_limits: Sequence[float] | None = None
    v_limits: Sequence[float] | None = None
    max_speed: float | None = None
    scales: tuple[float, float] = (1.0, 1.0)
    """The factors from pixels, with y down, to the result's u and v."""


@dataclass(frozen=True)
class Postprocess:
    """Flag the vectors that fail the thresholds, and keep one vector in `grid` pixels along each axis."""

    grid: int = 1

    def __call__(self, thresholds: Thresholds, fields: Fields) -> Fields:
        if thresholds.median_test is not None:
            residual = compute_median_residual(jnp.stack([fields.u, fields.v], -1), spacing=_NEIGHBOUR_DISTANCE)
            fields = _set_flag(fields, residual[..., 0] > thresholds.median_test, Flag.OUTLIER)
        fields = Fields(*(array[:, self.kept_indices, self.kept_indices] for array in fields))
        u, v = fields.u * thresholds.scales[0], fields.v * thresholds.scales[1]
        for values, limits in ((u, thresholds.u_limits), (v, thresholds.v_limits)):
            if limits is not None:
                fields = _set_flag(fields, (values < limits[0]) | (values > limits[1]), Flag.OUT_OF_LIMITS)
        if thresholds.max_speed is not None:
            fields = _set_flag(fields, jnp.hypot(u, v) > thresholds.max_speed, Flag.OUT_OF_LIMITS)
        return fields

    @property
    def kept_indices(self) -> slice:
        """The rows, and the columns, that the output has."""
        return slice(self.grid // 2, None, self.grid)

    def is_identity(self, thresholds: Thresholds) -> bool:
        return self.grid == 1 and not jax.tree.leaves(thresholds._replace(scales=None))  # type: ignore[arg-type]


def _set_flag(fields: Fields, condition: Array, flag: Flag) -> Fields:
    return fields._replace(flags=jnp.where(condition, fields.flags | flag.value, fields.flags))
