"""The paper's evaluation: the final distance between the rope and each of five goals, for each policy."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import stats

from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import atomic_path
from uraft_jax.tasks.rope.control import Policy
from uraft_jax.tasks.rope.shapes import compute_geom_distance, create_straight_shape, sample_shape
from uraft_jax.tasks.rope.simulator import RenderedRope, open_rendered_rope

GOAL_ANGLES = {"90°": 90, "0°": 0, "135°": 135, "45°": 45, "random": None}
"""By goal name, the direction of the straight rope in degrees; None for a random shape."""
ACTIONS_PER_EPISODE = 20
_ANIMATION_SCALE = 4


class Episode(NamedTuple):
    """One rollout of a policy towards one goal."""

    images: list[np.ndarray]
    """The (y, x, 3) uint8 image before the first action and after each action."""
    distances: list[float]
    """The distance from the goal at the same times, in metres summed over the links."""
    goal_image: np.ndarray


def run_episode(
    rope: RenderedRope, policy: Policy, goal_name: str, seed: int, episode_index: int, randomise: bool
) -> Episode:
    """Roll out `policy`. The initial shape, the goal and the domain do not depend on the policy."""
    # The seed is longer than those of training trajectories and does not end in 0, so it repeats none of them.
    seed_sequence = np.random.SeedSequence([seed, episode_index, 1 + list(GOAL_ANGLES).index(goal_name)])
    shape_seed, domain_seed, policy_seed = seed_sequence.spawn(3)
    shape_rng, policy_rng = np.random.default_rng(shape_seed), np.random.default_rng(policy_seed)
    initial_shape, degrees = sample_shape(shape_rng), GOAL_ANGLES[goal_name]
    goal_shape = sample_shape(shape_rng) if degrees is None else create_straight_shape(degrees)
    images = []
    for shape in (goal_shape, initial_shape):
        rope.reset(shape, np.random.default_rng(domain_seed) if randomise else None)
        images.append(rope.render())
    goal_image, goal_positions = images.pop(0), goal_shape.positions
    distances = [compute_geom_distance(rope.positions, goal_positions)]
    for _ in range(ACTIONS_PER_EPISODE):
        rope.apply_action(policy(images[-1], goal_image, policy_rng))
        images.append(rope.render())
        distances.append(compute_geom_distance(rope.positions, goal_positions))
    return Episode(images, distances, goal_image)


def evaluate_policies(
    policies: Mapping[str, Policy],
    episode_count: int = 50,
    randomise: bool = False,
    seed: int = 0,
    on_progress: Callable[[int], None] = lambda completed_count: None,
) -> tuple[dict[str, np.ndarray], dict[str, Episode]]:
    """Run every policy on the same episodes for each goal.

    Args:
        policies: The policies, by name.
        episode_count: The number of episodes for each goal.
        randomise: Whether to apply domain randomisation.
        seed: The random seed of the shapes, the domains and the policies.
        on_progress: Called with the number of episodes completed for each goal.

    Returns:
        Two dicts by policy name: the (episode_count, goal) final distances in metres, and the first episode.

    Raises:
        UraftError: If `episode_count` is below 2, `seed` is negative, or MuJoCo cannot render.
    """
    if episode_count < 2:
        raise UraftError(f"--episodes must be at least 2; got {episode_count}")
    if seed < 0:
        raise UraftError(f"--seed must be at least 0; got {seed}")
    distances = {name: np.empty((episode_count, len(GOAL_ANGLES))) for name in policies}
    first_episodes: dict[str, Episode] = {}
    with open_rendered_rope() as rope:
        for index in range(episode_count):
            for name, policy in policies.items():
                episodes = [run_episode(rope, policy, goal, seed, index, randomise) for goal in GOAL_ANGLES]
                distances[name][index] = [episode.distances[-1] for episode in episodes]
                first_episodes.setdefault(name, episodes[0])
            on_progress(index + 1)
    return distances, first_episodes


def compute_mean_interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean along axis 0, and the half-width of its 95% confidence interval by Student's t."""
    return values.mean(0), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def compute_relative_reduction(distances: np.ndarray, baseline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return 1 - mean(distances) / mean(baseline) for paired samples, and its 95% half-width (delta method)."""
    ratio = distances.mean(0) / baseline.mean(0)
    return 1 - ratio, compute_mean_interval(distances - ratio * baseline)[1] / baseline.mean(0)


def format_distance_table(distances_by_policy: Mapping[str, np.ndarray]) -> str:
    """Format the mean distances of each policy, and their reduction relative to the first policy."""
    baseline = next(iter(distances_by_policy.values()))
    rows = [(list(GOAL_ANGLES), "")]
    for name, distances in distances_by_policy.items():
        means = np.transpose(compute_mean_interval(distances))
        rows.append(([f"{mean:.2f} ± {half_width:.2f}" for mean, half_width in means], name))
        if distances is not baseline:
            reductions = np.transpose(compute_relative_reduction(distances, baseline))
            cells = [f"{reduction:.0%} ± {half_width:.0%}" for reduction, half_width in reductions]
            rows.append((cells, "  distance reduction"))
    return "\n".join(f"{''.join(f' {cell:>12}' for cell in cells)}  {label}".rstrip() for cells, label in rows)


def save_animation(episode: Episode, path: Path) -> None:
    """Write a GIF of the episode, with the rope on the left and the goal on the right."""
    frames = []
    for step, (image, distance) in enumerate(zip(episode.images, episode.distances, strict=True)):
        panels = np.hstack([image, episode.goal_image]).repeat(_ANIMATION_SCALE, 0).repeat(_ANIMATION_SCALE, 1)
        divider_column = panels.shape[1] // 2
        panels[:, divider_column] = 255
        frames.append(Image.fromarray(panels))
        draw = ImageDraw.Draw(frames[-1])
        draw.text((6, 4), f"action {step}, distance {distance:.2f} m", "white", font_size=14)
        draw.text((divider_column + 6, 4), "goal", "white", font_size=14)
    durations_ms = [300] * (len(frames) - 1) + [1500]
    with atomic_path(path) as temporary_path:
        frames[0].save(temporary_path, save_all=True, append_images=frames[1:], duration=durations_ms, loop=0)
