import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import fft, ndimage

from uraft_jax.data.camera import Camera, simulate_jpeg
from uraft_jax.data.flows import RandomFlow, sample_shear_layer, sample_vortex
from uraft_jax.data.generator import Generator
from uraft_jax.data.particles import Particles, render_particles
from uraft_jax.data.random_scalars import ScalarSampler

NOISELESS = Generator(
    size=48,
    flow=RandomFlow(max_displacement=5, gradient=(0.1, 0.1)),
    particles=Particles((0.05, 0.05), (4, 4), brightness=(0.4, 0.4), out_of_plane=(0, 0), unpaired=(0, 0)),
    camera=Camera(noise=(0, 0), faults=0, obstacles=0),
    curriculum_steps=100,
)
KEYS = jax.random.split(jax.random.key(0), 16)
generate_batch = jax.jit(jax.vmap(NOISELESS.sample, (0, None)))


def test_ground_truth_at_the_midpoint_aligns_the_frames():
    batch = jax.device_get(generate_batch(KEYS, 100))
    grid = np.mgrid[:48, :48]

    def compute_mismatch(fraction):
        """Compute the frame difference for vectors anchored at this `fraction` of the displacement."""
        total = 0
        for a, b, flow in zip(batch.frame_a, batch.frame_b, batch.flow, strict=True):
            displacement = np.moveaxis(flow, -1, 0)[::-1]
            a = ndimage.map_coordinates(a[..., 0], grid - fraction * displacement)
            total += np.abs(a - ndimage.map_coordinates(b[..., 0], grid + (1 - fraction) * displacement))[
                6:-6, 6:-6
            ].mean()
        return total / len(KEYS)

    assert compute_mismatch(0.5) < 0.1 * np.abs(batch.frame_a - batch.frame_b).mean()
    assert compute_mismatch(0.5) < min(compute_mismatch(0), compute_mismatch(1))


def test_pair_depends_on_its_key_and_not_on_its_batch_index():
    forward, reverse = generate_batch(KEYS, 100), generate_batch(KEYS[::-1], 100)
    np.testing.assert_array_equal(forward.frame_b, reverse.frame_b[::-1])
    assert not np.array_equal(forward.frame_b[0], forward.frame_b[1])


def test_displacements_are_bounded_and_follow_the_curriculum():
    full = generate_batch(KEYS, 10_000).flow
    assert 3 < np.linalg.norm(full, axis=-1).max() <= 5.001
    np.testing.assert_allclose(generate_batch(KEYS, 50).flow, 0.55 * full, atol=1e-5)


def test_pairs_with_every_fault_have_finite_intensities():
    faulty = Generator(size=20, margin=2, camera=Camera(faults=1, obstacles=1))
    batch = jax.jit(jax.vmap(faulty.sample, (0, None)))(jax.random.split(jax.random.key(1), 200), 0)
    assert batch.frame_a.shape == (200, 24, 24, 1)
    assert batch.frame_a.min() == 0 and batch.frame_a.max() == 1
    assert np.isfinite(batch.flow).all()


@pytest.mark.parametrize("size", [(20, 31), (170, 181)], ids=["by matrix product", "by patches"])
def test_rendering_matches_the_formula(size):
    rng = np.random.default_rng(0)
    x, y, diameter = rng.uniform(-3, size[1] + 3, 80), rng.uniform(-3, size[0] + 3, 80), rng.uniform(1, 5, 80)
    rows, columns = np.mgrid[: size[0], : size[1]][..., None]
    expected = (0.5 * np.exp(-8 * ((columns - x) ** 2 + (rows - y) ** 2) / diameter**2)).sum(-1)
    image = render_particles(*map(jnp.float32, (x, y, diameter, np.full(80, 0.5))), *size, radius=5)
    np.testing.assert_allclose(image, expected, atol=1e-3)


@pytest.mark.parametrize("flow", [sample_shear_layer, sample_vortex])
def test_laminar_flows_have_no_divergence(flow):
    u, v = np.moveaxis(jax.jit(jax.vmap(lambda key: flow(ScalarSampler(key), 64, 64)))(KEYS), 1, 0)
    divergence, curl = (
        np.gradient(u, axis=2) + np.gradient(v, axis=1),
        np.gradient(v, axis=2) - np.gradient(u, axis=1),
    )
    assert divergence[:, 1:-1, 1:-1].std() < 0.02 * curl.std()


def test_jpeg_quantises_the_dct_coefficients_of_each_block():
    frames = np.float32(np.random.default_rng(0).random((1, 16, 16)))
    steps = 0.05 * (1 + np.add.outer(np.arange(8), np.arange(8)) / 2)
    expected = fft.idctn(np.round(fft.dctn(frames[0, 8:, :8], norm="ortho") / steps) * steps, norm="ortho")
    np.testing.assert_allclose(simulate_jpeg(frames, 0.05)[0, 8:, :8], expected, atol=1e-5)
