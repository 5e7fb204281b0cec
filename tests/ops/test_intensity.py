import numpy as np

from uraft_jax.ops.intensity import fill_masked_pixels, rescale_range, scale_to_unit_range

FRAMES = np.float32(np.random.default_rng(0).uniform(10, 200, (3, 24, 32, 1))) * np.float32(
    [[[[1]]], [[[50]]], [[[0]]]]
)


def test_each_frame_is_scaled_by_its_own_range_and_a_constant_one_becomes_zero():
    expected = [(frame - frame.min()) / np.ptp(frame) for frame in FRAMES[:2]]
    np.testing.assert_allclose(scale_to_unit_range(FRAMES), [*expected, FRAMES[2]], atol=1e-6)


def test_a_crop_is_scaled_by_the_range_of_its_frame_on_the_device_and_on_the_host():
    expected = scale_to_unit_range(FRAMES)[:, :5, :5]
    np.testing.assert_allclose(scale_to_unit_range(FRAMES[:, :5, :5], FRAMES), expected, atol=1e-6)
    on_host = rescale_range(FRAMES[0, :5, :5], float(FRAMES[0].min()), float(FRAMES[0].max()))
    assert isinstance(on_host, np.ndarray)
    np.testing.assert_allclose(on_host, expected[0], atol=1e-6)


def test_masked_pixels_take_the_intensity_around_them_whatever_their_values():
    visible = np.ones((2, 24, 32, 1), np.float32)
    visible[:, 8:16, 8:16] = 0
    levels = np.float32([7, 300]).reshape(2, 1, 1, 1) * np.ones_like(visible)
    np.testing.assert_allclose(fill_masked_pixels(np.where(visible, levels, np.nan), visible), levels, rtol=1e-5)
