"""The fusion barrier: a primitive that is a non-inlineable call on the CPU and the identity elsewhere.

XLA's CPU backend fuses a cheap producer into each of its consumers. For a chain of stencils that recomputes the
producer for every tap and prevents vectorisation, at 10 to 100 times the cost. `lax.optimization_barrier` does not
help, because it is removed before fusion; a call that may not be inlined does.

A network has thousands of barriers. As a primitive each is one equation, where `lax.platform_dependent` would
trace and differentiate two branches.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def jit_without_inlining(function: Callable[..., Array]) -> Callable[..., Array]:
    """Wrap `function` in a call that XLA neither inlines nor fuses with its surroundings, on any platform."""
    compiled = jax.jit(function)

    def call_function(*arrays: Array) -> Array:
        with set_xla_metadata(inlineable="false"):
            return compiled(*arrays)

    return call_function


def insert_barrier(array: Array) -> Array:
    """Return `array`, which a CPU program computes once and stores.

    If `array` is differentiated, the barrier applies to its tangent or cotangent instead. The barriers of the ops
    were placed for that behaviour, which a `jax.jit` of the identity has too.
    """
    return _barrier_p.bind(array)


def _insert_tangent_barrier(tangent: Array | ad.Zero) -> Array | ad.Zero:
    return tangent if isinstance(tangent, ad.Zero) else insert_barrier(tangent)


_barrier_p = Primitive("fusion_barrier")
_barrier_p.def_impl(jnp.asarray)
_barrier_p.def_abstract_eval(lambda aval: aval)
ad.deflinear2(_barrier_p, lambda cotangent, _: [insert_barrier(cotangent)])
ad.primitive_jvps[_barrier_p] = lambda primals, tangents: (*primals, _insert_tangent_barrier(*tangents))
batching.defvectorized(_barrier_p)
mlir.register_lowering(_barrier_p, lambda _, value: [value])
mlir.register_lowering(
    _barrier_p, mlir.lower_fun(jit_without_inlining(lambda array: array), multiple_results=False), platform="cpu"
)
