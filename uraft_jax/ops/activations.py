"""Elementwise nonlinearities of the networks."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.ops.fusion import fusion_barrier


def apply_relu(x: Array) -> Array:
    """Compute max(x, 0) for an activation that several layers read; the CPU stores it once."""
    return fusion_barrier(jax.nn.relu(x))


def compress_range(x: Array) -> Array:
    """Map `x` linearly near zero and as a square root far from it, so that bright particles do not dominate."""
    return x * lax.rsqrt(1 + jnp.abs(x))


def compute_bounded_exp(x: Array, log_centre: float = 0.0) -> Array:
    """Compute a positive weight that is exp(`log_centre`) at x = 0 and within a factor of e^6 of it everywhere."""
    return jnp.exp(log_centre + 6 * jnp.tanh(x / 3))


def apply_gated_update(hidden: Array, gate: Array, candidate: Array) -> Array:
    """Move `hidden` towards tanh(`candidate`) by the fraction sigmoid(`gate`)."""
    return hidden + jax.nn.sigmoid(gate) * (jnp.tanh(candidate) - hidden)


def update_hidden_planes(hidden: Array, logits: Array) -> Array:
    """Apply a gated update to (batch, width, y, x); `logits` holds the gate's channels, then the candidate's."""
    return fusion_barrier(apply_gated_update(hidden, *jnp.split(logits, 2, 1)))
