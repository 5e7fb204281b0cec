"""Read and write results: NetCDF-4 files with a format name and version."""

import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from uraft_jax.errors import UraftError
from uraft_jax.io.names import escape_non_utf8
from uraft_jax.io.paths import check_input
from uraft_jax.io.readers import READERS
from uraft_jax.runtime.filesystem import atomic_path

FORMAT = "uraft-result"
FORMAT_VERSION = 1
_REQUIRED_VARIABLES = ("u", "v", "uncertainty", "flags")
"""Every result of format 1 has these. Any other data variable is written and read unchanged."""
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def write_result(field: xr.Dataset, path: str | Path) -> None:
    """Write a result atomically: `path` is replaced only when the new file is complete.

    Args:
        field: A dataset of (y, x) or (time, y, x) variables. All its variables and attributes are stored.
        path: The NetCDF file.

    Raises:
        TypeError: An attribute has a type that NetCDF cannot store.
    """
    with atomic_path(path) as temporary:
        write_netcdf(field, temporary)


def read_result(path: str | Path) -> xr.Dataset:
    """Load a result into memory.

    Args:
        path: A file written by `write_result` or `uraft analyze`.

    Returns:
        The dataset, with all its variables and attributes.

    Raises:
        UraftError: As for `open_result`.
    """
    with open_result(path) as result:
        return result.load()


def open_result(path: str | Path) -> xr.Dataset:
    """Open a result lazily: values are read when they are indexed.

    Args:
        path: A file written by `write_result` or `uraft analyze`.

    Returns:
        The dataset. Close it, or use it in a `with` block.

    Raises:
        UraftError: The file is missing, corrupt, locked by a writer, not a complete result, or of a newer format.
    """
    path = Path(path)
    _check_format(path)
    return xr.open_dataset(path, engine="h5netcdf", cache=False)


def ensure_open_result(result: xr.Dataset | str | Path) -> AbstractContextManager[xr.Dataset]:
    """Return a context manager for a dataset or a path, which closes the dataset only if it opened it."""
    return nullcontext(result) if isinstance(result, xr.Dataset) else open_result(result)


def read_stored_settings(path: str | Path) -> dict[str, Any]:
    """Read the keyword arguments of the analysis that produced the result at `path`."""
    with open_result(path) as result:
        if "settings" not in result.attrs:
            raise UraftError(f"{path}: has no attribute 'settings'; expected a result of `uraft analyze`")
        return json.loads(result.attrs["settings"])


def write_netcdf(field: xr.Dataset, path: Path) -> None:
    """Write `field` with the format name and version to `path`, non-atomically."""
    string_attributes = {
        key: escape_non_utf8(value) for key, value in field.attrs.items() if isinstance(value, str)
    }
    versioned = field.assign_attrs(string_attributes, format=FORMAT, format_version=FORMAT_VERSION)
    # CF forbids missing values in coordinates; xarray would declare one for each float.
    encoding = {name: {"_FillValue": None} for name in field.coords}
    versioned.to_netcdf(path, engine="h5netcdf", encoding=encoding)


def _check_format(path: Path) -> None:
    check_input(path)
    with path.open("rb") as file:
        prefix = file.read(len(_HDF5_SIGNATURE) + 2)
    if not _HDF5_SIGNATURE.startswith(prefix[: len(_HDF5_SIGNATURE)]):
        raise UraftError(f"{path}: {_describe_file_type(path, prefix)}; results are written by `uraft analyze`")
    try:
        with h5py.File(path, "r") as stored:
            _check_contents(path, stored)
    except BlockingIOError as error:
        raise UraftError(f"{path}: another program has it open for writing") from error
    except (OSError, KeyError, RuntimeError) as error:  # the type depends on which HDF5 structure is corrupt
        raise UraftError(f"{path}: the file is truncated or corrupt") from error


def _check_contents(path: Path, stored: h5py.File) -> None:
    if np.ravel(stored.attrs.get("format", "")).astype(str).tolist() != [FORMAT]:  # bytes, if netCDF4 saved it
        raise UraftError(f"{path}: a NetCDF or HDF5 file, but not a result of `uraft analyze`")
    if (version := stored.attrs["format_version"].item()) > FORMAT_VERSION:
        raise UraftError(
            f"{path}: result format {version} is newer than this package reads ({FORMAT_VERSION}); "
            "upgrade uraft-jax"
        )
    for name in _REQUIRED_VARIABLES:  # the file may be a user's selection from a result
        if name not in stored:
            raise UraftError(f"{path}: variable {name} is missing; expected {', '.join(_REQUIRED_VARIABLES)}")
        shape = stored[name].shape
        if len(shape) < 2 or min(shape[-2:]) < 2 or 0 in shape:
            raise UraftError(f"{path}: variable {name} has shape {shape}; expected non-empty, at least (2, 2)")


def _describe_file_type(path: Path, prefix: bytes) -> str:
    if prefix[8:] == b'{"':  # safetensors: a length, then JSON
        return "is a weights file, not a result"
    return "holds frames, not a result" if path.suffix.lower() in READERS else "not a NetCDF-4 file"
