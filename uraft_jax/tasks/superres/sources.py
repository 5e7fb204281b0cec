"""The image sources of the [data] section. Every source assigns whole images to splits."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np

from uraft_jax.config.tables import require_at_least
from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import expand_home
from uraft_jax.tasks.superres.degradation import SCALE
from uraft_jax.tasks.superres.images import convert_to_rgb, list_images, read_image

Split = Literal["training", "validation", "test", "all"]

_PHOTOGRAPHS_BY_SPLIT = {
    "training": "astronaut.png motorcycle_left.png ihc.png hubble_deep_field.jpg brick.png grass.png coins.png",
    "validation": "retina.jpg gravel.png",
    "test": "chelsea.png coffee.png rocket.jpg camera.png",
}


class Example(NamedTuple):
    """One scene, at high and optionally at low resolution."""

    name: str
    high: np.ndarray
    """(y, x, 3) uint8 or uint16."""
    low: np.ndarray | None = None
    """(y / 4, x / 4, 3). If None, the degradation produces it."""


ExampleReader = Callable[[], Example]


class Source(Protocol):
    """A data set of images."""

    def list_examples(self, split: Split) -> list[ExampleReader]:
        """Return one function for each example of `split`, which reads it."""


@dataclass(frozen=True)
class ImageDirectorySource:
    """High-resolution images in a directory and its subdirectories."""

    path: str

    def list_examples(self, split: Split) -> list[ExampleReader]:
        paths = list_images(expand_home(self.path))
        return select_split([partial(_read_unpaired_example, path) for path in paths], split)


@dataclass(frozen=True)
class PairedImageSource:
    """Two directories of the same scenes, at low and high resolution.

    File names must match, except for their suffix and a marker LR, HR or x4.
    """

    low: str
    high: str

    def list_examples(self, split: Split) -> list[ExampleReader]:
        low_paths, high_paths = (_index_by_scene(expand_home(directory)) for directory in (self.low, self.high))
        if unmatched_scenes := low_paths.keys() ^ high_paths.keys():
            scene = min(unmatched_scenes)
            path, directory = (
                (low_paths[scene], self.high) if scene in low_paths else (high_paths[scene], self.low)
            )
            raise UraftError(f"{path}: has no matching image in {directory}; add one or remove this file")
        return select_split(
            [partial(_read_paired_example, low_paths[scene], path) for scene, path in high_paths.items()], split
        )


@dataclass(frozen=True)
class TfdsSource:
    """A prepared TFDS data set that has an `image` feature and all of its records in the split `train`."""

    name: str = "uc_merced"
    data_dir: str = "~/tensorflow_datasets"

    def list_examples(self, split: Split) -> list[ExampleReader]:
        from uraft_jax.data.tfds import open_split

        records = open_split(self.name, self.data_dir, "train")

        def read_example(index: int) -> Example:
            if "image" not in (record := records[index]):
                raise UraftError(f"data.name: {self.name} has the features {sorted(record)}; expected 'image'")
            return Example(f"{self.name}[{index}]", convert_to_rgb(record["image"]))

        return select_split([partial(read_example, index) for index in range(len(records))], split)


@dataclass(frozen=True)
class PhotographSource:
    """Thirteen photographs that ship with scikit-image, in fixed splits."""

    def list_examples(self, split: Split) -> list[ExampleReader]:
        if (package := find_spec("skimage")) is None:
            raise UraftError(
                "data.kind = \"photographs\" requires scikit-image: pip install 'uraft-jax[superres]'"
            )
        directory = Path(str(package.origin)).parent / "data"
        names = " ".join(_PHOTOGRAPHS_BY_SPLIT.values()) if split == "all" else _PHOTOGRAPHS_BY_SPLIT[split]
        return [partial(_read_unpaired_example, directory / name) for name in names.split()]


@dataclass(frozen=True)
class RectangleSource:
    """Synthetic images of coloured rectangles, for smoke tests that need no files."""

    count: int = 10
    """The number of images."""
    size: int = 64
    """The side of each image, in pixels."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "count", "size")

    def list_examples(self, split: Split) -> list[ExampleReader]:
        return select_split([partial(self._generate_example, index) for index in range(self.count)], split)

    def _generate_example(self, index: int) -> Example:
        rng, image = np.random.default_rng(index), np.zeros((self.size, self.size, 3), np.uint8)
        for (top, bottom), (left, right) in np.sort(rng.integers(self.size + 1, size=(40, 2, 2))):
            image[top:bottom, left:right] = rng.integers(256, size=3)
        return Example(f"rectangles {index}", image)


SOURCES = {
    "folder": ImageDirectorySource,
    "pairs": PairedImageSource,
    "tfds": TfdsSource,
    "photographs": PhotographSource,
    "rectangles": RectangleSource,
}


def select_split[Item](items: Sequence[Item], split: Split) -> list[Item]:
    """Select the paper's random 70% training, 20% validation or 10% test split, regardless of the run's seed."""
    if split == "all":
        return list(items)
    if len(items) < 3:
        raise UraftError(
            f"data: the training, validation and test splits require at least 3 images; got {len(items)}"
        )
    # NumPy guarantees a stable stream across versions only for the legacy generator.
    permutation = np.random.RandomState(0).permutation(len(items))
    boundaries = np.cumsum([max(1, round(fraction * len(items))) for fraction in (0.1, 0.2)])
    indices_by_split = dict(
        zip(("test", "validation", "training"), np.split(permutation, boundaries), strict=True)
    )
    return [items[index] for index in sorted(indices_by_split[split])]


def _read_unpaired_example(path: Path) -> Example:
    return Example(str(path), read_image(path))


def _read_paired_example(low_path: Path, high_path: Path) -> Example:
    low, high = read_image(low_path), read_image(high_path)
    expected_height, expected_width = (length // SCALE for length in high.shape[:2])
    if low.shape[:2] != (expected_height, expected_width):
        raise UraftError(
            f"{low_path}: is {low.shape[1]} x {low.shape[0]} pixels; "
            f"expected {expected_width} x {expected_height}, 1/{SCALE} of the size of {high_path}"
        )
    return Example(str(high_path), high, low)


def _index_by_scene(directory: Path) -> dict[str, Path]:
    """Map scene names to image paths. A scene name is the relative path without suffix, LR, HR or x4."""
    paths_by_scene: dict[str, Path] = {}
    for path in list_images(directory):
        stem = str(path.relative_to(directory).with_suffix("")).lower()
        scene = re.sub(r"(?<![a-z])[lh]r(?![a-z])|_?x4$", "", stem).strip("_- ")
        if paths_by_scene.setdefault(scene, path) != path:
            raise UraftError(f"{path}: has the same scene name as {paths_by_scene[scene]}; rename or move one")
    return paths_by_scene
