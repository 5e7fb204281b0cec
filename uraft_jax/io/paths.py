"""Validate user-supplied paths. Each error names the path and the cause."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import check_accessible

RESULT_SUFFIXES = (".nc",)


def check_input(path: Path) -> None:
    """Raise `UraftError` unless `path` is an existing file."""
    if path.is_dir():
        raise UraftError(f"{path}: is a directory; expected a file")
    if not check_accessible(path).exists():
        raise UraftError(f"{path}: no such file")


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert any exception raised in the block to a `UraftError` that names `path`."""
    try:
        yield
    except UraftError:
        raise
    except PermissionError as error:
        raise UraftError(f"{path}: no permission to read it") from error
    except (
        Exception
    ) as error:  # decoders have no common exception type: zlib, struct and each codec define their own
        cause = " ".join(str(error).split())
        raise UraftError(f"{path}: truncated, corrupt or not a {path.suffix} file ({cause})") from error


def check_output(path: Path, suffixes: Collection[str], overwrite: bool, source: object = None) -> None:
    """Check that an output file can be written.

    Args:
        path: The output file.
        suffixes: The allowed lower-case suffixes.
        overwrite: Whether an existing file may be replaced.
        source: The input. If it is a path, it may not be overwritten even with `overwrite`.

    Raises:
        UraftError: `path` is a directory, has another suffix, has no writable parent, is `source`, or exists
            while `overwrite` is false.
    """
    if path.is_dir():
        raise UraftError(f"{path}: is a directory; expected an output file name")
    if path.suffix.lower() not in suffixes:
        raise UraftError(f"{path}: the output's name must end in {' or '.join(suffixes)}")
    if not check_accessible(path.parent).is_dir():
        raise UraftError(f"{path}: the directory {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK):
        raise UraftError(f"{path}: the directory {path.parent} is not writable")
    if isinstance(source, str | Path) and path.resolve() == Path(source).resolve():
        raise UraftError(f"{path}: is the input itself; choose another name")
    if path.exists() and not overwrite:
        raise UraftError(f"{path}: already exists; choose another name or pass --overwrite")
