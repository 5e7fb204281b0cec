"""A pseudo-spectral solver for an active scalar in a periodic square of side 2 pi.

    dq/dt + u . grad q = 0,   (u, v) = (d/dy, -d/dx) psi,   psi = q / |k|^order

With order 2, q is the vorticity of two-dimensional turbulence; with order 1, the buoyancy of surface
quasi-geostrophic (SQG) flow. Scalars are stored as their `rfft2`, (size, size / 2 + 1).
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uraft_jax.data.physical.periodic import compute_wavenumbers

_COURANT = 2.0  # highest frequency times the time step; Runge-Kutta 4 is stable up to 2.8
_DAMPING = 0.15  # of the shortest wave in one step, by a hyperviscosity of order 8


def compute_stream_function(scalar: Array, order: int) -> Array:
    """Compute the spectrum of psi, with mean 0."""
    k = np.hypot(*compute_wavenumbers(len(scalar)))
    return scalar * np.where(k > 0, np.maximum(k, 1) ** -float(order), 0).astype(np.float32)


def compute_gradient(spectrum: Array) -> Array:
    """Compute d/dx and d/dy on the grid, as (2, y, x)."""
    factors = 1j * np.stack(np.broadcast_arrays(*compute_wavenumbers(len(spectrum))))
    return jnp.fft.irfft2(factors.astype(np.complex64) * spectrum)


def sample_initial_condition(
    rng: np.random.Generator, size: int, order: int, peak_wavenumber: float
) -> np.ndarray:
    """Sample a scalar with random phases and unit root-mean-square speed, concentrated near `peak_wavenumber`."""
    k = np.hypot(*compute_wavenumbers(size))
    stream = np.fft.rfft2(rng.normal(size=(size, size))) * k * np.exp(-np.minimum((k / peak_wavenumber) ** 2, 20))
    return (stream * k**order / np.fft.irfft2(stream * k).std()).astype(np.complex64)


@partial(jax.jit, static_argnames=("order", "damping"))
def advance_scalar(scalar: Array, duration: float, order: int, damping: float = _DAMPING) -> Array:
    """Integrate the scalar in time, with adaptive fourth-order Runge-Kutta steps.

    Args:
        scalar: The (size, size / 2 + 1) spectrum of q.
        duration: The time interval.
        order: The exponent of |k| in psi.
        damping: The hyperviscous decay of the highest wavenumber per step. At 0, the means of q^2 and psi q
            are conserved.

    Returns:
        The spectrum of q after `duration`.
    """
    k = np.hypot(*compute_wavenumbers(len(scalar)))
    cutoff = (len(scalar) - 1) // 3  # the two-thirds dealiasing rule
    dealias_mask, decay = (
        (k <= cutoff).astype(np.float32),
        (damping * np.minimum(k / cutoff, 1) ** 8).astype(np.float32),
    )

    def compute_tendency(scalar: Array) -> tuple[Array, Array]:
        (psi_x, psi_y), (q_x, q_y) = (
            compute_gradient(compute_stream_function(scalar, order)),
            compute_gradient(scalar),
        )
        return dealias_mask * jnp.fft.rfft2(psi_x * q_y - psi_y * q_x), psi_x**2 + psi_y**2

    def take_step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        scalar, remaining = state
        k1, speed_squared = compute_tendency(scalar)
        max_dt = _COURANT / (cutoff * jnp.sqrt(speed_squared.max()))
        dt = jnp.minimum(max_dt, remaining)
        k2 = compute_tendency(scalar + dt / 2 * k1)[0]
        k3 = compute_tendency(scalar + dt / 2 * k2)[0]
        k4 = compute_tendency(scalar + dt * k3)[0]
        scalar += dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return scalar * jnp.exp(-decay * dt / max_dt), remaining - dt

    return lax.while_loop(lambda state: state[1] > 0, take_step, (dealias_mask * scalar, jnp.float32(duration)))[0]
