"""Finished pairs, stored beside the output until the last is done.

Each process writes a pair into its own `ShardFile`, and then a small commit record. The process that merges copies
the other files' pairs into its own, so a run without shards writes each pair once.

The directory of an analysis is named by its fingerprint, and a record by its pair and the state of that pair's
files. So pairs of other settings or of changed frames cannot be mixed in, and shards need no lock.
"""

import glob
import json
import shutil
import uuid
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from uraft_jax.errors import UraftError
from uraft_jax.io.names import escape_non_utf8
from uraft_jax.io.series_file import FieldArrays, get_field_arrays, read_field
from uraft_jax.pipeline.series.shard_file import SUFFIX, ShardFile, get_allocated_bytes, get_shard_name
from uraft_jax.runtime.filesystem import atomic_path

_VERSION = 3  # of a record: the byte offsets of the variables in its shard file, and their checksums, as JSON


class StoredPair(NamedTuple):
    record: Path
    shard_file: Path


class ShardStore:
    """The store in OUTPUT.parts/, as the process that measures the pairs `indices` sees it."""

    def __init__(self, output: Path, header: xr.Dataset, template: xr.Dataset, indices: range) -> None:
        self.directory = output.with_name(f"{output.name}.parts") / f"v{_VERSION}-{header.fingerprint}"
        self.shard_file = ShardFile(self.directory, header, template, indices)
        self._output, self._template, self._stamps = output, template, header.input_stamp.data
        self._written: set[int] = set()

    def count_reclaimable_bytes(self, overwrite: bool) -> int:
        """Count the disk space that is in use, and that `claim` will reuse or free."""
        others = self._list_other_stores() if overwrite else []
        discarded = [path for other in others for path in _glob(other, f"*{SUFFIX}")]
        return sum(get_allocated_bytes(path) for path in (*discarded, self._find_predecessor()) if path)

    def claim(self, overwrite: bool) -> None:
        """Continue where this shard stopped. Another analysis's store is refused, or removed on `overwrite`."""
        for other in self._list_other_stores():
            if not overwrite:
                raise UraftError(
                    f"{other.parent}: holds an unfinished run with other settings, weights or frames, or of "
                    "another version; finish it with its original command, choose another output, or pass "
                    "--overwrite to discard it"
                )
            shutil.rmtree(other, ignore_errors=True)  # another shard may be removing it too
        self.directory.mkdir(parents=True, exist_ok=True)
        for marker in _glob(self.directory, "*.complete"):  # the store is in use again
            marker.unlink(missing_ok=True)
        if predecessor := self._find_predecessor():
            self.shard_file.take_over(predecessor)

    def find_finished(self, indices: Sequence[int]) -> dict[int, StoredPair]:
        """Find those of the pairs `indices` that any shard has stored."""
        # Records first: a shard file is older than its records, so none is missed that has just been created.
        records = {path: path.name.split(".") for path in _glob(self.directory, "*.*.record")}
        files = {get_shard_name(path): path for path in _glob(self.directory, f"*{SUFFIX}")}
        stored = {key: StoredPair(path, files[name]) for path, (key, name, *_) in records.items() if name in files}
        return {index: stored[self._get_key(index)] for index in indices if self._get_key(index) in stored}

    def find_failed(self, indices: Sequence[int]) -> set[int]:
        keys = {path.stem for path in _glob(self.directory, "*.failed")}
        return {index for index in indices if self._get_key(index) in keys}

    def write(self, index: int, field: xr.Dataset) -> None:
        """Store the field of pair `index`, from any thread."""
        arrays = get_field_arrays(field, self._template)
        self.shard_file.write(index, arrays)
        record = {"offsets": self.shard_file.offsets, "checksums": _compute_checksums(arrays)}
        with atomic_path(self.directory / f"{self._get_key(index)}.{self.shard_file.name}.record") as temporary:
            temporary.write_text(json.dumps(record))
        self._written.add(index)

    def fetch(self, index: int, stored: StoredPair) -> bool:
        """Verify a finished pair and copy it to this process's file. A corrupt one is removed and gives False."""
        if index in self._written:
            return True
        with suppress(ValueError):  # after a power failure, a record may be empty and its field unwritten
            record = json.loads(stored.record.read_bytes())
            arrays = read_field(stored.shard_file, record["offsets"], index, self._template)
            if _compute_checksums(arrays) == record["checksums"]:
                if get_shard_name(stored.shard_file) != self.shard_file.name:
                    self.shard_file.write(index, arrays)
                return True
        stored.record.unlink(missing_ok=True)
        return False

    def publish(self, causes: Sequence[str]) -> None:
        """Rename this process's file, which must hold every pair, to the output, and remove the store."""
        complete = self.shard_file.finalise(causes)
        (self.directory / f"{self.shard_file.name}.complete").touch()
        try:
            complete.replace(self._output)
            self.remove()
        except KeyboardInterrupt:
            self.finish_publishing()
            raise

    def finish_publishing(self) -> None:
        """Finish a `publish` that was interrupted after the result appeared. An unfinished run's store stays.

        A shard file that was marked as complete, and is gone, has become the result.
        """
        marked, present = (
            {*map(get_shard_name, _glob(self.directory, f"*{end}"))} for end in (".complete", SUFFIX)
        )
        if marked - present:
            self.remove()
        self.delete_obsolete()
        with suppress(OSError):
            self.directory.parent.rmdir()

    def write_failure(self, index: int, cause: str) -> None:
        with atomic_path(self._get_failure_path(index)) as temporary:
            temporary.write_text(escape_non_utf8(cause), encoding="utf-8")

    def read_failure(self, index: int) -> str:
        """Read the cause. A power failure may empty its file, but an empty cause would mark the pair as valid."""
        return self._get_failure_path(index).read_text(encoding="utf-8") or "the cause was lost"

    def delete_failure(self, index: int) -> None:
        self._get_failure_path(index).unlink(missing_ok=True)

    def remove(self) -> None:
        """Remove the store. It is renamed atomically first, so that no other shard finds only a part of it."""
        with suppress(OSError):  # another shard was first
            self.directory.rename(self.directory.with_name(f"obsolete-{uuid.uuid4().hex}"))
        self.delete_obsolete()

    def delete_obsolete(self) -> None:
        """Delete the directories that `remove` has renamed, in this run or in one that was killed."""
        for obsolete in _glob(self.directory.parent, "obsolete-*"):
            shutil.rmtree(obsolete, ignore_errors=True)
            with suppress(OSError):  # it stays if anything else is in it
                self.directory.parent.rmdir()

    def _list_other_stores(self) -> list[Path]:
        return [other for other in _glob(self.directory.parent, "v*-*") if other != self.directory]

    def _find_predecessor(self) -> Path | None:
        return self.shard_file.find_predecessor(_glob(self.directory, f"*{SUFFIX}"))

    def _get_key(self, index: int) -> str:
        return f"{index:06d}-{self._stamps[index]}"

    def _get_failure_path(self, index: int) -> Path:
        return self.directory / f"{self._get_key(index)}.failed"


def _compute_checksums(arrays: FieldArrays) -> list[int]:
    return [zlib.crc32(array.data) for array in arrays.values()]


def _glob(directory: Path, pattern: str) -> list[Path]:
    """`Path.glob` raises if another shard removes `directory` concurrently; `glob.glob` finds nothing."""
    return [directory / name for name in glob.glob(pattern, root_dir=directory)]  # noqa: PTH207
