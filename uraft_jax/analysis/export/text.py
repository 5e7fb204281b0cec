"""Text formats with a row for each grid point, in which x varies fastest."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import xarray as xr

from uraft_jax.analysis.field import get_first_component, get_map_names
from uraft_jax.calibration.scale import get_pixel_length, orient_field
from uraft_jax.schema import IN_PLANE_COMPONENTS, Flag, get_scalars

_ROWS_PER_WRITE = 20_000


def write_csv(field: xr.Dataset, path: Path) -> None:
    """Write x, y and every (y, x) variable as CSV."""
    write_table({name: field[name] for name in ("x", "y", *get_map_names(field))}, path)


def write_table(columns: Mapping[str, xr.DataArray], path: Path) -> None:
    """Write CSV whose column headers include the units, as in "u [m/s]"."""
    units = {name: array.attrs.get("units", "1") for name, array in columns.items()}
    headers = [name if unit == "1" else f"{name} [{unit}]" for name, unit in units.items()]
    _write_rows(path, ",".join(headers), list(columns.values()), ",")


def write_openpiv(field: xr.Dataset, path: Path) -> None:
    """Write OpenPIV's six fixed columns, which hold only the in-plane components, with y up."""
    field = orient_field(field, "up")
    flags, half_pixel = field["flags"], get_pixel_length(field) / 2
    columns = [
        field.x + half_pixel,
        field.y + half_pixel,
        *(field[name].fillna(0) for name in IN_PLANE_COMPONENTS),
        xr.where(flags & Flag.FILLED.value, 2, flags != 0),
        flags & Flag.MASKED.value != 0,
    ]
    _write_rows(path, "# x\ty\tu\tv\tflags\tmask", columns, "\t")


def write_pivpy(field: xr.Dataset, path: Path) -> None:
    """Write pivpy's five fixed columns, which hold only the in-plane components; it reads a sixth as a mask."""
    field = field.sortby("y")
    columns = [field[name] for name in ("x", "y", *IN_PLANE_COMPONENTS)]
    _write_rows(path, "# x y u v chc", [*columns, field["flags"] == 0], " ")


def write_tecplot(field: xr.Dataset, path: Path) -> None:
    """Write every (y, x) variable as a POINT zone. Tecplot reads no NaN, so that becomes 0; blank by `valid`."""
    field = field.sortby("y")
    names = ["x", "y", *get_map_names(field)]
    variables = ", ".join(f'"{name}"' for name in (*names, "valid"))
    title = [
        f"{field.quantity} in {get_first_component(field).units}",
        *(f"{name} in {field[name].units}" for name in get_scalars(field)),
        f"x and y in {field.x.units}",
        f"y {field.y_axis}",
    ]
    header = [
        f'TITLE = "{", ".join(title)}"',
        f"VARIABLES = {variables}",
        f"ZONE I={field.sizes['x']}, J={field.sizes['y']}, F=POINT",
    ]
    _write_rows(path, "\n".join(header), [*(field[name].fillna(0) for name in names), field["flags"] == 0], " ")


def _write_rows(path: Path, header: str, columns: list[xr.DataArray], separator: str) -> None:
    """Write `columns`, broadcast against each other and flattened, below `header`."""
    sizes = max(columns, key=lambda column: column.ndim).sizes
    flat_columns = [column.variable.set_dims(sizes).to_numpy().ravel() for column in columns]
    row_format = separator.join(["%.9g"] * len(columns)) + "\n"  # nine digits round-trip any float32
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write(header + "\n")
        for start in range(0, len(flat_columns[0]), _ROWS_PER_WRITE):
            block = np.stack([column[start : start + _ROWS_PER_WRITE] for column in flat_columns], 1, dtype=float)
            file.write(row_format * len(block) % tuple(block.ravel().tolist()))  # 3 times as fast as `np.savetxt`
