"""Resolve a directory or a glob pattern to image files."""

import glob
import re
from collections.abc import Collection
from pathlib import Path

from uraft_jax.errors import UraftError
from uraft_jax.io.names import sort_naturally
from uraft_jax.io.readers import READERS
from uraft_jax.runtime.filesystem import check_accessible

_MASK_NAME = re.compile(r"mask(?!ed)", re.IGNORECASE)


def list_images(source: str | Path) -> list[Path]:
    """List the image files of `source`.

    Args:
        source: A file, a directory or a glob pattern.

    Returns:
        The file itself, or the non-hidden files with a supported suffix, in natural order.

    Raises:
        UraftError: `source` is empty, does not exist or matches no image.
    """
    if source == "":  # from an unset shell variable; `Path` would resolve it to the working directory
        raise UraftError("an empty name was given for the frames or the mask")
    path = Path(source)
    if check_accessible(path).is_file():
        return [path]
    if path.is_dir():
        entries = list(path.iterdir())
    elif glob.escape(str(source)) != str(source):
        entries = [Path(name) for name in glob.glob(str(source), recursive=True)]  # noqa: PTH207 (may be absolute)
    else:
        raise UraftError(f"{source}: no such file or directory")
    suffixes = READERS.keys() - {".cihx"}  # metadata of the .mraw file with the same stem
    candidates = (entry for entry in entries if entry.suffix.lower() in suffixes and entry.name[0] != ".")
    images = [entry for entry in candidates if check_accessible(entry).is_file()]
    if not images:
        raise UraftError(f"{source}: no images found; the supported suffixes are {', '.join(READERS)}")
    return sort_naturally(images)


def exclude_masks(paths: list[Path], exclude: Collection[str | Path]) -> list[Path]:
    """Remove the files in `exclude` from `paths`, and those with "mask" in their name unless all have it."""
    excluded = {Path(path).resolve() for path in exclude}
    excluded_names = {path.name for path in excluded}
    remaining = [path for path in paths if path.name not in excluded_names or path.resolve() not in excluded]
    return [path for path in remaining if not _MASK_NAME.search(path.stem)] or remaining
