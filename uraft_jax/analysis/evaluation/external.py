"""A method that reads the fields that another tool wrote, so that they can be scored."""

import re
from collections import defaultdict
from pathlib import Path, PurePath

import numpy as np

from uraft_jax.analysis.evaluation.cases import Case, convert_to_midpoint
from uraft_jax.analysis.evaluation.methods import Method
from uraft_jax.analysis.evaluation.scores import Field
from uraft_jax.contracts import Anchor
from uraft_jax.errors import UraftError
from uraft_jax.io.flow_files import FIELD_SUFFIXES, read_flow
from uraft_jax.runtime.filesystem import check_accessible
from uraft_jax.runtime.formatting import format_size

SUFFIXES = (*FIELD_SUFFIXES, ".txt")
_STEM_SUFFIX_PATTERN = re.compile(r"([_-]?img1|[_-]a|(?<=\d)a)?(_flow|_out)?$")
_OPENPIV_COLUMNS = "x y u v flags mask"


def load_external_method(directory: Path, anchor: Anchor = "midpoint") -> Method:
    """Create a method that reads each case's field from a file.

    Args:
        directory: searched recursively for files named after the pairs, with displacements in pixels.
        anchor: the position at which the files' vectors are anchored.

    Returns:
        The method. It raises `UraftError` if a case's file is missing, ambiguous or of the wrong size.

    Raises:
        UraftError: if `directory` does not exist.
    """
    if not check_accessible(directory).is_dir():
        raise UraftError(f"{directory}: no such directory of fields")
    files = defaultdict(list)
    for path in sorted(directory.rglob("[!.]*")):
        if path.suffix.lower() in SUFFIXES:
            files[_get_pair_key(path)].append(path)

    def read_field(case: Case) -> Field:
        pair, (height, width) = PurePath(case.name), case.frame_a.shape
        candidates = files[_get_pair_key(pair)]
        matches = [path for path in candidates if path.parent.name == pair.parent.name] or candidates
        if not matches:
            raise UraftError(
                f"{directory}: no field for {case.name}; expected that name with {', '.join(SUFFIXES)}"
            )
        if len(matches) > 1:
            raise UraftError(f"{matches[0]} and {matches[1]} could both be the field for {case.name}")
        path = matches[0]
        field = _read_openpiv(path, height, width) if path.suffix.lower() == ".txt" else Field(read_flow(path))
        if field.flow.shape != case.truth.shape:
            raise UraftError(
                f"{path}: is {format_size(field.flow.shape)}, but its frames are {format_size((height, width))}"
            )
        return field._replace(flow=convert_to_midpoint(field.flow, anchor))

    return read_field


def interpolate_to_pixels(values: np.ndarray, y: np.ndarray, x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Interpolate (row, column, channel) `values` at ascending `y` and `x` linearly to `shape`; edges clamp."""
    for axis, nodes in enumerate((y, x)):
        position = np.interp(np.arange(shape[axis]), nodes, np.arange(len(nodes)))
        below, above = (
            values.take(round_index(position).astype(int), axis) for round_index in (np.floor, np.ceil)
        )
        values = below + (above - below) * (position % 1).reshape(-1, *[1] * (2 - axis))
    return values


def _get_pair_key(path: PurePath) -> str:
    return _STEM_SUFFIX_PATTERN.sub("", path.stem.casefold())


def _read_openpiv(path: Path, height: int, width: int) -> Field:
    """Read an OpenPIV table, in which y and v point up and the centre of pixel i is at i + 0.5."""
    try:
        table = np.loadtxt(path, usecols=range(6), ndmin=2, encoding="utf-8-sig")
    except ValueError as error:
        raise UraftError(f"{path}: not OpenPIV's columns of numbers, {_OPENPIV_COLUMNS} ({error})") from error
    x, y = table[:, 0] - 0.5, height - 0.5 - table[:, 1]
    columns, rows = np.unique(x), np.unique(y)
    if (
        not len(table)
        or len(np.unique(table[:, :2], axis=0)) != len(table)
        or rows.size * columns.size != len(table)
    ):
        raise UraftError(f"{path}: its {len(table)} vectors do not fill a rectangular grid once")
    if not all(
        nodes[0] >= -0.5 and side / 4 < nodes[-1] - nodes[0] <= side
        for nodes, side in ((columns, width), (rows, height))
    ):
        raise UraftError(
            f"{path}: its grid does not cover the frames; write it in pixels, with a scale and dt of 1"
        )
    _, _, u, v, flags, masked = table[np.lexsort((x, y))].T
    values = np.stack([np.where(masked, np.nan, u), np.where(masked, np.nan, -v), flags != 0], -1)
    dense = interpolate_to_pixels(values.reshape(len(rows), len(columns), 3), rows, columns, (height, width))
    return Field(dense[..., :2], dense[..., 2] >= 0.5)
