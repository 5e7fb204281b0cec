"""Local paths: home expansion, access checks, the cache directory and atomic writes."""

import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

_TAG_LENGTH = 8


def expand_home(path: str | Path) -> Path:
    """Expand a leading ~ or ~user. A name such as ~old, on which `Path.expanduser` fails, is unchanged."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def check_accessible(path: Path) -> Path:
    """Return `path`; raise `PermissionError` if it is inaccessible, which `Path.exists` reports as missing."""
    try:
        path.stat()
    except PermissionError:
        raise
    except OSError, ValueError:
        pass
    return path


def get_cache_directory() -> Path:
    """Return the user's cache directory for this package: on Linux, `uraft` in `XDG_CACHE_HOME` or ~/.cache."""
    return platformdirs.user_cache_path("uraft", appauthor=False)


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Provide a temporary path that replaces `path` if the block succeeds, and is removed if it fails.

    Args:
        path: the final path. Its directory is created if necessary.

    Yields:
        A hidden path in the same directory, with the same suffix, from which writers infer the format.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:_TAG_LENGTH]}{path.suffix}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_temporary_files(path: Path) -> None:
    """Remove the files that `atomic_path(path)` left in a killed process. No process may be writing `path`."""
    for temporary_path in path.parent.glob(f".{glob.escape(path.stem)}.{'[0-9a-f]' * _TAG_LENGTH}{path.suffix}"):
        temporary_path.unlink()
