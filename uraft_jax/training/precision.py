"""Run the layers of any Flax network in bfloat16, without changing the network.

Only the products inside a layer are cast to bfloat16, and its output is cast back. bfloat16 has 8 significant
bits, so its resolution at x = 1000 is 4 pixels: all values between layers must stay float32.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from flax.linen.module import InterceptorContext
from jax import Array, lax


def use_precision(precision: str) -> AbstractContextManager[Any]:
    """Set the precision of the layers that are traced in a block.

    It applies to Flax's `Dense`, `DenseGeneral` and `Conv`, and to any layer that has a `dtype` field and
    `follows_precision = True`. A layer that sets its own `dtype` keeps it.

    Args:
        precision: "bfloat16", or "float32" to change nothing.

    Returns:
        A context manager.
    """
    return nn.intercept_methods(_intercept_layer_call) if precision == "bfloat16" else nullcontext()


def _intercept_layer_call(
    method: Callable[..., Any], args: tuple, kwargs: dict, context: InterceptorContext
) -> Any:
    layer: Any = context.module
    field, value = _get_bfloat16_override(layer) if context.method_name == "__call__" else ("", None)
    if not field or layer.dtype is not None or getattr(layer, field) is not None:
        return method(*args, **kwargs)
    object.__setattr__(layer, field, value)  # on the copy that Flax binds for this `apply`
    try:
        return method(*args, **kwargs).astype(jnp.float32)
    finally:
        object.__setattr__(layer, field, None)


def _get_bfloat16_override(layer: nn.Module) -> tuple[str, Any]:
    """Return the field and the value that make `layer` multiply in bfloat16, or ("", None) if there is none."""
    # Not Flax's `dtype`, which casts the bias too: its gradient, a sum over all pixels, is then too small.
    if isinstance(layer, nn.Dense | nn.DenseGeneral):
        return "dot_general", partial(_multiply_in_bfloat16, lax.dot_general)
    if isinstance(layer, nn.Conv):
        return "conv_general_dilated", partial(_multiply_in_bfloat16, lax.conv_general_dilated)
    return ("dtype", jnp.bfloat16) if getattr(type(layer), "follows_precision", False) else ("", None)


def _multiply_in_bfloat16(
    product: Callable[..., Array], lhs: Array, rhs: Array, *args: Any, **kwargs: Any
) -> Array:
    return product(lhs.astype(jnp.bfloat16), rhs.astype(jnp.bfloat16), *args, **kwargs).astype(jnp.float32)
