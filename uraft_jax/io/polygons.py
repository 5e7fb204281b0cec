"""Read mask polygons from a text file with one vertex per row, as spreadsheets and ImageJ export them."""

import csv
import math
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.io.paths import check_input

SUFFIXES = (".csv", ".tsv", ".txt")
MAX_BYTES = 1_000_000
_NAME_HEADERS = ("polygon", "name", "label", "id")
_AXIS_HEADER = re.compile(r"([xy])(?:[ _]*[(\[]?(?:px|pixels?)[)\]]?)?")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")


def read_polygons(path: Path) -> list[np.ndarray]:
    """Read the polygons in a CSV, TSV or text file.

    A header names the columns `x` and `y`, and `polygon` if there are several. Lines above it are ignored.
    Without a header the file holds the two columns of one polygon.

    Args:
        path: A UTF-8 file of at most `MAX_BYTES`.

    Returns:
        For each polygon, (vertex, 2) x and y in pixels.

    Raises:
        UraftError: The file is missing, too large, malformed or ambiguous, or a polygon has fewer than 3 vertices.
    """
    lines = _read_lines(path)
    rows = [(line_number, _split_cells(line)) for line_number, line in enumerate(lines, 1)]
    header_index = next(
        (index for index, (_, cells) in enumerate(rows) if {"x", "y"} <= set(_parse_headers(cells))), -1
    )
    headers = ["x", "y"] if header_index < 0 else _parse_headers(rows[header_index][1])
    name_column, body = _find_name_column(headers, path), rows[header_index + 1 :]
    has_decimal_commas = any(";" in lines[line_number - 1] or "," in "".join(cells) for line_number, cells in body)

    polygons: dict[str, list[list[float]]] = defaultdict(list)
    name, after_blank = "", False
    for line_number, cells in body:
        if not any(cells):
            after_blank = bool(polygons)
            continue
        if cells[0].startswith("#"):
            continue
        location, values = f"{path}, line {line_number}", dict(zip(headers, cells, strict=False))
        if after_blank and not name_column:
            raise UraftError(
                f"{location}: follows an empty row, which is ambiguous as a polygon separator; remove that row, "
                "or name each row's polygon under the header polygon,x,y"
            )
        if any(cells[len(headers) :]):
            raise UraftError(f"{location}: has more than {len(headers)} values; start with the header polygon,x,y")
        # An empty name cell continues the previous row's polygon.
        if name_column and not (name := values.get(name_column, "").casefold() or name):
            raise UraftError(f"{location}: has no name in the column {name_column}")
        polygons[name].append(
            [_parse_coordinate(values.get(axis, ""), f"{location}: {axis}", has_decimal_commas) for axis in "xy"]
        )
    for name, vertices in (polygons or {"": []}).items():
        if len(vertices) < 3:
            subject = f"polygon {name!r}" if name else "the polygon"
            raise UraftError(f"{path}: {subject} has {len(vertices)} vertices; expected at least 3")
    return [np.array(vertices) for vertices in polygons.values()]


def _find_name_column(headers: list[str], path: Path) -> str | None:
    """Find the polygon name column. Without one, extra columns are rejected: they may identify polygons."""
    found = next((header for header in _NAME_HEADERS if header in headers), None)
    if headers.count("x") + headers.count("y") > 2 or (found is None and set(headers) - {"x", "y", ""}):
        raise UraftError(f"{path}: the columns must be x,y or polygon,x,y; got {','.join(headers)}")
    return found


def _read_lines(path: Path) -> list[str]:
    check_input(path)
    if path.stat().st_size > MAX_BYTES:
        raise UraftError(f"{path}: exceeds the limit of {MAX_BYTES:,} bytes for a polygon file")
    try:
        return unicodedata.normalize("NFKC", path.read_text(encoding="utf-8-sig")).splitlines()
    except UnicodeDecodeError as error:
        raise UraftError(f"{path}: is not UTF-8 text; save it as CSV UTF-8") from error


def _split_cells(line: str) -> list[str]:
    """Split `line` into cells. The comma is the lowest-priority separator, since it may be a decimal mark."""
    separator = next((candidate for candidate in ";\t|," if candidate in line), None)
    if separator is None or len(line) > csv.field_size_limit():
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _parse_headers(cells: list[str]) -> list[str]:
    normalised = [cell.casefold().lstrip("# ") for cell in (cells[1:] if cells[:1] == ["#"] else cells)]
    return [match[1] if (match := _AXIS_HEADER.fullmatch(header)) else header for header in normalised]


def _parse_coordinate(cell: str, location: str, has_decimal_commas: bool) -> float:
    if has_decimal_commas and re.fullmatch(r"[+-]?[1-9][.,][0-9]{3}", cell):
        raise UraftError(
            f"{location} is {cell}, which may separate thousands or decimals; omit the separator or round it"
        )
    if not (_NUMBER.fullmatch(cell) and math.isfinite(value := float(cell.replace(",", ".")))):
        raise UraftError(f"{location} must be a number of pixels; got {cell[:40]!r}")
    return value
