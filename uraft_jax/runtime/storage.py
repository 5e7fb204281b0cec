"""Paths that are either local or in a bucket, such as gs://bucket/run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import atomic_path, expand_home


def is_remote(path: str | Path) -> bool:
    """Return whether `path` is a URL."""
    return "://" in str(path)


def resolve_location(path: str | Path) -> Path:
    """Convert a local path or a gs:// URL to a path object.

    Args:
        path: a local path, in which a leading ~ is expanded, or a gs:// URL.

    Returns:
        A `Path`, or for a URL the `etils.epath.Path` that has the same interface.

    Raises:
        UraftError: the URL has another scheme, or gcsfs is not installed.
    """
    if not is_remote(path):
        return expand_home(path)
    if not str(path).startswith("gs://"):
        raise UraftError(f"{path}: only local paths and gs:// are supported")
    if not find_spec("gcsfs"):
        raise UraftError(f"{path}: gs:// needs gcsfs; run: pip install 'uraft-jax[gcs]'")
    from etils import epath

    return cast(Path, epath.Path(path))


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file at `path` atomically, so that neither a reader nor a crash sees partial content."""
    if is_remote(path):
        path.write_bytes(content)  # an object appears only when its upload ends
        return
    with atomic_path(path) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def remove_new_empty_directories(directory: Path) -> Iterator[None]:
    """On exit, remove `directory` and its parents if the block created them and they are empty."""
    paths = () if is_remote(directory) else (resolved := Path(os.path.realpath(directory)), *resolved.parents)
    missing_paths = [path for path in paths if not path.exists()]
    try:
        yield
    finally:
        for path in missing_paths:
            with suppress(OSError):  # not empty, or never created
                path.rmdir()
