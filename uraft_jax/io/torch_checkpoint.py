"""Read the tensors of a `torch.save` file without PyTorch and without executing code from the file.

The file is a pickle, which names the callables to invoke. None is imported: those that build tensors map to
local implementations, and all others to an inert placeholder class.
"""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from uraft_jax.errors import UraftError

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C  # the first pickle of a file from before PyTorch 1.6
_STORAGE_DTYPES: dict[str, Any] = {
    "Float": np.float32,
    "Double": np.float64,
    "Half": np.float16,
    "BFloat16": jnp.bfloat16,
    "Long": np.int64,
    "Int": np.int32,
    "Short": np.int16,
    "Char": np.int8,
    "Byte": np.uint8,
    "Bool": np.bool_,
}


class _Storage(NamedTuple):
    key: str
    dtype: np.dtype


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def build_array(self, buffers: Mapping[str, bytes]) -> np.ndarray:
        key, dtype = self.storage
        # NumPy rejects an out-of-bounds view, except on an empty buffer.
        if not buffers[key] and all(self.shape):
            raise ValueError("a tensor has no data")
        strides = [stride * dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, dtype, buffers[key], self.offset * dtype.itemsize, strides)


class _Placeholder(dict):
    """Replaces any other object, such as a run's arguments or its scheduler."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        pass

    def extend(self, items: Any) -> None:
        pass


class _RestrictedUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.endswith("Storage"):
            return np.dtype(_STORAGE_DTYPES[name.removesuffix("Storage")])
        replacements = {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *arguments: _Tensor(*arguments[:4]),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
        }
        return replacements.get(f"{module}.{name}", _Placeholder)

    def persistent_load(self, identifier: Any) -> _Storage:
        _, dtype, key, *_ = identifier
        self.dtypes[key] = dtype
        return _Storage(key, dtype)


def read_tensors(path: str | Path) -> dict[str, np.ndarray]:
    """Read all tensors of a PyTorch checkpoint.

    Args:
        path: A `torch.save` file, in the zip format or the legacy format.

    Returns:
        Each tensor in the file's nested dictionaries, under its keys joined by dots.

    Raises:
        UraftError: The file is truncated or is not a PyTorch checkpoint.
    """
    with Path(path).open("rb") as file:
        try:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            content, buffers = _read_archive(file) if is_zip else _read_legacy_format(file)
            return {name: tensor.build_array(buffers) for name, tensor in _flatten_tensors(content).items()}
        except Exception as error:  # unpickling a corrupt file can raise anything
            raise UraftError(f"{path}: truncated, or not a PyTorch checkpoint ({error!r:.100})") from error


def _read_archive(file: IO[bytes]) -> tuple[Any, dict[str, bytes]]:
    with zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{root}/data.pkl") as pickled:
            unpickler = _RestrictedUnpickler(pickled)
            content = unpickler.load()
        return content, {key: archive.read(f"{root}/data/{key}") for key in unpickler.dtypes}


def _read_legacy_format(file: IO[bytes]) -> tuple[Any, dict[str, bytes]]:
    """Read five consecutive pickles, then each storage, prefixed by its element count."""
    if _RestrictedUnpickler(file).load() != _LEGACY_MAGIC:
        raise ValueError("unknown first record")
    _version, _system = _RestrictedUnpickler(file).load(), _RestrictedUnpickler(file).load()
    unpickler = _RestrictedUnpickler(file)
    content, keys = unpickler.load(), _RestrictedUnpickler(file).load()
    sizes = (int.from_bytes(file.read(8), "little") * unpickler.dtypes[key].itemsize for key in keys)
    return content, {key: file.read(size) for key, size in zip(keys, sizes, strict=True)}


def _flatten_tensors(content: Any, prefix: str = "") -> dict[str, _Tensor]:
    if isinstance(content, _Tensor):
        return {prefix.removesuffix("."): content}
    children = content.items() if isinstance(content, dict) else ()
    return {
        name: tensor
        for key, child in children
        for name, tensor in _flatten_tensors(child, f"{prefix}{key}.").items()
    }
