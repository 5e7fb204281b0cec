"""Fill a directory so that an interrupted command leaves it empty and can be repeated."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from uraft_jax.errors import UraftError


@contextmanager
def stage_directory(directory: Path) -> Iterator[Path]:
    """Provide a hidden staging directory, and move its files into `directory`, oldest first, on success.

    Args:
        directory: A new or empty directory. It may be a mount point or the working directory, which cannot be
            replaced by a rename, so the staging directory is created inside it.

    Yields:
        The staging directory.

    Raises:
        UraftError: `directory` exists and is not an empty directory.
    """
    is_new = not directory.exists()
    if not is_new and (not directory.is_dir() or any(directory.iterdir())):
        raise UraftError(f"{directory}: exists and is not an empty directory; choose another")
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(prefix=".unfinished-", dir=directory) as staging:
            yield Path(staging)
            for path in sorted(Path(staging).iterdir(), key=lambda path: path.stat().st_mtime_ns):
                path.replace(directory / path.name)
    finally:
        if is_new and not any(directory.iterdir()):
            directory.rmdir()
