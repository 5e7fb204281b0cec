"""The networks' programs for each platform, lowered on a CPU host."""

import re
from functools import cache

import jax
import numpy as np
import pytest
from jax import export
from jax.sharding import Mesh, PartitionSpec

from uraft_jax.models.compact.network import Compact
from uraft_jax.models.raft.network import Raft32

NETWORKS = {
    "compact": Compact(
        width=4, search=4, track_iterations=(0, 1), fit_iterations=1, uncertainty=True, unroll=False
    ),
    "raft32": Raft32(encoder_widths=(64,), radius=1, levels=2, iterations=1),
}
# In the source locations of a program. That of a barrier also labels the plain sums of cotangents next to it.
CPU_SOURCE = re.compile(r"ops/cpu/(?!barrier)")
FRAMES = jax.ShapeDtypeStruct((2, 16, 16, 1), np.float32)


@cache
def get_variable_shapes(name):
    return jax.eval_shape(NETWORKS[name].init, jax.random.key(0), FRAMES, FRAMES)


@cache
def jit_network(name, differentiated):
    def compute_loss(variables, frame_a, frame_b):
        return NETWORKS[name].apply(variables, frame_a, frame_b, truncate_gradient=False).flow.sum()

    return jax.jit(jax.grad(compute_loss, (0, 1)) if differentiated else compute_loss)


def lower_network(name, platform, differentiated=False):
    exported = export.export(jit_network(name, differentiated), platforms=[platform])
    return exported(get_variable_shapes(name), FRAMES, FRAMES).mlir_module()


def count_cpu_forms(program):
    """Count barriers, and Winograd's products: one for each of the 36 or 8 points of a 3 x 3 or 1 x 5 kernel."""
    winograd_products = re.findall(r"dot_general.*batching_dims.*: \(tensor<(?:36|8)x", program)
    return program.count("inlineable"), len(winograd_products)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("differentiated", [False, True], ids=["forward", "gradient"])
@pytest.mark.parametrize("name", NETWORKS)
def test_an_accelerators_program_has_only_plain_forms(name, differentiated, platform):
    program = lower_network(name, platform, differentiated)
    assert count_cpu_forms(program) == (0, 0)
    assert not CPU_SOURCE.search(program)
    if name == "compact":
        assert "stablehlo.sine" in program
        assert "feature_group_count = 4 " in program


@pytest.mark.parametrize("name", NETWORKS)
def test_the_cpus_program_has_the_cpu_forms(name):
    program = lower_network(name, "cpu")
    barrier_count, winograd_count = count_cpu_forms(program)
    assert barrier_count > 0
    assert (winograd_count > 0) == (name == "raft32")
    assert CPU_SOURCE.search(program)
    assert "stablehlo.sine" not in program


@pytest.mark.parametrize("name", NETWORKS)
def test_a_checked_shard_map_gives_replicated_parameter_gradients(name):
    batch_spec = PartitionSpec("batch")
    compute_gradients = jax.shard_map(
        jit_network(name, differentiated=True),
        mesh=Mesh(jax.devices()[:2], "batch"),
        in_specs=(PartitionSpec(), batch_spec, batch_spec),
        out_specs=(PartitionSpec(), batch_spec),
    )
    gradients, _ = jax.eval_shape(compute_gradients, get_variable_shapes(name), FRAMES, FRAMES)
    assert jax.tree.map(np.shape, gradients) == jax.tree.map(np.shape, get_variable_shapes(name))
