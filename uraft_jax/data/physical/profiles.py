"""Mean velocity profiles over a wall, as stream functions of the height."""

from collections.abc import Callable
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Profile = Callable[[Array], Array]
_KARMAN = 0.41
_POINT_COUNT = 1025
_BLASIUS_SHEAR = 0.33205734  # f''(0)
_BLASIUS_THICKNESS = 4.91  # where f' = 0.99


def integrate_profile(speeds: np.ndarray, top: float) -> Profile:
    """Integrate `speeds` from the wall. They are evenly spaced from height 0 to `top`, and constant above."""
    spacing = top / (len(speeds) - 1)
    fluxes = np.concatenate([[0], np.cumsum(speeds[1:] + speeds[:-1]) * spacing / 2])
    shears = np.diff(speeds, append=speeds[-1]) / spacing

    def evaluate_flux(height: Array) -> Array:
        cell = jnp.clip(jax.lax.stop_gradient(height) / spacing, 0, len(speeds) - 1).astype(jnp.int32)
        base, speed, shear = (jnp.asarray(table)[cell] for table in (fluxes, speeds, shears))
        offset = height - cell * spacing
        return base + offset * (speed + offset * shear / 2)

    return evaluate_flux


@cache
def solve_blasius() -> Profile:
    """Solve f''' + f f'' / 2 = 0, scaled to a free-stream speed of 1 and a 99% thickness of 1."""

    def compute_derivative(f: np.ndarray) -> np.ndarray:
        return np.array([f[1], f[2], -f[0] * f[2] / 2])

    step, states = 2 * _BLASIUS_THICKNESS / (_POINT_COUNT - 1), [np.array([0, 0, _BLASIUS_SHEAR])]
    for _ in range(_POINT_COUNT - 1):
        states.append(
            states[-1] + step * compute_derivative(states[-1] + step / 2 * compute_derivative(states[-1]))
        )
    return integrate_profile(np.array(states)[:, 1], 2.0)


def build_turbulent_profile(friction_reynolds: float, wake: float) -> tuple[Profile, float]:
    """Build Reichardt's law of the wall with a wake term. The speed is 1 at and above height 1.

    Args:
        friction_reynolds: Height 1 in wall units.
        wake: Coles's wake strength.

    Returns:
        The stream function of the height, and the friction velocity.
    """
    height = np.linspace(0, 1, _POINT_COUNT)
    y_plus = height * friction_reynolds
    inner = np.log1p(_KARMAN * y_plus) / _KARMAN + 7.8 * (
        1 - np.exp(-y_plus / 11) - y_plus / 11 * np.exp(-y_plus / 3)
    )
    # Granville's cubic cancels the logarithm's slope at height 1.
    speeds = inner + (wake * (6 - 4 * height) + 1 - height) * height**2 / _KARMAN
    return integrate_profile(speeds / speeds[-1], 1.0), float(1 / speeds[-1])
