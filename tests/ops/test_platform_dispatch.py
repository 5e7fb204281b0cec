"""The ops that have a CPU form: both forms agree, and the dispatch survives JAX's transformations."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.sharding import Mesh, PartitionSpec

from uraft_jax.ops.convolution import convolve_dense, convolve_depthwise, convolve_pointwise
from uraft_jax.ops.fusion import compute_frame_mean, concatenate, fusion_barrier, sum_short_axis
from uraft_jax.ops.peak_locking import compute_sine
from uraft_jax.ops.resize import pool_blocks
from uraft_jax.ops.sampling import warp_image

# Each op with the shapes of its arguments. The first argument has a batch axis; the others are parameters.
OPS = {
    "barrier": (lambda x: fusion_barrier({"x": x * x})["x"], [(4, 3)]),
    "concatenate": (lambda x: concatenate([x, 2 * x], 1), [(4, 3)]),
    "frame_mean": (compute_frame_mean, [(4, 3, 5, 2)]),
    "short_sum": (lambda x: sum_short_axis(x, -2), [(4, 3, 5)]),
    "pool": (lambda x: pool_blocks(x, 4), [(4, 7, 9, 2)]),
    "sine": (compute_sine, [(4, 50)]),
    "warp": (lambda x: warp_image(x[..., :1], x[..., 1:]), [(4, 5, 6, 3)]),
    "dense": (lambda x, kernel: convolve_dense(x, kernel / 16), [(4, 2, 5, 64), (1, 5, 64, 64)]),
    "depthwise": (partial(convolve_depthwise, dilation=2), [(4, 3, 5, 7), (9, 3)]),
    "pointwise": (convolve_pointwise, [(4, 3, 5, 7), (3, 2), (2,)]),
}


def sample_arguments(name):
    rng = np.random.default_rng(0)
    return [np.float32(rng.normal(size=shape)) for shape in OPS[name][1]]


def differentiate(function):
    """Return a function that gives the output and the gradients of a nonlinear loss of it."""

    def compute_loss(arguments):
        output = function(*arguments)
        return jnp.tanh(output + 0.5).sum(), output

    return jax.jit(lambda *arguments: jax.grad(compute_loss, has_aux=True)(arguments)[::-1])


def assert_trees_close(actual, expected, atol=3e-4):
    jax.tree.map(partial(np.testing.assert_allclose, atol=atol, strict=True), actual, expected)


@pytest.mark.parametrize("name", OPS)
def test_the_cuda_form_has_no_barrier_and_agrees_with_the_cpu_form(name):
    function, arguments = differentiate(OPS[name][0]), sample_arguments(name)
    any_platform = [export.DisabledSafetyCheck.platform()]
    exported = export.export(function, platforms=["cuda"], disabled_checks=any_platform)(*arguments)
    assert "inlineable" not in exported.mlir_module()
    (output, gradients), (cpu_output, cpu_gradients) = exported.call(*arguments), function(*arguments)
    # The polynomial sine is within 0.0011 of the true one, and its slope within 0.083 of 2 pi cos.
    assert_trees_close(output, cpu_output, atol=0.0012 if name == "sine" else 3e-4)
    assert_trees_close(gradients, cpu_gradients, atol=0.09 if name == "sine" else 3e-4)


@pytest.mark.parametrize("name", [name for name in OPS if name not in ("sine", "short_sum")])
def test_the_cpu_form_has_barriers(name):
    assert "inlineable" in jax.jit(OPS[name][0]).lower(*sample_arguments(name)).as_text()


def test_the_depthwise_convolution_uses_full_precision_on_accelerators():
    exported = export.export(differentiate(OPS["depthwise"][0]), platforms=["tpu"])(*sample_arguments("depthwise"))
    convolutions = [line for line in exported.mlir_module().splitlines() if "stablehlo.convolution" in line]
    assert len(convolutions) == 3
    assert all("HIGHEST" in line for line in convolutions)


def apply_all_ops(image, dense_kernel, depthwise_kernel, pointwise_kernel, bias):
    planes = jnp.moveaxis(pool_blocks(convolve_dense(image, dense_kernel), 2)[..., :3], -1, 1)
    planes = convolve_pointwise(convolve_depthwise(planes, depthwise_kernel), pointwise_kernel, bias)
    flow = jnp.moveaxis(concatenate([compute_sine(planes[:, :1] / 8), sum_short_axis(planes, 1)], 1), 1, -1)
    return fusion_barrier(warp_image(flow, flow / 4) - compute_frame_mean(flow))


def map_over_samples(mapper):
    return lambda image, *params: mapper(lambda sample: apply_all_ops(sample[None], *params)[0], image)


def shard_samples(check_vma):
    mesh, batch_spec = Mesh(jax.devices()[:2], "batch"), PartitionSpec("batch")
    in_specs = batch_spec, *[PartitionSpec()] * 4
    return jax.shard_map(apply_all_ops, mesh=mesh, in_specs=in_specs, out_specs=batch_spec, check_vma=check_vma)


def export_and_reload(platforms):
    exported = export.export(jax.jit(apply_all_ops), platforms=platforms)(*ARGUMENTS)
    return export.deserialize(exported.serialize(vjp_order=1)).call


ARGUMENTS = [
    np.float32(np.random.default_rng(0).normal(0, 0.3, shape))
    for shape in [(2, 6, 8, 64), (1, 3, 64, 64), (9, 3), (3, 2), (2,)]
]
TRANSFORMATIONS = {
    "vmap": lambda: map_over_samples(lambda function, image: jax.vmap(function)(image)),
    "lax.map": lambda: map_over_samples(lax.map),
    "checkpoint": lambda: jax.checkpoint(apply_all_ops),
    "platform_dependent": lambda: partial(
        lax.platform_dependent, cpu=apply_all_ops, default=jax.jit(apply_all_ops)
    ),
    "shard_map": partial(shard_samples, check_vma=True),
    "unchecked shard_map": partial(shard_samples, check_vma=False),
    "multi-platform export": partial(export_and_reload, ["cuda", "cpu"]),
}


@pytest.fixture(scope="module")
def expected():
    return differentiate(apply_all_ops)(*ARGUMENTS)


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_a_transformation_changes_neither_values_nor_gradients(name, expected):
    assert_trees_close(differentiate(TRANSFORMATIONS[name]())(*ARGUMENTS), expected)


def test_the_ops_run_eagerly(expected):
    assert_trees_close(apply_all_ops(*ARGUMENTS), expected[0])
    np.testing.assert_array_equal(jax.grad(lambda x: fusion_barrier(x * x))(3.0), 6.0)


def test_a_multi_platform_program_has_a_barrier_in_only_one_branch():
    program = export.export(jax.jit(fusion_barrier), platforms=["cuda", "cpu"])(ARGUMENTS[0]).mlir_module()
    assert program.count("inlineable") == 1
    # The CPU's branch makes the call, and the other branch only returns the argument.
    assert re.search(r"inlineable.*\n\s*stablehlo.return.*\n\s*}, {\n\s*stablehlo.return %arg", program)


@pytest.mark.slow
def test_the_shard_map_tests_also_pass_on_two_devices():
    files = __file__, Path(__file__).parents[1] / "models" / "test_lowering.py"
    command = [sys.executable, "-m", "pytest", "-n0", "-p", "no:cacheprovider", "-k", "shard_map", *files]
    subprocess.run(command, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}, check=True)
