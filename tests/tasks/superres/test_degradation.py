from itertools import permutations

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, stats

from uraft_jax.errors import UraftError
from uraft_jax.tasks.superres.degradation import (
    DegradationParams,
    ShuffledDegradation,
    create_gaussian_kernel,
    upsample_bicubic,
)

DEGRADATION = ShuffledDegradation(eigenvalues=(0.2, 1.5))
degrade_image = jax.jit(DEGRADATION.degrade_image)
IMAGE = np.random.default_rng(0).uniform(0.3, 0.7, (32, 48, 3)).astype(np.float32)
PILLOW_FILTERS = (Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)


def resize_with_pillow(image, factor, method):
    size = int(image.shape[1] * factor), int(image.shape[0] * factor)
    return np.dstack(
        [Image.fromarray(np.float32(image[..., channel])).resize(size, method) for channel in range(3)]
    )


def create_scipy_kernel(angle, eigenvalues, radius):
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    density = stats.multivariate_normal(cov=rotation @ np.diag(eigenvalues) @ rotation.T).pdf(np.dstack([x, y]))
    return density / density.sum()


def test_kernel_matches_a_rotated_scipy_gaussian():
    np.testing.assert_allclose(
        create_gaussian_kernel(0.7, np.array([8, 0.2]), 7), create_scipy_kernel(0.7, [8, 0.2], 7), atol=1e-6
    )


@pytest.mark.parametrize("sort_keys", list(permutations((0.1, 0.2, 0.3))))
@pytest.mark.parametrize(
    ("method_index", "additive", "multiplicative"), [(0, 0.1, 0.0), (1, 0.0, 0.2), (2, 0.1, 0.0)]
)
def test_each_order_matches_sequential_application(sort_keys, method_index, additive, multiplicative):
    key, eigenvalues = jax.random.key(1), np.array([5.0, 0.6])
    noise = np.asarray(jax.random.normal(key, IMAGE.shape))

    def blur_image(image):
        pixel_size, radius = (1, 3) if image.shape == IMAGE.shape else (4, 1)
        return ndimage.correlate(
            image, create_scipy_kernel(0.4, eigenvalues / pixel_size**2, radius)[..., None], mode="nearest"
        )

    steps = (
        blur_image,
        lambda image: resize_with_pillow(image, 1 / 4, PILLOW_FILTERS[method_index]),
        lambda image: image + (additive + multiplicative * image) * noise[: image.shape[0], : image.shape[1]],
    )
    expected = IMAGE
    for index in np.argsort(sort_keys):
        expected = steps[index](expected)
    params = DegradationParams(np.array(sort_keys), 0.4, eigenvalues, method_index, additive, multiplicative)
    np.testing.assert_allclose(degrade_image(IMAGE, params, key), expected.clip(0, 1), atol=0.51 / 255)


def test_sampled_params_cover_the_papers_ranges_uniformly():
    params = jax.device_get(
        jax.jit(jax.vmap(ShuffledDegradation().sample_params))(jax.random.split(jax.random.key(0), 3000))
    )
    order_counts = np.unique(params.sort_keys.argsort(1), axis=0, return_counts=True)[1]
    np.testing.assert_allclose(order_counts, [500] * 6, rtol=0.15)
    np.testing.assert_allclose(np.bincount(params.method_index), [1000] * 3, rtol=0.1)
    np.testing.assert_allclose([params.eigenvalues.min(), params.eigenvalues.max()], [0.2, 8], atol=0.02)
    np.testing.assert_allclose([params.angle.min(), params.angle.max()], [0, np.pi], atol=0.02)
    assert ((params.additive_sigma > 0) != (params.multiplicative_sigma > 0)).all()


def test_bicubic_upsampling_matches_pillow():
    expected = resize_with_pillow(IMAGE, 4, Image.Resampling.BICUBIC)
    np.testing.assert_allclose(upsample_bicubic(IMAGE[None])[0], expected, atol=1e-5)


def test_descending_range_is_rejected():
    with pytest.raises(UraftError, match=r"eigenvalues must satisfy 0.01 <= min <= max <= 100; got \(8, 0.2\)"):
        ShuffledDegradation(eigenvalues=(8, 0.2))
