"""TFDS builders for directories of 8-bit pairs with ground-truth fields. Importing this module imports TFDS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from uraft_jax.data.directory import DirectorySource
from uraft_jax.data.export import MANIFEST
from uraft_jax.data.tfds import import_tfds
from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import check_accessible

tfds: Any = import_tfds()


class _DirectoryBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, directory: Path, data_dir: str) -> None:
        self._directory, self._pairs = directory, DirectorySource(str(directory)).pairs()
        super().__init__(data_dir=data_dir, file_format="array_record")

    def _info(self) -> Any:
        def build_tensor_feature(dtype: type, *channels: int) -> Any:
            # Raw bytes decode three times as fast as the default list of numbers.
            return tfds.features.Tensor(shape=(None, None, *channels), dtype=dtype, encoding="bytes")

        # TFDS shuffles the records when it writes them, so each stores its name.
        features = {
            "frame_a": build_tensor_feature(np.uint8),
            "frame_b": build_tensor_feature(np.uint8),
            "flow": build_tensor_feature(np.float32, 2),
        }
        features = tfds.features.FeaturesDict(features | {"name": tfds.features.Text()})
        return tfds.core.DatasetInfo(builder=self, description=self.__doc__, features=features)

    def _split_generators(self, download_manager: Any) -> dict[str, Iterator]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for pair in self._pairs:
            if pair.flow is None:
                raise UraftError(f"{pair.name}: has no ground-truth field, such as NAME_flow.flo")
            if not pair.frame_a.dtype == pair.frame_b.dtype == np.uint8:
                raise UraftError(
                    f"{pair.name}: has dtypes {pair.frame_a.dtype} and {pair.frame_b.dtype}; expected uint8"
                )
            name = Path(pair.name).relative_to(self._directory).as_posix()
            yield name, {"name": name, "frame_a": pair.frame_a, "frame_b": pair.frame_b, "flow": pair.flow}


class Cai(_DirectoryBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A copy of the set of Cai, Zhou, Xu and Gao (Exp Fluids 60:73, 2019), which is for research only."""

    name = "cai"


class Generated(_DirectoryBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Particle pairs from `uraft generate`, with ground-truth fields at the midpoint."""

    name = "generated"

    def __init__(self, directory: Path, data_dir: str) -> None:
        if not check_accessible(directory / MANIFEST).is_file():
            raise UraftError(f"{directory}: has no {MANIFEST}, so `uraft generate` did not write or finish it")
        super().__init__(directory, data_dir)


def prepare_dataset(name: str, directory: Path, data_dir: str) -> tuple[str, int]:
    """Build a TFDS data set from a directory of pairs.

    Args:
        name: "cai" or "generated".
        directory: The 8-bit pairs and their ground-truth fields.
        data_dir: The TFDS data directory.

    Returns:
        The directory of the prepared data set, and its pair count.

    Raises:
        UraftError: `directory` is missing or holds invalid pairs, or the data set is already prepared.
    """
    if not check_accessible(directory).is_dir():
        raise UraftError(f"{directory}: no such directory")
    builder = {"cai": Cai, "generated": Generated}[name](directory, data_dir)
    if builder.is_prepared():
        raise UraftError(f"{builder.data_dir}: already holds a prepared set; remove it, or use another --data-dir")
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return builder.data_dir, builder.info.splits["train"].num_examples
