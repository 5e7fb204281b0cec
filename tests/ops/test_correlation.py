import itertools

import jax
import numpy as np
import pytest
from scipy import ndimage

from uraft_jax.ops.correlation import build_correlation_pyramid, look_up_correlations, standardise_features


def sample_normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def look_up_naively(features_a, features_b, flow, levels, radius):
    """Look up one pixel at a time, pooling the correlations themselves and sampling them with SciPy."""
    offsets = range(-radius, radius + 1)
    result = np.zeros((*flow.shape[:3], levels, len(offsets) ** 2))
    for sample, y, x in np.ndindex(flow.shape[:3]):
        plane = features_b[sample] @ features_a[sample, y, x] / np.sqrt(features_a.shape[-1])
        u, v = flow[sample, y, x]
        for n in range(levels):
            points = [((y + v) / 2**n + dy, (x + u) / 2**n + dx) for dx, dy in itertools.product(offsets, offsets)]
            window = ndimage.map_coordinates(plane, np.transpose(points), order=1, mode="grid-constant")
            result[sample, y, x, n] = window
            rows, columns = plane.shape[0] // 2, plane.shape[1] // 2
            plane = plane[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).mean((1, 3))
    return result.reshape(*flow.shape[:3], -1)


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize(("height", "width", "levels", "radius"), [(8, 8, 4, 4), (7, 11, 3, 2), (3, 5, 1, 0)])
def test_lookup_matches_a_naive_loop(height, width, levels, radius, stored):
    a, b = sample_normal(0, 2, height, width, 5), sample_normal(1, 2, height, width, 5)
    flow = 3 * sample_normal(2, 2, height, width, 2)
    flow[0, 0, :3] = [(0, 0), (1e4, -1e4), (-1, 2)]
    result = jax.jit(
        lambda a, b, f: look_up_correlations(build_correlation_pyramid(a, b, levels, stored), f, radius)
    )(a, b, flow)
    np.testing.assert_allclose(result, look_up_naively(a, b, flow, levels, radius), atol=1e-5)


@pytest.mark.parametrize("stored", [True, False])
def test_lookup_gradient_matches_a_naive_loop(stored):
    a, b, direction = (sample_normal(seed, 1, 5, 6, 3) for seed in range(3))
    flow, weights = 2 * sample_normal(3, 1, 5, 6, 2), sample_normal(4, 1, 5, 6, 18)
    compute_gradient = jax.grad(
        lambda b: (weights * look_up_correlations(build_correlation_pyramid(a, b, 2, stored), flow, 1)).sum()
    )
    gradient = jax.jit(compute_gradient)(b)
    # The lookup is linear in either frame's features, so its derivative along a direction is its value there.
    expected = (weights * look_up_naively(a, direction, flow, 2, 1)).sum()
    assert np.vdot(gradient, direction) == pytest.approx(expected, rel=1e-4)


def test_without_a_stored_volume_a_large_frame_needs_little_memory():
    def compute_loss(a, b, flow):
        return jax.numpy.square(
            look_up_correlations(build_correlation_pyramid(a, b, 1, stored=False), flow, 2)
        ).sum()

    features, flow = (jax.ShapeDtypeStruct((1, 256, 256, channels), np.float32) for channels in (64, 2))
    compiled = jax.jit(jax.grad(compute_loss, (0, 1))).lower(features, features, flow).compile()
    # The volume would take 16 GiB, and the features of all 36 positions 576 MiB.
    assert compiled.memory_analysis().temp_size_in_bytes < 200 * 2**20


def test_standardising_uses_the_joint_moments_of_each_pair():
    a, b = sample_normal(0, 2, 4, 5, 3) * np.float32([1, 9]).reshape(2, 1, 1, 1), sample_normal(1, 2, 4, 5, 3) + 2
    result = np.stack(standardise_features(a, b), 1)
    for sample, pair in enumerate(np.stack([a, b], 1)):
        np.testing.assert_allclose(result[sample], (pair - pair.mean()) / pair.std(), atol=1e-5)
