"""Trajectories of random actions on the rope: simulation, and storage in a directory of shard files.

A trajectory is a function of the seed and its index, so a resumed or extended collection equals a new one.
"""

import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uraft_jax.config.tables import require_at_least
from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import atomic_path, expand_home
from uraft_jax.tasks.rope.actions import sample_actions
from uraft_jax.tasks.rope.shapes import sample_shape
from uraft_jax.tasks.rope.simulator import RenderedRope, open_rendered_rope

FORMAT_VERSION = 1
TRAJECTORIES_PER_SHARD = 100
_IMAGES_KEY = "pictures"
"""The name of the image array in a shard file, fixed by the format."""


class Trajectory(NamedTuple):
    """A sequence of actions, with the image before and after each."""

    images: np.ndarray
    """(length + 1, 64, 64, 3) uint8."""
    actions: np.ndarray
    """(length, 4). Action i leads from image i to image i + 1."""


@dataclass(frozen=True)
class SimulatedSource:
    """Trajectories that are simulated at the start of a run. The defaults are the paper's."""

    trajectories: int = 20_000
    """The number of trajectories."""
    length: int = 10
    """The number of actions in each trajectory."""
    randomise: bool = False
    """Whether to apply domain randomisation."""
    seed: int = 0

    def __post_init__(self) -> None:
        require_at_least(1, self, "trajectories", "length")
        require_at_least(0, self, "seed")

    def load_trajectories(self) -> list[Trajectory]:
        """Simulate all trajectories."""
        with open_rendered_rope() as rope:
            return [self.simulate_trajectory(rope, index) for index in range(self.trajectories)]

    def simulate_trajectory(self, rope: RenderedRope, index: int) -> Trajectory:
        """Simulate the trajectory `index`, from a random shape."""
        rng = np.random.default_rng([self.seed, index])
        rope.reset(sample_shape(rng), rng if self.randomise else None)
        images, actions = [rope.render()], []
        for _ in range(self.length):
            actions.append(sample_actions(images[-1], 1, rng)[0])
            rope.apply_action(actions[-1])
            images.append(rope.render())
        return Trajectory(np.stack(images), np.stack(actions))


@dataclass(frozen=True)
class CollectedSource:
    """Trajectories in a directory that `uraft rope collect` wrote."""

    path: str

    def load_trajectories(self) -> list[Trajectory]:
        """Read all shard files into memory."""
        if not (paths := _list_shards(expand_home(self.path))):
            raise UraftError(
                f"{self.path}: contains no part-*.npz trajectory files; run `uraft rope collect` on this directory"
            )
        shards = (_read_shard(path, _IMAGES_KEY, "actions") for path in paths)
        return [Trajectory(*arrays) for shard in shards for arrays in zip(*shard, strict=True)]


SOURCES = {"simulated": SimulatedSource, "collected": CollectedSource}


def collect_trajectories(
    source: SimulatedSource,
    output_directory: Path,
    on_progress: Callable[[int], None] = lambda completed_count: None,
) -> int:
    """Simulate and write the trajectories of `source` that `output_directory` does not contain yet.

    Args:
        source: The number of trajectories and their settings.
        output_directory: The directory of the `part-NNNNN.npz` shard files.
        on_progress: Called after each shard with the number of trajectories completed.

    Returns:
        The number of trajectories added.

    Raises:
        UraftError: If an existing shard is corrupt or has other settings, or if MuJoCo cannot render.
    """
    settings = {"length": source.length, "randomise": source.randomise, "seed": source.seed}
    stored_counts = {path: _count_trajectories(path, settings) for path in _list_shards(output_directory)}
    added_count = 0
    with open_rendered_rope() as rope:
        for shard_index, start in enumerate(range(0, source.trajectories, TRAJECTORIES_PER_SHARD)):
            indices = range(start, min(start + TRAJECTORIES_PER_SHARD, source.trajectories))
            path = output_directory / f"part-{shard_index:05}.npz"
            if (missing_count := len(indices) - stored_counts.get(path, 0)) > 0:
                _write_shard(path, [source.simulate_trajectory(rope, index) for index in indices], settings)
                added_count += missing_count
            on_progress(indices.stop)
    return added_count


def _list_shards(directory: Path) -> list[Path]:
    return sorted(directory.glob("part-*.npz"))


def _count_trajectories(path: Path, settings: dict[str, int]) -> int:
    """Count the trajectories of a shard, which must have been collected with `settings`."""
    actions, *stored_values = _read_shard(path, "actions", *settings)
    for (key, value), stored_value in zip(settings.items(), stored_values, strict=True):
        if stored_value != value:
            raise UraftError(
                f"{path.parent}: was collected with {key} = {stored_value}; got {key} = {value}; "
                "use another directory"
            )
    return len(actions)


def _write_shard(path: Path, trajectories: list[Trajectory], settings: dict[str, int]) -> None:
    images, actions = map(np.stack, zip(*trajectories, strict=True))
    arrays: dict = {_IMAGES_KEY: images, "actions": actions, "format_version": FORMAT_VERSION, **settings}
    with atomic_path(path) as temporary_path:
        np.savez_compressed(temporary_path, **arrays)


def _read_shard(path: Path, *keys: str) -> list[np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file) as shard:
            version, *arrays = (shard[key] for key in ("format_version", *keys))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise UraftError(f"{path}: corrupt trajectory file; delete it and repeat `uraft rope collect`") from error
    if version > FORMAT_VERSION:
        raise UraftError(f"{path}: trajectory format {version} is newer than {FORMAT_VERSION}; upgrade uraft-jax")
    return arrays
