"""Accumulation, rematerialisation, bfloat16 and the dry run, on a small network."""

import re
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from jax import lax

from uraft_jax.contracts import Batch, Iterate, Prediction, Score
from uraft_jax.errors import UraftError
from uraft_jax.models.compact.light_gru import Pointwise
from uraft_jax.models.conv import Conv
from uraft_jax.ops.sampling import build_pixel_grid
from uraft_jax.tasks import load_config
from uraft_jax.tasks.piv import PivConfig
from uraft_jax.training.dry_run import estimate_memory, lower_train_step
from uraft_jax.training.parallel import build_sharded_train_step, create_batch_mesh, shard_sample_indices
from uraft_jax.training.precision import use_precision
from uraft_jax.training.settings import TrainSettings
from uraft_jax.training.state import initial_state
from uraft_jax.training.stepping import create_nonfinite_error

FRAME_SIZE, HIDDEN_WIDTH = 16, 8


class TwoLayers(nn.Module):
    has_debug_print: bool = False

    @nn.compact
    def __call__(self, frame_a, frame_b):
        if self.has_debug_print:
            jax.debug.print("{}", frame_a.mean())
        return Prediction((Iterate(nn.Dense(2)(nn.tanh(nn.Conv(HIDDEN_WIDTH, (3, 3))(frame_a)))),), "midpoint")


class PlatformDependentLayer(nn.Module):
    """A dense layer whose input passes through a different function on each platform."""

    @nn.compact
    def __call__(self, frame_a, frame_b):
        def run_on_cpu(frame):
            jax.debug.print("{}", frame.mean())
            return jnp.cbrt(frame)

        def run_on_gpu(frame):
            return jnp.expm1(frame) @ jnp.ones((1, 1))

        features = lax.platform_dependent(frame_a, cpu=run_on_cpu, cuda=run_on_gpu, default=jnp.log1p)
        return Prediction((Iterate(nn.Dense(2)(features)),), "midpoint")


@dataclass(frozen=True)
class NoiseSource:
    def sample(self, key, step):
        frame = jax.random.uniform(key, (FRAME_SIZE, FRAME_SIZE, 1))
        return Batch(frame, frame, jnp.ones_like(frame))


@dataclass(frozen=True)
class CopyObjective:
    needs_truth: bool = False

    def __call__(self, predict, batch, step, keys):
        error = predict(batch.frame_a, batch.frame_b).flow - batch.frame_a
        return Score({"squared": jnp.square(error).mean((1, 2, 3))}, {})


def create_config(**settings):
    return PivConfig(TwoLayers(), CopyObjective(), NoiseSource(), TrainSettings(**settings))


def run_first_step(**settings):
    config, mesh = create_config(**settings), create_batch_mesh(8)
    state = jax.jit(partial(initial_state, create_config().task(), 0))()
    _, metrics = build_sharded_train_step(config.task(), config.train, mesh)(
        state, shard_sample_indices(mesh, 0, 8), jnp.bool_(True)
    )
    return np.array([metrics["loss"], metrics["gradient_norm"]])


def test_pmap_accumulation_and_remat_change_nothing_and_bfloat16_little():
    baseline = run_first_step()
    np.testing.assert_allclose(run_first_step(parallelism="pmap", accumulation=4, remat=True), baseline, rtol=1e-5)
    assert 1e-6 < abs(run_first_step(precision="bfloat16") / baseline - 1).max() < 2e-2


def test_bfloat16_keeps_a_tenth_of_a_pixel_at_x_1000():
    class OffsetLayer(nn.Module):
        @nn.compact
        def __call__(self, position):
            return position + nn.Dense(2, kernel_init=nn.initializers.constant(0.1))(jnp.ones(1))

    position = build_pixel_grid(1, 1001)
    with use_precision("bfloat16"):
        moved, variables = OffsetLayer().init_with_output(jax.random.key(0), position)
    assert 0 < abs(float(moved[0, 1000, 0]) - np.float32(1000.1)) < 0.001
    assert {leaf.dtype for leaf in jax.tree.leaves((moved, variables))} == {np.dtype("float32")}


