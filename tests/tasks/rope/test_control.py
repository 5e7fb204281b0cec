import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from uraft_jax.errors import UraftError
from uraft_jax.tasks.rope.actions import segment_rope
from uraft_jax.tasks.rope.control import create_sampling_controller, load_controller, sample_random_action
from uraft_jax.tasks.rope.evaluate import (
    compute_mean_interval,
    compute_relative_reduction,
    format_distance_table,
    run_episode,
)


def compute_centroid(image):
    """Return the centroid (x, y) of the rope, in metres."""
    rows, columns = np.nonzero(segment_rope(image))
    return np.array([columns.mean() - 31.5, 31.5 - rows.mean()]) / 64


def predict_centroid(images, actions):
    """An analytic dynamics model: the latent is the rope's centroid, which moves by half of each displacement."""
    mask = images[0, ..., 0] > 128
    y, x = jnp.mgrid[:64, :64]
    latents = jnp.stack([(mask * axis).sum((1, 2)) / mask.sum((1, 2)) for axis in (x, -y)], -1) / 64
    return latents[0] + 0.05 * actions[:, 2:], latents[1:]


def test_controller_minimises_the_latent_distance(rope):
    controller = create_sampling_controller(predict_centroid)
    for episode_index in range(3):
        episode = run_episode(rope, controller, "random", 0, episode_index, randomise=False)
        initial_distance, final_distance = (
            np.linalg.norm(compute_centroid(episode.images[i]) - compute_centroid(episode.goal_image))
            for i in (0, -1)
        )
        assert final_distance < min(0.015, initial_distance / 2)


def test_episode_depends_on_its_index_and_not_on_the_policy(rope):
    def select_zero_action(image, goal_image, rng):
        return np.zeros(4)

    reference, same_index, other_index = (
        run_episode(rope, policy, "random", 0, episode_index, randomise=True)
        for policy, episode_index in ((sample_random_action, 0), (select_zero_action, 0), (select_zero_action, 1))
    )
    np.testing.assert_array_equal(
        [reference.goal_image, reference.images[0]], [same_index.goal_image, same_index.images[0]]
    )
    np.testing.assert_array_equal(reference.goal_image[0, 0], reference.images[0][0, 0])  # same table colour
    assert other_index.distances[0] != same_index.distances[0] == pytest.approx(same_index.distances[-1], abs=1e-3)


def test_mean_interval_matches_scipy_t_test():
    values = np.random.default_rng(0).normal(3, 1, 12)
    mean, half_width = compute_mean_interval(values)
    assert (mean - half_width, mean + half_width) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_relative_reduction_interval_has_95_percent_coverage():
    common, policy_noise, baseline_noise = np.random.default_rng(0).gamma(4, size=(3, 50, 4000))
    reduction, half_width = compute_relative_reduction(0.6 * (common + policy_noise), common + baseline_noise)
    assert (abs(reduction - 0.4) < half_width).mean() == pytest.approx(0.95, abs=0.015)


def test_table_separates_cells_that_exceed_the_column_width():
    # Two samples 20 apart have a standard error of 10, and t(0.975, 1) = 12.706.
    row = format_distance_table({"policy": np.array([[90.0] * 5, [110.0] * 5])}).splitlines()[1]
    assert row.split() == ["100.00", "±", "127.06"] * 5 + ["policy"]


def test_piv_weights_are_rejected():
    with pytest.raises(UraftError, match="the model kind is 'compact'; expected 'rope'"):
        load_controller("compact")
