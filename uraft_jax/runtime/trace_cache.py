"""A persistent cache of traced programs, next to JAX's cache of compiled ones.

JAX looks a compiled program up by its traced form, so every new process still traces and lowers a network,
which takes longer than analysing a pair.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from uraft_jax.runtime.storage import is_remote, write_atomically

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_trace(function: Callable[..., Any], name: str, *arguments: Any) -> Callable[..., Any]:
    """Load the trace of `function` from the compilation cache's directory, or trace it and store it there.

    A change to the package's source files or to the libraries invalidates an entry. A corrupt one is rebuilt.

    Args:
        function: a pure function of arrays.
        name: must distinguish all functions that the package's source can build, as the repr of a config does.
        arguments: a tree of `jax.ShapeDtypeStruct` for each argument of `function`.

    Returns:
        A function equal to `function` for those shapes and dtypes, on the default platform; `function` itself
        if the compilation cache is disabled or remote.
    """
    directory = jax.config.values["jax_compilation_cache_dir"]
    if not (directory and jax.config.values["jax_enable_compilation_cache"]) or is_remote(directory):
        return function
    path = Path(directory) / "traced" / _compute_cache_key(name, arguments)
    if serialized := _read_entry(path):
        return jax.export.deserialize(bytearray(serialized)).call
    exported = jax.export.export(jax.jit(function))(*arguments)
    _write_entry(path, bytes(exported.serialize()))
    return exported.call


def _compute_cache_key(name: str, arguments: tuple[Any, ...]) -> str:
    sources = [(str(path), path.stat().st_mtime_ns) for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py"))]
    versions = [version(library) for library in ("jax", "jaxlib", "flax")]
    settings = [jax.config.values[key] for key in ("jax_enable_x64", "jax_default_matmul_precision")]
    identity = repr((name, arguments, sources, versions, settings, jax.default_backend()))
    return hashlib.sha256(identity.encode()).hexdigest()


def _read_entry(path: Path) -> bytes | None:
    """Return the serialized program, or None if the entry is missing, unreadable or fails its checksum."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    # JAX's deserializer does not validate its input: damage could surface at compilation, or change a constant.
    checksum, serialized = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return serialized if hashlib.sha256(serialized).digest() == checksum else None


def _write_entry(path: Path, serialized: bytes) -> None:
    with suppress(OSError):  # a full disk only costs speed
        write_atomically(path, hashlib.sha256(serialized).digest() + serialized)
