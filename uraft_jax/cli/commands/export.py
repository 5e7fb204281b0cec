"""Export a result for other software: CSV, OpenPIV, pivpy, MATLAB, ParaView or Tecplot.

Examples:
  uraft export field.nc -o field.csv --grid 8
  uraft export run.nc -o paraview/run.pvd

The file extension selects the format: .csv, .txt (openpiv), .vec (pivpy), .nc (pivpy-netcdf), .mat (matlab),
.vti or .pvd (paraview), .dat (tecplot). A time series is written as one numbered file per pair, except in .nc.
"""

import argparse
from pathlib import Path

from uraft_jax.cli.options import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("result", type=Path, metavar="RESULT", help="result file from `uraft analyze` or `uraft stats`")
    add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="output file")
    add_argument("--format", help="format name, as listed above (default: selected by the file extension)")
    add_argument(
        "--pair", type=int, metavar="N", help="export only the field with this zero-based index (default: all)"
    )
    add_argument(
        "--grid", type=int, default=1, metavar="N", help="keep every Nth vector in x and y (default: %(default)s)"
    )
    add_argument(
        "--y-axis", choices=["up", "down"], help="positive direction of y and v (default: as in the result)"
    )
    add_argument(
        "--table",
        choices=["profile", "spectrum", "probe", "pod"],
        help="export this table of a `uraft stats` result as CSV",
    )
    add_overwrite_argument(parser)


def run(args: argparse.Namespace) -> None:
    from uraft_jax.analysis.export.files import export

    option_names = ("format", "pair", "grid", "y_axis", "table", "overwrite")
    first_path, *other_paths = export(
        args.result, args.output, **{name: getattr(args, name) for name in option_names}
    )
    print(f"{first_path} to {other_paths[-1]}: {len(other_paths) + 1} files" if other_paths else first_path)
