"""A (time, y, x) result file that is written field by field, in any order and from any thread.

HDF5 allocates the file once. Fields are then written directly at their byte offsets, so killing the process
cannot corrupt those already written. The variables are the data variables of a template field.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import h5netcdf
import h5py
import numpy as np
import xarray as xr

from uraft_jax.io.results import write_netcdf

FieldArrays = Mapping[str, np.ndarray]
"""The (y, x) variables of one field."""
Offsets = Mapping[str, int]
"""For each variable, the file offset of its first field, in bytes."""
_HEADER_BYTES, _LABEL_BYTES = 400_000, 500  # upper bounds on HDF5's metadata, per file and per time step


def allocate_series(header: xr.Dataset, template: xr.Dataset, path: Path) -> Offsets:
    """Create a series file with uninitialised fields.

    Args:
        header: The coordinates, including `time`, and the attributes of the result.
        template: A field whose (y, x) data variables give the names, dtypes and attributes to allocate.
        path: The file to create.

    Returns:
        The offsets for `write_field` and `read_field`.

    Raises:
        OSError: The file cannot be written at its full size.
    """
    time_count, field_bytes = header.sizes["time"], count_field_bytes(template)
    # Probe the size first: a failed write (full disk, FAT32's 4 GB limit) crashes the process inside HDF5.
    with path.open("wb") as probe:
        probe.truncate(probe.write(bytes(_HEADER_BYTES + time_count * _LABEL_BYTES)) + time_count * field_bytes)
    write_netcdf(header, path)
    auxiliary_coordinates = " ".join(str(name) for name in header.coords if name not in header.dims)
    with h5netcdf.File(path, "r+") as file:
        for name, array in template.data_vars.items():
            # With a fill value, HDF5 would write the whole array twice.
            variable = file.create_variable(name, ("time", "y", "x"), array.dtype)
            variable.attrs.update(array.attrs | {"coordinates": auxiliary_coordinates})
            variable[-1, -1, -1] = 0  # HDF5 allocates storage on the first write
    sync_file(path)
    return read_offsets(path, template)


def read_offsets(path: Path, template: xr.Dataset) -> Offsets:
    """Read the offsets of the variables of `template` from an allocated series file."""
    with h5py.File(path, "r", locking=False) as file:
        return {str(name): file[name].id.get_offset() for name in template.data_vars}


def count_field_bytes(template: xr.Dataset) -> int:
    """Count the bytes of one time step, over all variables of `template`."""
    return sum(array.nbytes for array in template.data_vars.values())


def get_field_arrays(field: xr.Dataset, template: xr.Dataset) -> FieldArrays:
    """Return the variables of `field` as contiguous arrays with the dtypes of `template`."""
    dtypes = {str(name): array.dtype for name, array in template.data_vars.items()}
    return {name: np.ascontiguousarray(field.variables[name].data, dtype) for name, dtype in dtypes.items()}


def write_field(path: Path, offsets: Offsets, index: int, arrays: FieldArrays) -> None:
    """Write `arrays` as time step `index`."""
    with path.open("r+b") as file:
        for name, array in arrays.items():
            file.seek(offsets[name] + index * array.nbytes)
            file.write(array.data)
        if sys.platform == "linux":
            # Start writeback, so that later fields reuse these pages: new pages cost five times as much.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_field(path: Path, offsets: Offsets, index: int, template: xr.Dataset) -> FieldArrays:
    """Read time step `index`. Values that were never written or lie past the end of the file are zero."""
    arrays = {str(name): np.zeros(array.shape, array.dtype) for name, array in template.data_vars.items()}
    with path.open("rb") as file:
        for name, array in arrays.items():
            file.seek(offsets[name] + index * array.nbytes)
            file.readinto(array.data)
    return arrays


def write_labels(path: Path, labels: Mapping[str, Sequence[str]]) -> None:
    """Overwrite string coordinates along `time`, given by name in `labels`."""
    with h5py.File(path, "r+") as file:
        for name, values in labels.items():
            file[name][:] = values
    sync_file(path)


def sync_file(path: Path) -> None:
    """Flush `path` to disk. After a power failure, unflushed data would read as valid zero vectors."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
