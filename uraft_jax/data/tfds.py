"""The source "tfds": prepared TensorFlow Datasets, read without TensorFlow and without network access."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from uraft_jax.data.pairs import LazyPairs, Pair
from uraft_jax.data.stored import StoredPairs
from uraft_jax.errors import UraftError
from uraft_jax.runtime.storage import resolve_location


@dataclass(frozen=True)
class Tfds(StoredPairs):
    """Pairs read from a prepared TFDS data set."""

    name: str
    """A data set from `uraft prepare`, or any with the features `frame_a`, `frame_b` and optionally `flow`."""
    data_dir: str = "~/tensorflow_datasets"
    split: str = "train"

    def pairs(self) -> Sequence[Pair]:
        records = open_split(self.name, self.data_dir, self.split)

        def read_pair(index: int) -> Pair:
            record, location = records[index], f"{self.data_dir}/{self.name}"
            if not {"frame_a", "frame_b"} <= record.keys():
                raise UraftError(f"{location}: has the features {', '.join(record)}; expected frame_a and frame_b")
            name = record["name"].decode() if "name" in record else f"record {index}"
            a, b = (record[key].reshape(record[key].shape[:2]) for key in ("frame_a", "frame_b"))
            return Pair(f"{location}: {name}", a, b, record.get("flow"))

        return LazyPairs(len(records), read_pair)


class SplitReader:
    """Thread-safe access to decoded records by index."""

    def __init__(self, records: Any, directory: str) -> None:
        self._records, self._directory, self._lock = records, directory, threading.Lock()

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        try:
            with self._lock:  # ArrayRecord's readers are not thread-safe
                return self._records[index]
        except Exception as error:  # the reader, the parser and each decoder raise different types
            raise _build_read_error(f"{self._directory}: record {index}", error) from error


def import_tfds() -> ModuleType:
    """Import TFDS with its Google Cloud Storage access disabled, or raise `UraftError` if it is not installed."""
    try:
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise UraftError("TFDS is not installed; run: pip install 'uraft-jax[tfds]'") from error
    # Otherwise every new builder queries Google's bucket for its name. TFDS has no public option for this.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    return tfds


def open_split(name: str, data_dir: str, split: str = "train") -> SplitReader:
    """Open a split of the newest version of a prepared data set.

    Args:
        name: The data set's name.
        data_dir: The TFDS data directory, as a path or URL.
        split: The split's name.

    Returns:
        The decoded records.

    Raises:
        UraftError: The data set is missing, corrupt or not in the `array_record` format, or TFDS is not installed.
    """
    dataset_directory = resolve_location(data_dir) / name
    versions = [info.parent for info in dataset_directory.glob("*/dataset_info.json")]
    versions = [
        version for version in versions if version.name.replace(".", "").isdecimal()
    ]  # skip incomplete builds
    if not versions:
        raise UraftError(
            f"{dataset_directory}: no prepared data set; build it with `uraft prepare` or `tfds build`"
        )
    directory, tfds = str(max(versions, key=lambda version: [*map(int, version.name.split("."))])), import_tfds()
    try:
        builder = tfds.builder_from_directory(directory)
        if builder.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
            raise UraftError(f"{directory}: must be built with --file_format=array_record for random access")
        return SplitReader(builder.as_data_source(split=split), directory)
    except UraftError:
        raise
    except Exception as error:
        raise _build_read_error(f"{directory}: split {split}", error) from error


def _build_read_error(location: str, error: Exception) -> UraftError:
    return UraftError(f"{location} is missing, truncated or corrupt ({' '.join(str(error).split())[:300]})")
