"""Equation 1 of the paper: terms summed over a network's iterates, the later ones weighted more."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

GAMMA = 0.8


def compute_sequence_loss(terms: Sequence[dict[str, Array]], gamma: float = GAMMA) -> dict[str, Array]:
    """Sum each term over the iterates i = 1..n with the weights gamma^(n - i).

    Args:
        terms: For each iterate, its (batch,) terms by name.
        gamma: The ratio of an iterate's weight to that of the next.

    Returns:
        The (batch,) sums by name.
    """
    last_index = len(terms) - 1
    return {
        name: jnp.asarray(sum(gamma ** (last_index - i) * by_name[name] for i, by_name in enumerate(terms)))
        for name in terms[-1]
    }
