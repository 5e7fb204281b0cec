"""Compute flow statistics: mean field, Reynolds stresses, gradients, and optionally profiles, spectra and POD.

Examples:
  uraft stats run.nc -o mean.nc
  uraft stats run.nc -o mean.nc --profile 0.02 0 0.02 0.05 --spectrum x --pod 10

Coordinates are in the units of the result's x and y. `uraft plot` and `uraft export` accept the output.
"""

import argparse
from pathlib import Path

from uraft_jax.cli.options import add_include_argument, add_overwrite_argument, add_smooth_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("result", type=Path, metavar="RESULT", help="result file from `uraft analyze`")
    add_argument("-o", "--output", type=Path, metavar="FILE", help="statistics file (default: RESULT-stats.nc)")
    add_include_argument(parser)
    add_argument(
        "--min-samples",
        type=int,
        default=1,
        metavar="N",
        help="minimum number of valid vectors per grid point; points with fewer are NaN (default: %(default)s)",
    )
    add_smooth_argument(parser)
    add_argument(
        "--profile",
        type=float,
        nargs=4,
        metavar=("X0", "Y0", "X1", "Y1"),
        help="extract profiles along the line from (X0, Y0) to (X1, Y1)",
    )
    add_argument("--spectrum", choices=["x", "y"], help="compute spatial (wavenumber) spectra along this axis")
    add_argument(
        "--probe",
        type=float,
        nargs=2,
        metavar=("X", "Y"),
        help="compute temporal (frequency) spectra at this point",
    )
    add_argument(
        "--pod",
        type=int,
        default=0,
        metavar="MODES",
        help="compute this many modes of the proper orthogonal decomposition",
    )
    add_overwrite_argument(parser)


def run(args: argparse.Namespace) -> None:
    from uraft_jax.analysis.stats.collect import statistics
    from uraft_jax.analysis.summary import summarise_statistics
    from uraft_jax.io.paths import RESULT_SUFFIXES, check_input, check_output
    from uraft_jax.io.results import write_result

    check_input(args.result)
    output = args.output or args.result.with_name(f"{args.result.stem}-stats.nc")
    check_output(output, RESULT_SUFFIXES, args.overwrite, source=args.result)
    option_names = ("include", "min_samples", "smooth", "profile", "spectrum", "probe", "pod")
    stats = statistics(args.result, **{name: getattr(args, name) for name in option_names})
    write_result(stats, output)
    print(f"{output}: {summarise_statistics(stats)}")
