"""Infer order, pairing and gaps from the file names of a recording."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from uraft_jax.errors import UraftError

_NUMBER = re.compile(r"([0-9]+)")
_MARKER_PATTERNS = (
    (re.compile(r"(.*)([ab])()"), ("a", "b")),  # 001a
    (re.compile(r"(.*frame[ _-]?)([ab])((?![a-z]).*)"), ("a", "b")),  # frameA_1
    (re.compile(r"(.*[^0-9])([12])()"), ("1", "2")),  # 001_1, jet_img1
    (re.compile(r"(.*[^0-9])([01])()"), ("0", "1")),
    (re.compile(r"(.*(?<![a-z]))([ab])((?![a-z]).*)"), ("a", "b")),  # a_001
)
_MAX_UNRELATED_FILES = 2  # a larger group of files with one name pattern is a second recording
_MAX_LISTED_NAMES = 5


def sort_naturally(paths: Iterable[Path]) -> list[Path]:
    """Sort `paths` with embedded numbers compared by value, so that img_2 precedes img_10."""

    def get_sort_key(path: Path) -> tuple[list[int | str], str]:
        tokens = _NUMBER.split(str(path).casefold())
        return [int(token) if index % 2 else token for index, token in enumerate(tokens)], str(path)

    return sorted(paths, key=get_sort_key)


def find_marked_pairs(paths: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Pair files by frame markers, as in 001a and 001b. Return none unless at least half of `paths` pair up."""
    for pattern, (marker_a, marker_b) in _MARKER_PATTERNS:
        groups: dict[tuple, dict[str, Path]] = defaultdict(dict)
        unmarked_patterns = set()
        for path in paths:
            if match := pattern.fullmatch(path.stem.casefold()):
                groups[path.parent, match[1], match[3], path.suffix.lower()][match[2]] = path
            else:
                unmarked_patterns.add(_get_name_pattern(path))
        pairs = [
            (by_marker[marker_a], by_marker[marker_b]) for by_marker in groups.values() if len(by_marker) == 2
        ]
        # If img_3 exists, the digits of img_1 and img_2 are frame counters, not markers.
        if 4 * len(pairs) >= len(paths) and not any(_get_name_pattern(a) in unmarked_patterns for a, _ in pairs):
            return pairs
    return []


def select_main_series(paths: Sequence[Path]) -> list[Path]:
    """Select the largest group of `paths` whose names differ only in numbers, or all if no two match."""
    groups = defaultdict(list)
    for path in paths:
        groups[_get_name_pattern(path)].append(path)
    largest, *others = sorted(groups.values(), key=len, reverse=True)
    if len(largest) == 1:
        return list(paths)
    if others and (len(others[0]) > _MAX_UNRELATED_FILES or len(others[0]) == len(largest)):
        raise UraftError(
            f"{largest[0].parent}: holds several series, such as {largest[0].name} and {others[0][0].name}; "
            "select one with a quoted glob pattern, such as 'run/img_*.tif'"
        )
    return largest


def split_at_gaps(paths: Sequence[Path]) -> list[list[Path]]:
    """Split the sorted `paths` at each gap in their numbering."""
    numbers = extract_counters(paths)
    step = min((after - before for before, after in pairwise(numbers)), default=1)
    runs = [[paths[0]]]
    for path, (before, after) in zip(paths[1:], pairwise(numbers), strict=True):
        if after - before > step:
            runs.append([])
        runs[-1].append(path)
    return runs


def extract_counters(paths: Sequence[Path]) -> list[int]:
    """Extract the one number that increases from name to name; without one, return the indices of `paths`."""
    numbers = [[int(number) for number in _NUMBER.findall(path.stem)] for path in paths]
    changing = [column for column in zip(*numbers, strict=False) if len(set(column)) > 1]
    is_counter = len(changing) == 1 and all(before < after for before, after in pairwise(changing[0]))
    return list(changing[0] if is_counter else range(len(paths)))


def format_names(names: Sequence[str]) -> str:
    """Join the first `_MAX_LISTED_NAMES` of `names` for a message, and count the rest."""
    suffix = f" and {len(names) - _MAX_LISTED_NAMES} more" if len(names) > _MAX_LISTED_NAMES else ""
    return ", ".join(names[:_MAX_LISTED_NAMES]) + suffix


def escape_non_utf8(text: str) -> str:
    """Backslash-escape the non-UTF-8 bytes of a file name, which NetCDF cannot store."""
    return text.encode(errors="backslashreplace").decode()


def _get_name_pattern(path: Path) -> tuple[str, str]:
    """Return the stem with "#" for each number and without a trailing frame letter, and the suffix."""
    without_letter = re.sub(r"(?<=[0-9_-])[a-z]$", "", path.stem.casefold())
    return _NUMBER.sub("#", without_letter), path.suffix.lower()
