"""`uraft_jax.export`: choosing a writer, and naming and checking its output files."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import xarray as xr

from uraft_jax.analysis.export import binary, paraview, text
from uraft_jax.analysis.field import get_first_component, subsample_field
from uraft_jax.analysis.snapshots import count_snapshots, iterate_snapshots, select_snapshot
from uraft_jax.calibration.scale import YAxis, orient_field
from uraft_jax.errors import UraftError
from uraft_jax.io.paths import check_output
from uraft_jax.io.results import ensure_open_result
from uraft_jax.runtime.filesystem import atomic_path

FORMATS = {
    "csv": (".csv",),
    "openpiv": (".txt", ".vec"),
    "pivpy": (".vec", ".txt"),
    "pivpy-netcdf": (".nc",),
    "matlab": (".mat",),
    "paraview": (".vti", ".pvd"),
    "tecplot": (".dat",),
}
"""The suffixes of each format. The default format is the one whose first suffix matches the output's."""
TABLES = {"profile": "distance", "spectrum": "wavenumber", "probe": "frequency", "pod": "mode"}
"""The one-dimensional tables in a result of `statistics`, and the dimension of each."""

_WRITERS: dict[str, Callable[[xr.Dataset, Path], None]] = {
    "csv": text.write_csv,
    "openpiv": text.write_openpiv,
    "pivpy": text.write_pivpy,
    "matlab": binary.write_matlab,
    "paraview": paraview.write_vti,
    "tecplot": text.write_tecplot,
}
_FIXED_Y_AXES = {"openpiv": "up", "matlab": "down"}


def export(
    result: xr.Dataset | str | Path,
    output: str | Path,
    format: str | None = None,
    *,
    pair: int | None = None,
    grid: int = 1,
    y_axis: YAxis | None = None,
    table: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a result in another program's format.

    Every format holds all components and scalars, except "openpiv" and "pivpy", whose columns are fixed.

    Args:
        result: a field, a series or statistics, or the path of its file.
        output: the path to write. A series becomes a numbered file for each pair, except in "pivpy-netcdf".
        format: a format of `uraft export`; by default the suffix of `output` selects it.
        pair: the index of the only field of a series to write.
        grid: the stride at which to keep grid points along each axis.
        y_axis: the direction of y in the output, unless the format fixes it; by default the result's.
        table: "profile", "spectrum", "probe" or "pod", to write that table of a result of `statistics` as CSV.
        overwrite: whether to replace existing files.

    Returns:
        The paths of the files written.

    Raises:
        UraftError: if an argument is invalid or an output file exists. No file is written then.
    """
    if table is not None and (y_axis is not None or pair is not None or grid != 1):
        raise UraftError(f"table={table!r} is written as stored; --y-axis, --pair and --grid apply to fields only")
    output = Path(output)
    format = _choose_format(output, format, y_axis)
    with ensure_open_result(result) as source:
        if table is not None:
            return [_write_table(source, table, output, overwrite)]
        if not 1 <= grid <= (max_grid := max(1, min(source.sizes["x"], source.sizes["y"]) // 2)):
            raise UraftError(f"grid must be from 1 to {max_grid}, half of the field's shorter side; got {grid}")
        selected = source if pair is None else select_snapshot(source, pair)
        count = count_snapshots(selected)
        has_time = "time" in get_first_component(selected).coords
        times = selected.time.to_numpy().ravel().tolist() if has_time else [0.0]
        fields = (
            orient_field(subsample_field(field, grid), y_axis or field.y_axis)
            for field in iterate_snapshots(selected)
        )
        if format == "pivpy-netcdf":
            check_output(output, FORMATS[format], overwrite, source=result)
            with atomic_path(output) as temporary_path:
                binary.write_pivpy_netcdf(fields, times, temporary_path)
            return [output]

        paths = _number_paths(output.with_suffix(".vti") if format == "paraview" else output, count)
        has_collection = format == "paraview" and (count > 1 or output.suffix.lower() == ".pvd")
        collection_paths = [output.with_suffix(".pvd")] if has_collection else []
        for path in (*paths, *collection_paths):
            check_output(path, FORMATS[format], overwrite)
        if count > 1 and (stale := _number_paths(output.with_suffix(paths[0].suffix), count + 1)[-1]).exists():
            raise UraftError(f"{stale}: is from a longer series, and would be read as part of this one; remove it")
        with ExitStack() as stack:  # no file gets its final name until the last is written
            for path in collection_paths:
                paraview.write_pvd(paths, times, stack.enter_context(atomic_path(path)))
            for field, path in zip(fields, paths, strict=True):
                _WRITERS[format](field, stack.enter_context(atomic_path(path)))
        return paths + collection_paths


def _choose_format(output: Path, format: str | None, y_axis: str | None) -> str:
    formats_by_suffix = {suffixes[0]: name for name, suffixes in FORMATS.items()} | {".pvd": "paraview"}
    if format not in (None, *FORMATS):
        raise UraftError(f"format must be one of {', '.join(FORMATS)}; got {format!r}")
    check_output(output, formats_by_suffix if format is None else FORMATS[format], overwrite=True)
    format = format or formats_by_suffix[output.suffix.lower()]
    allowed_axes = [_FIXED_Y_AXES[format]] if format in _FIXED_Y_AXES else ["up", "down"]
    if y_axis not in (None, *allowed_axes):
        raise UraftError(
            f"y_axis must be {' or '.join(map(repr, allowed_axes))} in {format} files; got {y_axis!r}"
        )
    return format


def _number_paths(path: Path, count: int) -> list[Path]:
    width = max(4, len(str(count - 1)))
    return [path] if count == 1 else [path.with_stem(f"{path.stem}_{index:0{width}}") for index in range(count)]


def _write_table(source: xr.Dataset, table: str, output: Path, overwrite: bool) -> Path:
    check_output(output, FORMATS["csv"], overwrite)
    dimension = TABLES.get(table)
    if dimension not in source.dims:
        raise UraftError(
            f"the result has no table {table!r}; `uraft stats` adds tables with --{', --'.join(TABLES)}"
        )
    names = [dimension, *(name for name, array in source.data_vars.items() if array.dims == (dimension,))]
    with atomic_path(output) as temporary_path:
        text.write_table({str(name).removeprefix(f"{table}_"): source[name] for name in names}, temporary_path)
    return output
