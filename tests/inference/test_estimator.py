"""The pure core, with the shipped weights."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import uraft_jax
from tests.particle_images import render_batch
from uraft_jax import UraftError
from uraft_jax.schema import Flag

SHAPE = (48, 64)
DISPLACEMENTS = np.array([(2.6, -1.3), (-4.2, 0.4), (0.5, 3.0)])
FRAMES_A, FRAMES_B = render_batch(DISPLACEMENTS, SHAPE)
INTERIOR = np.s_[:, 12:-12, 12:-12]
SLOW_MODELS = [pytest.param(name, marks=pytest.mark.slow) for name in ("raft32-small", "cross-correlation")]


@pytest.fixture(scope="module")
def estimator():
    return uraft_jax.load_estimator("compact")


@pytest.fixture(scope="module")
def fields(estimator):
    return jax.device_get(estimator.apply(estimator.params, FRAMES_A, FRAMES_B))


def assert_fields_close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual[:3], expected[:3], atol=tolerance)
    assert np.mean(np.asarray(actual[3]) != expected[3]) < 1e-3


def test_each_pair_of_a_batch_gets_its_own_displacement(fields):
    assert [(array.shape, array.dtype) for array in fields] == [((3, *SHAPE), dtype) for dtype in "fffB"]
    measured = np.stack([fields.u[INTERIOR], fields.v[INTERIOR]], -1)
    assert np.linalg.norm(measured - DISPLACEMENTS[:, None, None], axis=-1).mean((1, 2)).max() < 0.05
    assert (fields.flags[INTERIOR] == 0).all()


@pytest.mark.parametrize("intensity", [np.nan, np.inf, 1e6], ids=["NaN", "infinite", "bright"])
def test_a_corrupt_pair_leaves_the_others_unchanged(estimator, fields, intensity):
    frames_a = FRAMES_A.astype(np.float32)
    frames_a[1, 20, 30] = intensity
    changed = estimator.apply(estimator.params, frames_a, FRAMES_B)
    np.testing.assert_array_equal(np.array(changed)[:, ::2], np.array(fields)[:, ::2])
    assert np.isfinite(intensity) or (changed.flags[1] != 0).all()


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda frames: 257 * frames.astype(np.uint16), id="uint16"),
        pytest.param(lambda frames: frames.astype(">u2"), id="big-endian"),
        pytest.param(lambda frames: (frames - 128.0).astype(np.int8), id="int8"),
        pytest.param(lambda frames: frames.astype(np.int64) << 32, id="int64"),
        pytest.param(lambda frames: frames / 255, id="float64"),
        pytest.param(lambda frames: frames.astype(np.float16), id="float16"),
        pytest.param(lambda frames: jnp.asarray(frames, jnp.bfloat16), id="bfloat16"),
    ],
)
def test_dtype_gain_and_offset_do_not_change_the_field(estimator, fields, convert):
    assert_fields_close(estimator.apply(estimator.params, convert(FRAMES_A), convert(FRAMES_B)), fields)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FRAMES_A[0], FRAMES_B[0]), r"frames_a has shape \(48, 64\); expected \(batch, y, x\).*frames_a\[None\]"),
        ((FRAMES_A, FRAMES_B[..., None]), r"frames_b has shape \(3, 48, 64, 1\); expected \(batch, y, x\)"),
        ((FRAMES_A[:0], FRAMES_B[:0]), "batch >= 1"),
        ((FRAMES_A, FRAMES_B[:2]), r"frames_b has shape \(2, 48, 64\); expected that of frames_a"),
        ((np.zeros((48, 64, 3)), np.zeros((48, 64, 3))), "3 x 64 px is below the minimum"),
        ((FRAMES_A * 1j, FRAMES_B), "dtype complex128; expected real numbers"),
        ((FRAMES_A.astype(str), FRAMES_B), "expected real numbers"),
        (("a.tif", "b.tif"), "frames_a has type str"),
        ((FRAMES_A, FRAMES_B, np.zeros((2, *SHAPE))), r"mask has shape \(2, 48, 64\)"),
    ],
)
def test_wrong_input_is_refused_by_name(estimator, arguments, message):
    with pytest.raises(UraftError, match=message):
        estimator.apply(estimator.params, *arguments)


@pytest.mark.parametrize("model", ["compact", *SLOW_MODELS])
def test_fields_and_their_gradient_trace_with_64_bit_types_enabled(model):
    estimator = uraft_jax.load_estimator(model)
    with jax.enable_x64(True):
        frames = jnp.asarray(FRAMES_A[:1], jnp.float64)
        fields, pullback = jax.eval_shape(lambda b: jax.vjp(partial(apply_u, estimator, frames), b), frames)
        assert (fields.dtype, jax.eval_shape(lambda f, u: f(u), pullback, fields)[0].dtype) == (
            "float32",
            "float64",
        )


def apply_u(estimator, frames_a, frames_b):
    return estimator.apply(estimator.params, frames_a, frames_b).u


def test_changing_or_donating_the_params_does_not_affect_the_next_estimator():
    first = uraft_jax.load_estimator()
    jax.tree.map(lambda array: array.delete(), first.params)
    first.params.clear()
    second = uraft_jax.load_estimator()
    assert sum(np.asarray(array).size for array in jax.tree.leaves(second.params)) > 40_000
    assert first.apply == second.apply


@pytest.mark.slow
def test_masks_apply_pair_by_pair(estimator):
    masks = np.zeros(FRAMES_A.shape, bool)
    masks[0, :10], masks[2, :, 50:] = True, True
    masked = estimator.apply(estimator.params, np.where(masks, np.nan, FRAMES_A), FRAMES_B, list(masks))
    np.testing.assert_array_equal(masked.flags == Flag.MASKED, masks)
    np.testing.assert_allclose(np.nanmedian(masked.u, (1, 2)), DISPLACEMENTS[:, 0], atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["compact", *SLOW_MODELS])
def test_vmap_gives_the_fields_of_a_loop_and_keeps_the_pairs_independent(model):
    """This is also the batching that an accelerator uses."""
    estimator = uraft_jax.load_estimator(model)
    apply_mapped, frames_a = jax.jit(jax.vmap(estimator.apply, (None, 0, 0))), np.float32(FRAMES_A)
    mapped = jax.device_get(apply_mapped(estimator.params, frames_a[:, None], FRAMES_B[:, None]))
    looped = estimator.apply(estimator.params, FRAMES_A, FRAMES_B)
    assert_fields_close([array[:, 0] for array in mapped], looped, tolerance=1e-3)
    frames_a[1] = np.nan
    changed = apply_mapped(estimator.params, frames_a[:, None], FRAMES_B[:, None])
    np.testing.assert_array_equal(np.array(changed)[:, ::2], np.array(mapped)[:, ::2])


@pytest.mark.slow
@pytest.mark.parametrize("model", ["compact", "raft32-small"])
def test_gradient_matches_finite_differences(model):
    estimator = uraft_jax.load_estimator(model)
    frames_a, frames_b = np.float32([FRAMES_A[:2], FRAMES_B[:2]])

    def compute_mean_u(params, frames_b):
        return estimator.apply(params, frames_a, frames_b).u[INTERIOR].mean()

    inputs = estimator.params, frames_b
    evaluate = jax.jit(jax.value_and_grad(compute_mean_u, (0, 1)))
    gradient = evaluate(*inputs)[1]
    # Along the first direction frame B moves to the right, and along the second the weights grow.
    shifting = jax.tree.map(jnp.zeros_like, estimator.params), -np.gradient(frames_b, axis=2)
    scaling = estimator.params, 0 * frames_b
    for direction, step in ((shifting, 0.01), (scaling, 0.001)):
        ahead, behind = (
            evaluate(*jax.tree.map(lambda x, dx, t=t: x + t * dx, inputs, direction))[0] for t in (step, -step)
        )
        derivative = sum(jax.tree.leaves(jax.tree.map(jnp.vdot, gradient, direction)))
        assert float(derivative) == pytest.approx(float(ahead - behind) / (2 * step), rel=0.03, abs=1e-3)


SHARDED_APPLY = """
import sys
from functools import partial
import jax, numpy as np, uraft_jax
from jax.sharding import Mesh, PartitionSpec as P

