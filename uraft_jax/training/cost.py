"""The cost of a traced program, counted from its jaxpr. XLA's cost analysis counts a loop body only once.

A jaxpr holds every branch of a `lax.platform_dependent`. Only the branch that is lowered for `platform` counts;
`platform` is a name that `jax.export` accepts, such as "cpu", "cuda" or "tpu".
"""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

# The bytes that a device sends in a ring of n devices, for each byte of its operand.
_RING_TRAFFIC: dict[str, Callable[[int], float]] = {
    **dict.fromkeys(("psum", "psum_invariant", "pmax", "pmin"), lambda n: 2 * (n - 1) / n),
    **dict.fromkeys(("reduce_scatter", "all_to_all"), lambda n: (n - 1) / n),
    "all_gather": lambda n: n - 1,
    "ppermute": lambda n: 1,
}
_HOST_CALLBACKS = ("pure_callback", "io_callback", "debug_callback", "debug_print")


def count_flops(jaxpr: Jaxpr, platform: str | None = None) -> float:
    """Count the floating-point operations in matrix products and convolutions, two for each multiply-add.

    Args:
        jaxpr: the traced program.
        platform: the lowering platform; by default, that of the default backend.

    Returns:
        The operation count; in a sharded step, that of one device.
    """
    return _sum_costs(jaxpr, _count_equation_flops, platform or jax.export.default_export_platform())


def count_bytes_sent(jaxpr: Jaxpr, device_count: int, platform: str) -> float:
    """Count the bytes that each of `device_count` devices sends in collectives, assuming ring algorithms."""

    def count_equation_bytes(equation: JaxprEqn) -> float:
        if not (traffic := _RING_TRAFFIC.get(equation.primitive.name)):
            return 0
        operands: list[Any] = [operand.aval for operand in equation.invars]
        return traffic(device_count) * sum(operand.size * operand.dtype.itemsize for operand in operands)

    return _sum_costs(jaxpr, count_equation_bytes, platform)


def has_host_callback(jaxpr: Jaxpr, platform: str) -> bool:
    """Return whether the program calls back to the host when it is lowered for `platform`."""
    return any(
        equation.primitive.name in _HOST_CALLBACKS
        or any(has_host_callback(subprogram, platform) for subprogram in _list_subprograms(equation, platform))
        for equation in jaxpr.eqns
    )


def _list_subprograms(equation: JaxprEqn, platform: str) -> list[Jaxpr]:
    """List the jaxprs nested in `equation`, without the branches for other platforms."""
    subprograms = list(jaxprs_in_params(equation.params))
    if (branch_platforms := equation.params.get("branches_platforms")) is None:
        return subprograms
    # The default branch, marked None, is the last.
    branches = zip(subprograms, branch_platforms, strict=True)
    return [branch for branch, platforms in branches if platforms is None or platform in platforms][:1]


def _sum_costs(jaxpr: Jaxpr, count_cost: Callable[[JaxprEqn], float], platform: str) -> float:
    """Sum `count_cost` over all equations. A `cond` counts as its cheapest branch: that of an unlogged step."""
    total = 0.0
    for equation in jaxpr.eqns:
        costs = [_sum_costs(nested, count_cost, platform) for nested in _list_subprograms(equation, platform)]
        repeat_count = equation.params["length"] if equation.primitive.name == "scan" else 1
        nested_cost = min(costs, default=0) if equation.primitive.name == "cond" else repeat_count * sum(costs)
        total += count_cost(equation) + nested_cost
    return total


def _count_equation_flops(equation: JaxprEqn) -> float:
    if equation.primitive.name not in ("dot_general", "conv_general_dilated"):
        return 0
    rhs: Any = equation.invars[1].aval
    output: Any = equation.outvars[0].aval
    dimensions = equation.params["dimension_numbers"]
    if equation.primitive.name == "dot_general":
        return 2 * output.size * math.prod(rhs.shape[axis] for axis in dimensions[0][1])
    # The gradient of a strided convolution dilates its input with zeros, which cost nothing.
    dilation = math.prod(equation.params["lhs_dilation"])
    return 2 * output.size * rhs.size / rhs.shape[dimensions.rhs_spec[0]] / dilation