@pytest.mark.parametrize("layer", [Conv(4, (3, 3)), Pointwise(4)])
def test_the_packages_layers_follow_the_precision(layer):
    with use_precision("bfloat16"):
        traced = jax.make_jaxpr(lambda: layer.init_with_output(jax.random.key(0), jnp.ones((1, 4, 4, 4)))[0])()
    assert re.search(r":bf16\[[0-9,]+\] = (dot_general|conv_general_dilated)", str(traced))
    assert traced.out_avals[0].dtype == jnp.float32


@pytest.mark.parametrize(("device_count", "platform", "accumulation"), [(256, "tpu", 1), (16, "gpu", 2)])
def test_the_dry_run_counts_what_a_hand_count_gives(device_count, platform, accumulation):
    cost = lower_train_step(
        create_config(batch_size=4 * device_count, accumulation=accumulation), device_count, platform
    )
    assert cost.parameter_count == (9 + 1) * HIDDEN_WIDTH + (HIDDEN_WIDTH + 1) * 2
    # Each layer's output and kernel gradient, and the second layer's input gradient.
    assert cost.flops == 2 * 4 * FRAME_SIZE**2 * (2 * 9 * HIDDEN_WIDTH + 3 * HIDDEN_WIDTH * 2)
    metric_count = 3
    assert cost.bytes_sent == 2 * (device_count - 1) / device_count * 4 * (cost.parameter_count + metric_count)
    assert set(cost.collectives) == {"all_reduce"}
    assert f"num_partitions = {device_count}" in cost.program


@pytest.mark.parametrize(
    ("platform", "expected_operation", "branch_multiplications"),
    [("gpu", "exponential_minus_one", 1), ("tpu", "log_plus_one", 0)],
)
def test_the_dry_run_lowers_and_counts_only_its_platforms_branch(
    platform, expected_operation, branch_multiplications
):
    cost = lower_train_step(replace(create_config(batch_size=8), model=PlatformDependentLayer()), 2, platform)
    operations = set(re.findall(r"stablehlo\.(cbrt|exponential_minus_one|log_plus_one)", cost.program))
    assert operations == {expected_operation}
    # For each pixel: the dense layer's output and kernel gradient, and the platform's branch.
    assert cost.flops == 2 * 4 * FRAME_SIZE**2 * (2 * 2 + branch_multiplications)


def test_remat_recomputes_the_activations_but_not_the_products():
    baseline, rematerialized = (lower_train_step(create_config(remat=remat), 2, "tpu") for remat in (False, True))
    assert rematerialized.program.count("stablehlo.tanh") > baseline.program.count("stablehlo.tanh")
    assert rematerialized.flops == baseline.flops


def test_the_memory_of_a_device_falls_with_accumulation():
    full_batch, microbatched = (
        estimate_memory(create_config(batch_size=512, accumulation=count), 4) for count in (1, 16)
    )
    assert (
        full_batch > 128 * FRAME_SIZE**2 * HIDDEN_WIDTH * 4 > microbatched
    )  # the hidden layer of a device's full shard


def test_the_dry_run_refuses_an_uneven_batch_and_a_host_callback():
    with pytest.raises(
        UraftError, match=r"256 is not divisible by 256 devices x 2 microbatches.* multiple of 512"
    ):
        lower_train_step(create_config(batch_size=256, accumulation=2), 256, "tpu")
    with pytest.raises(UraftError, match="calls back to the host"):
        lower_train_step(replace(create_config(), model=TwoLayers(has_debug_print=True)), 8, "tpu")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "device_count", "platform"), [("tpu-pod", 256, "tpu"), ("16-gpus", 16, "gpu")])
def test_the_cluster_configs_exchange_by_all_reduce_alone(name, device_count, platform):
    cost = lower_train_step(load_config(f"cluster-{name}"), device_count, platform)
    assert set(cost.collectives) == {"all_reduce"}
    assert not re.search(r"custom_call @\w*callback", cost.program)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"loss/match": 1.0, "loss/smoothness": np.inf, "gradient_norm": np.nan}, "loss/smoothness is inf"),
        ({"loss/match": 1.0, "gradient_norm": np.nan}, "the loss is finite but its gradient is not"),
    ],
)
def test_the_cause_of_non_finite_steps_is_the_first_thing_that_is_not_finite(row, cause):
    assert cause in str(create_nonfinite_error({"step": 5} | row, 3, has_nonfinite_data=False))