estimator = uraft_jax.load_estimator(sys.argv[1])
frames, mesh = np.load("frames.npy"), Mesh(np.array(jax.devices()), ("pair",))
apply = jax.shard_map(estimator.apply, mesh=mesh, in_specs=(P(), P("pair"), P("pair")), out_specs=P("pair"))
fields = jax.jit(apply)(estimator.params, *frames)
assert len(fields.u.sharding.device_set) == 2
np.save("fields.npy", fields)

if sys.argv[1] == "compact":
    sharded = jax.device_put(list(frames), jax.NamedSharding(jax.make_mesh((2,), ("pair",)), P("pair")))
    on_explicit_axes = estimator.apply(estimator.params, *sharded)
    assert on_explicit_axes.u.sharding.spec[0] == "pair"
    np.testing.assert_allclose(on_explicit_axes, fields, atol=1e-4)
"""


@pytest.mark.slow
@pytest.mark.parametrize("model", ["compact", *SLOW_MODELS])
def test_shard_map_gives_the_fields_of_one_device(tmp_path, model):
    order = [0, 1, 2, 0]
    np.save(tmp_path / "frames.npy", [FRAMES_A[order], FRAMES_B[order]])
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", SHARDED_APPLY, model], cwd=tmp_path, env=environment, check=True)
    estimator = uraft_jax.load_estimator(model)
    expected = np.array(estimator.apply(estimator.params, FRAMES_A, FRAMES_B))[:, order]
    assert_fields_close(np.load(tmp_path / "fields.npy"), expected)
