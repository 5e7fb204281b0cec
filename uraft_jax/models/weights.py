"""Weights files: safetensors with the model's config in the metadata, so that loading never runs code."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError
from safetensors.numpy import load, save

from uraft_jax.config.tables import Table
from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import check_accessible
from uraft_jax.runtime.storage import is_remote, resolve_location, write_atomically
from uraft_jax.version import __version__

Params = dict[str, Any]
"""Nested dictionaries of arrays."""

FORMAT_VERSION = 1
MAX_BYTES = 2**31
SHIPPED_DIRECTORY = Path(__file__).parent / "shipped"
_METADATA_KEY = "uraft"
# The formats most often mistaken for weights, by their magic bytes.
_OTHER_FORMATS = {
    b"\x89HDF": "a NetCDF or HDF5 file, such as a result",
    b"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint for `uraft import-weights`",
}


class Weights(NamedTuple):
    """The contents of a weights file."""

    params: Params
    model_config: Table
    """The model's `kind` and settings."""
    provenance: Table
    """How the weights were produced."""
    sha256: str
    """Of the whole file."""


def save_weights(path: str | Path, params: Params, model_config: Table, provenance: Table | None = None) -> str:
    """Write a weights file atomically.

    Args:
        path: The path or URL of the file.
        params: The network's parameters.
        model_config: The model's `kind` and settings.
        provenance: JSON-serialisable notes on how the weights were produced.

    Returns:
        The file's SHA-256, in hexadecimal.
    """
    header = {
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "model": model_config,
        "provenance": provenance or {},
    }
    tensors = {name: np.asarray(array, order="C") for name, array in flatten_dict(params, sep="/").items()}
    content = save(tensors, {_METADATA_KEY: json.dumps(header)})
    write_atomically(resolve_location(path), content)
    return hashlib.sha256(content).hexdigest()


def list_shipped_models() -> list[str]:
    """List the names of the models that the package includes, in alphabetical order."""
    return sorted(path.stem for path in SHIPPED_DIRECTORY.glob("*.safetensors"))


def load_weights(name_or_path: str | Path) -> Weights:
    """Read a weights file.

    Args:
        name_or_path: The name of a shipped model, or the path or URL of a weights file.

    Returns:
        The parameters as NumPy arrays, with the file's metadata and hash.

    Raises:
        UraftError: If the file is missing, too large, truncated, of another format or of a newer format version.
    """
    path = _resolve_weights_path(str(name_or_path))
    if not is_remote(path) and (size := path.stat().st_size) > MAX_BYTES:
        raise UraftError(f"{path}: the file has {size:,} bytes; a weights file may have at most {MAX_BYTES:,}")
    content = path.read_bytes()
    header = _parse_header(path, content)
    params = unflatten_dict(decode_tensors(path, content), sep="/")
    return Weights(params, header["model"], header["provenance"], hashlib.sha256(content).hexdigest())


def decode_tensors(path: Path, content: bytes) -> dict[str, np.ndarray]:
    """Decode the arrays in the `content` of any safetensors file. `path` is for error messages."""
    _require_safetensors(path, content)
    try:
        return load(content)
    except SafetensorError as error:
        raise UraftError(f"{path}: truncated or corrupt ({error})") from error
    except KeyError as error:
        raise UraftError(f"{path}: contains tensors of dtype {error}, which NumPy does not support") from error


def fill_params(params: Params, stored: Params, origin: str, partial: bool = False) -> Params:
    """Replace a model's parameters by stored ones.

    Args:
        params: The model's parameters, which give the expected names and shapes.
        stored: The values to use.
        origin: The source of `stored`, for error messages.
        partial: Whether to skip a name that only one side has. At least one name must match.

    Returns:
        A tree with the structure of `params`.

    Raises:
        UraftError: If shapes differ, or names differ beyond what `partial` allows.
    """
    expected, found = flatten_dict(params, sep="/"), flatten_dict(stored, sep="/")
    common = expected.keys() & found.keys()
    for name in sorted(common):
        if found[name].shape != expected[name].shape:
            shapes = f"has shape {found[name].shape}; expected {expected[name].shape}"
            raise UraftError(f"{origin}: parameter {name} {shapes}")
    if (missing := expected.keys() - found.keys()) and not (partial and common):
        raise UraftError(f"{origin}: lacks {len(missing)} of the model's parameters, such as {min(missing)}")
    if (unused := found.keys() - expected.keys()) and not partial:
        raise UraftError(f"{origin}: has {len(unused)} parameters unknown to the model, such as {min(unused)}")
    return unflatten_dict({name: found.get(name, initial) for name, initial in expected.items()}, sep="/")


def _resolve_weights_path(name_or_path: str) -> Path:
    if name_or_path in list_shipped_models():
        return SHIPPED_DIRECTORY / f"{name_or_path}.safetensors"
    if not (path := check_accessible(resolve_location(name_or_path))).exists():
        names = ", ".join(list_shipped_models()) or "none"
        raise UraftError(f"{name_or_path}: no such weights file or shipped model (shipped: {names})")
    if path.is_dir():
        raise UraftError(
            f"{path}: a directory, not a weights file; a run stores its weights in weights.safetensors"
        )
    return path


def _require_safetensors(path: Path, content: bytes) -> None:
    """Check that `content` starts with a small 8-byte length and then JSON. A truncated file passes too."""
    if any(content[4:8]) or content[8:9] not in (b"", b"{"):
        description = _OTHER_FORMATS.get(content[:4], "a file of another kind")
        raise UraftError(f"{path}: not a weights file (safetensors), but {description}")


def _parse_header(path: Path, content: bytes) -> Table:
    """Parse this package's entry in the safetensors metadata, and check its format version."""
    _require_safetensors(path, content)
    try:  # the library exposes metadata only for a local file
        safetensors_header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    except ValueError as error:
        raise UraftError(f"{path}: truncated or corrupt (its header is incomplete)") from error
    try:
        header = json.loads(safetensors_header["__metadata__"][_METADATA_KEY])
        is_newer = (version := header["format_version"]) > FORMAT_VERSION
    except (KeyError, TypeError, ValueError) as error:
        raise UraftError(f"{path}: not a uraft weights file: its metadata contains no model config") from error
    if is_newer:
        raise UraftError(
            f"{path}: format_version is {version}, newer than the supported {FORMAT_VERSION}; upgrade uraft-jax"
        )
    return header
