"""One process's copy of the whole result: a sparse file that takes disk space only for the fields written to it.

Its name is NAME.STATE-OWNER.shard. A run continues in the file of an earlier run of its shard by renaming it,
which only one process can do, and which stops the earlier run if it is still alive. The state is "closed" while
HDF5 modifies the file, since a kill may then corrupt it; its fields can still be copied out, but no run continues
in it.
"""

import os
import threading
import uuid
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import xarray as xr

from uraft_jax.io.series_file import (
    FieldArrays,
    Offsets,
    allocate_series,
    read_offsets,
    sync_file,
    write_field,
    write_labels,
)

SUFFIX = ".shard"


class ShardFile:
    """The file in `directory` for the pairs `indices` of a result with `header` and fields like `template`."""

    def __init__(self, directory: Path, header: xr.Dataset, template: xr.Dataset, indices: range) -> None:
        self._directory, self._header, self._template = directory, header, template
        # The source and the rate are in the header, but not in the fingerprint.
        header_hash = zlib.crc32((header.source + header.settings).encode())
        self._prefix = f"{indices.start}-{indices.stop}-{header_hash:08x}"
        self._owner = uuid.uuid4().hex[:12]
        self._allocation_lock = threading.Lock()
        self.name = f"{self._prefix}-{self._owner}"
        self.offsets: Offsets = {}

    def find_predecessor(self, paths: Sequence[Path]) -> Path | None:
        """Find the largest of the shard files `paths` in which this run may continue."""
        candidates = (path for path in paths if path.match(f"{self._prefix}-*.open-*"))
        return max(candidates, key=get_allocated_bytes, default=None)

    def take_over(self, predecessor: Path) -> None:
        """Continue in `predecessor`, unless it is corrupt or another run has taken it."""
        with suppress(OSError, KeyError, RuntimeError):
            offsets, name = read_offsets(predecessor, self._template), get_shard_name(predecessor)
            predecessor.rename(self._get_path("open", name))
            self.name, self.offsets = name, offsets

    def write(self, index: int, arrays: FieldArrays) -> None:
        """Write the field of pair `index`, from any thread."""
        with self._allocation_lock:
            if not self.offsets:
                self.offsets = self._allocate()
        write_field(self._get_path("open"), self.offsets, index, arrays)

    def finalise(self, causes: Sequence[str]) -> Path:
        """Label the file, which must hold every pair, and return its path once all of it is on the disk."""
        path, closed = self._get_path("open"), self._get_path("closed")
        sync_file(path)  # the long wait comes while a run could still continue in the file
        path.rename(closed)
        write_labels(closed, {"failure": causes, "input_stamp": self._header.input_stamp.data.tolist()})
        return closed.rename(path)

    def _allocate(self) -> Offsets:
        closed, causes = self._get_path("closed"), np.full(self._header.sizes["time"], "", object)
        try:
            offsets = allocate_series(self._header.assign_coords(failure=("time", causes)), self._template, closed)
            closed.rename(self._get_path("open"))
            return offsets
        finally:
            closed.unlink(missing_ok=True)

    def _get_path(self, state: str, name: str | None = None) -> Path:
        return self._directory / f"{name or self.name}.{state}-{self._owner}{SUFFIX}"


def get_shard_name(path: Path) -> str:
    """Return the part of a file's name that does not change with its state or owner."""
    return path.name.partition(".")[0]


def get_allocated_bytes(path: Path) -> int:
    """Return the disk space that a sparse file takes; 0 if it does not exist."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return 0
    return status.st_size if os.name == "nt" else 512 * status.st_blocks  # Windows' files are dense by default
