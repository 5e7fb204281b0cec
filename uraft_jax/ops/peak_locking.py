"""Peak locking: the periodic bias of displacements measured from small particle images."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.ops.cpu.sine import approximate_sine
from uraft_jax.ops.fusion import fusion_barrier

LOCKING_PERIODS = (2.0, 1.0, 0.5)
"""In pixels, of the bias towards even, integer and half-integer displacements."""
_UNIT_AMPLITUDE = 0.03  # pixels


@jax.jit
def compute_sine(cycles: Array) -> Array:
    """Compute sin(2 pi `cycles`). On the CPU it is an approximation, to within 0.0011."""
    return lax.platform_dependent(cycles, cpu=approximate_sine, default=lambda x: jnp.sin(2 * jnp.pi * x))


def compute_locking_bias(flow: Array, amplitudes: Array) -> Array:
    """Compute the bias of each displacement component as a sum of sines.

    Args:
        flow: (batch, 2, y, x), in pixels.
        amplitudes: (batch, 3, y, x), one for each of `LOCKING_PERIODS`, in units of 0.03 px.

    Returns:
        (batch, 2, y, x), in pixels.
    """
    terms = (amplitudes[:, i, None] * compute_sine(flow / period) for i, period in enumerate(LOCKING_PERIODS))
    return fusion_barrier(_UNIT_AMPLITUDE * jnp.asarray(sum(terms)))
