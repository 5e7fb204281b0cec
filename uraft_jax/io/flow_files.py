"""Read ground-truth displacement fields from .flo, .npy, HDF5 and .mat files, and write .flo files.

A file holds one array, (y, x, 2) or (2, y, x), or two arrays u and v, each (y, x). An additional axis indexes
fields: the first axis, or the last in MATLAB files.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.io.names import format_names, sort_naturally
from uraft_jax.io.paths import check_input, translate_read_errors
from uraft_jax.runtime.storage import write_atomically

FIELD_SUFFIXES = (".flo", ".npy", ".h5", ".hdf5", ".mat")
MAX_VECTORS = 80_000_000
_FLO_HEADER, _FLO_MAGIC = struct.Struct("<4sii"), b"PIEH"
_FLO_UNKNOWN = 1e9  # Middlebury's sentinel: a larger value denotes an unknown vector


class _FieldArrays(NamedTuple):
    """The arrays of a file, possibly lazy: one with both components, or u and v."""

    arrays: list[Any]
    from_matlab: bool = False
    """Whether the axes are reversed, as in MATLAB's HDF5 files."""

    @property
    def is_series(self) -> bool:
        return self.arrays[0].ndim == (4 if len(self.arrays) == 1 else 3)


def list_field_files(directory: Path) -> list[Path]:
    """List the non-hidden field files in `directory`, in natural order."""
    files = (path for path in directory.glob("[!.]*") if path.suffix.lower() in FIELD_SUFFIXES)
    return sort_naturally(files)


def count_fields(path: Path, variables: Sequence[str] = ()) -> int:
    """Count the fields in the file `path`. `variables` is as for `read_flow`."""
    with _open_fields(path, variables) as stored:
        return len(stored.arrays[0]) if stored.is_series else 1


def read_flow(path: Path, index: int = 0, variables: Sequence[str] = ()) -> np.ndarray:
    """Read one displacement field.

    Args:
        path: A file with one of `FIELD_SUFFIXES`.
        index: The field's index, if the file holds several.
        variables: For HDF5 and .mat files, the names of u and v, or of one array with both components.

    Returns:
        (y, x, 2) float32 u and v, in the file's units. Both are NaN where the vector is unknown.

    Raises:
        UraftError: The file is missing or corrupt, holds no field, or exceeds `MAX_VECTORS`.
    """
    with _open_fields(path, variables) as stored:
        components = [np.array(array[index] if stored.is_series else array, np.float32) for array in stored.arrays]
    components = [component.T if stored.from_matlab else component for component in components]
    flow = np.stack(components, -1) if len(components) == 2 else components[0]
    flow = np.ascontiguousarray(flow if flow.shape[-1] == 2 else np.moveaxis(flow, 0, -1))
    known = np.abs(flow) < _FLO_UNKNOWN
    return flow if known.all() else np.where(known.all(-1, keepdims=True), flow, np.nan)


def write_flo(path: Path, flow: np.ndarray) -> None:
    """Write `flow` (y, x, 2) in Middlebury's format, with its unknown-vector sentinel for NaN."""
    values = np.nan_to_num(flow, nan=10 * _FLO_UNKNOWN).astype("<f4")
    write_atomically(path, _FLO_HEADER.pack(_FLO_MAGIC, flow.shape[1], flow.shape[0]) + values.tobytes())


@contextmanager
def _open_fields(path: Path, variables: Sequence[str]) -> Iterator[_FieldArrays]:
    check_input(path)
    with translate_read_errors(path), ExitStack() as exit_stack:
        stored = _open_arrays(path, variables, exit_stack)
        _check_field_arrays(path, stored)
        yield stored


def _open_arrays(path: Path, variables: Sequence[str], exit_stack: ExitStack) -> _FieldArrays:
    suffix = path.suffix.lower()
    if suffix not in FIELD_SUFFIXES:
        raise UraftError(f"{path}: unsupported field file suffix; expected one of {', '.join(FIELD_SUFFIXES)}")
    if suffix == ".flo":
        return _FieldArrays([_map_flo(path)])
    if suffix == ".npy":
        return _FieldArrays([np.lib.format.open_memmap(path, mode="r")])  # never unpickles
    import h5py

    if suffix == ".mat" and not h5py.is_hdf5(path):
        return _FieldArrays(
            _select_arrays(path, _load_mat(path, path.stat().st_mtime_ns), variables), from_matlab=True
        )
    arrays: dict[str, Any] = {}
    file = exit_stack.enter_context(h5py.File(path, "r"))
    file.visititems(lambda name, item: arrays.update({name: item} if isinstance(item, h5py.Dataset) else {}))
    return _FieldArrays(_select_arrays(path, arrays, variables), from_matlab=suffix == ".mat")


def _map_flo(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        magic, width, height = _FLO_HEADER.unpack(file.read(_FLO_HEADER.size))
    if magic != _FLO_MAGIC:
        raise ValueError("it does not start with PIEH")
    if (size := path.stat().st_size) != (expected_size := _FLO_HEADER.size + 8 * width * height):
        raise ValueError(f"{width} x {height} vectors take {expected_size:,} bytes, and it has {size:,}")
    return np.memmap(path, "<f4", "r", _FLO_HEADER.size, (height, width, 2))


@lru_cache(maxsize=1)  # loadmat reads the entire file, which may hold many fields
def _load_mat(path: Path, _modified_ns: int) -> dict[str, np.ndarray]:
    from scipy.io import loadmat

    return {name: array.T for name, array in loadmat(path).items() if isinstance(array, np.ndarray)}


def _select_arrays(path: Path, arrays: Mapping[str, Any], variables: Sequence[str]) -> list[Any]:
    """Select the arrays named in `variables`; by default u and v, or the only array of rank 3 or more."""
    by_lower_case = {name.lower(): name for name in arrays}
    names = [name.removeprefix("/") for name in variables] or [by_lower_case.get(name, "") for name in "uv"]
    if not variables and not all(names):
        names = [name for name, array in arrays.items() if array.ndim >= 3][:2]
        names = names if len(names) == 1 else []
    if len(names) not in (1, 2) or not set(names) <= arrays.keys():
        raise UraftError(
            f"{path}: holds {format_names(sorted(arrays)) or 'no arrays'}; "
            "set data.variables to the names of u and v, or of one array with both"
        )
    return [arrays[name] for name in names]


def _check_field_arrays(path: Path, stored: _FieldArrays) -> None:
    first, is_split = stored.arrays[0], len(stored.arrays) == 2
    shape = first.shape[stored.is_series :]
    # With a height or width of 2, the component axis is ambiguous.
    is_valid_shape = len(shape) == 2 if is_split else len(shape) == 3 and (shape[0] == 2) != (shape[-1] == 2)
    if not is_valid_shape or any(
        array.shape != first.shape or array.dtype.kind not in "iuf" for array in stored.arrays
    ):
        found = " and ".join(f"{a.dtype} {a.shape[:: -1 if stored.from_matlab else 1]}" for a in stored.arrays)
        raise UraftError(
            f"{path}: holds {found}; expected real numbers of shape (y, x, 2) or (2, y, x), or u and v of (y, x)"
        )
    if (vector_count := np.prod(shape) // (1 if is_split else 2)) > MAX_VECTORS:
        raise UraftError(f"{path}: {vector_count:,} vectors exceed the limit of {MAX_VECTORS:,} for a field")
