"""Plot a result, animate a time series, or plot the learning curves of a training run.

Examples:
  uraft plot field.nc -o field.pdf
  uraft plot run.nc --kind vorticity --smooth 4 -o run.mp4
  uraft plot runs/compact

Kinds:
  field (magnitude with vectors), vectors (over frame A), magnitude, streamlines, u, v, uncertainty, flags,
  vorticity, divergence, shear_strain, strain_rate, q, histogram; w and p if the result has them;
  and from `uraft stats`: uu, vv, uv (with w also ww, uw, vw), tke, count, profile, spectrum, pod
"""

import argparse
from pathlib import Path

from uraft_jax.cli.options import add_include_argument, add_overwrite_argument, add_smooth_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "result",
        type=Path,
        metavar="RESULT",
        help="result file from `uraft analyze` or `uraft stats`, or a run directory from `uraft train`",
    )
    add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=".png, .pdf or .svg; .mp4 or .gif for an animation (default: a PNG in the result's directory)",
    )
    add_argument("--kind", default="field", help="plot type, as listed above (default: %(default)s)")
    add_argument(
        "--pair",
        type=int,
        metavar="N",
        help="zero-based index in a time series (default: the first pair that did not fail)",
    )
    add_include_argument(parser)
    add_argument("--title", help="figure title (default: the result's name)")
    add_argument(
        "--arrows",
        type=int,
        default=32,
        metavar="N",
        help="number of vectors along the longer axis (default: %(default)s)",
    )
    add_argument("--limits", type=float, nargs=2, metavar=("MIN", "MAX"), help="range of the colour scale")
    add_smooth_argument(parser)
    add_argument("--image", type=Path, help="background image for --kind vectors (default: frame A of the pair)")
    add_argument("--fps", type=float, default=10.0, help="frame rate of an animation (default: %(default)s)")
    add_overwrite_argument(parser)


def run(args: argparse.Namespace) -> None:
    from uraft_jax.analysis.plot import SUFFIXES, save_figure
    from uraft_jax.analysis.plot.files import plot
    from uraft_jax.io.paths import check_output

    if args.result.is_dir():
        from uraft_jax.analysis.curves import create_curves_figure

        output = args.output or args.result / "curves.png"
        check_output(output, SUFFIXES, args.overwrite)
        save_figure(create_curves_figure(args.result), output)
    else:
        kind_suffix = "" if args.kind == "field" else f"-{args.kind}"
        output = args.output or args.result.parent / f"{args.result.stem}{kind_suffix}.png"
        option_names = ("pair", "include", "title", "fps", "overwrite", "arrows", "limits", "smooth", "image")
        plot(args.result, output, args.kind, **{name: getattr(args, name) for name in option_names})
    print(output)
