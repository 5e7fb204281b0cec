"""An estimator whose u and v are the frames that it was given, so that a result shows what reached it."""

import jax.numpy as jnp

from uraft_jax.inference.estimator import Estimator
from uraft_jax.inference.validation import Fields


def apply_echo(params, frames_a, frames_b, mask=None):
    masked = jnp.zeros(frames_a.shape, bool) if mask is None else mask
    u, v, sigma = (jnp.where(masked, jnp.nan, jnp.float32(each)) for each in (frames_a, frames_b, 0.1))
    return Fields(u, v, sigma, masked.astype(jnp.uint8))


ECHO = Estimator("echo", "0", {}, apply_echo)
