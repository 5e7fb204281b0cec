"""A GPU's results against the CPU's. They are skipped unless JAX finds a GPU; select them with `-m gpu`."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
import pytest

import uraft_jax
from tests.particle_images import render_batch, render_pair
from uraft_jax.io.results import read_result
from uraft_jax.models.weights import list_shipped_models

pytestmark = pytest.mark.gpu
SHAPE = (96, 128)
FRAMES = np.stack(
    [render_pair(lambda x, y, u=u: (u + 2 * np.sin(y / 15), np.cos(x / 20)), SHAPE, u) for u in (0, 3, 7)], 1
)


def get_platform():
    return jax.default_backend()


@pytest.fixture(scope="module")
def gpu():
    """A process on JAX's default platform; this one is confined to the CPU."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("JAX_PLATFORMS")
            patch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
            platform = pool.submit(get_platform).result()
        if platform != "gpu":
            pytest.skip(f"JAX's default platform is {platform}")
        yield pool


def assert_fields_agree(on_gpu, on_cpu):
    """The limits are a tenth of the error on these frames; a GPU multiplies matrices in TF32."""
    is_valid = (on_gpu["flags"] == 0) & (on_cpu["flags"] == 0)
    difference = np.hypot(on_gpu.u - on_cpu.u, on_gpu.v - on_cpu.v).where(is_valid)
    assert is_valid.mean() > 0.7 and (on_gpu["flags"] != on_cpu["flags"]).mean() < 0.005
    assert difference.mean() < 0.002 and difference.quantile(0.999) < 0.02
    assert abs(on_gpu.uncertainty / on_cpu.uncertainty - 1).where(is_valid).mean() < 0.01


@pytest.mark.parametrize("model", [*list_shipped_models(), "cross-correlation"])
def test_batch_agrees_with_the_cpu(gpu, model):
    on_gpu = gpu.submit(uraft_jax.estimate_batch, *FRAMES, model)
    on_cpu = uraft_jax.estimate_batch(*FRAMES, model)
    assert_fields_agree(on_gpu.result(), on_cpu)


def test_recording_agrees_with_the_cpu_through_every_stage(gpu, write_frames, tmp_path):
    row, column = np.indices(SHAPE)
    displacements = np.random.default_rng(0).uniform(-4, 4, (70, 2))  # more than one batch
    source = write_frames(render_batch(displacements, SHAPE).swapaxes(0, 1).reshape(-1, *SHAPE), double=True)
    target = 1.0 * (np.hypot((row + 0.05 * column) % 12 - 6, (column - 0.05 * row) % 12 - 6) < 3)
    settings = {"mask": row + column < 30, "background": "min", "target": target, "median_test": 2, "grid": 2}
    on_gpu = gpu.submit(uraft_jax.analyze, source, tmp_path / "gpu.nc", **settings)
    uraft_jax.analyze(source, tmp_path / "cpu.nc", **settings)
    assert on_gpu.result().complete
    assert_fields_agree(read_result(tmp_path / "gpu.nc"), read_result(tmp_path / "cpu.nc"))


def compute_frame_gradient():
    estimator = uraft_jax.load_estimator()
    frames_a, frames_b = np.float32(FRAMES[:, :1])
    gradient = jax.grad(lambda frames_b: estimator.apply(estimator.params, frames_a, frames_b).u.mean())
    return np.asarray(jax.jit(gradient)(frames_b))


def test_gradient_agrees_with_the_cpu(gpu):
    on_gpu, on_cpu = gpu.submit(compute_frame_gradient), compute_frame_gradient()
    assert np.linalg.norm(on_gpu.result() - on_cpu) < 0.05 * np.linalg.norm(on_cpu)


def train_briefly(config_name, workdir):
    from uraft_jax.tasks import load_config
    from uraft_jax.training.loop import train

    config = load_config(config_name, ["train.steps=5", "train.log_every=1"])
    return [row["loss"] for row in train(config, workdir, show_progress=False).history]


def test_training_agrees_with_the_cpu(gpu, tmp_path):
    on_gpu, on_cpu = gpu.submit(train_briefly, "smoke", tmp_path / "gpu"), train_briefly("smoke", tmp_path / "cpu")
    assert len(on_cpu) == 5
    np.testing.assert_allclose(on_gpu.result(), on_cpu, rtol=0.02)
