"""Compute the displacement or velocity field of an image pair, or of every pair of a recording.

Examples:
  uraft analyze A.tif B.tif -o field.nc --pixel-size 0.05mm --dt 100us
  uraft analyze frames/ -o run.nc --pairing double-frame --background min --grid 4
  uraft analyze run.cine -o run.nc --pairing time-resolved --shard $SLURM_ARRAY_TASK_ID/20

Rerunning the command resumes an interrupted recording. The exit status is 1 if any pair failed.
"""

import argparse
import atexit
import gc
import json
import sys
from pathlib import Path
from typing import Any

from uraft_jax.cli.options import add_overwrite_argument, add_recording_arguments
from uraft_jax.errors import UraftError

# Arguments that are not passed on as analysis settings.
_COMMAND_KEYS = ("inputs", "output", "overwrite", "run", "like", "set", "shard", "ensemble")
# Settings that apply to a recording and not to a single pair.
_RECORDING_KEYS = ("pairing", "stride", "frames", "rate")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # An omitted option is absent from the namespace, so that `--like` or the library's default supplies its value.
    parser.argument_default = argparse.SUPPRESS
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="two images (frames A and B); or a directory, a quoted glob pattern, a video or an image stack",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", required=True, help="result file (NetCDF, .nc)"
    )
    add_overwrite_argument(parser)
    parser.add_argument("--model", help="name of a shipped model, or a weights file (default: compact)")
    parser.add_argument(
        "--set",
        action="append",
        metavar="KEY=VALUE",
        help="set a model option, such as window=16 for cross-correlation; repeatable",
    )
    parser.add_argument(
        "--like", type=Path, metavar="RESULT", help="use the settings stored in this result file as defaults"
    )

    add_recording_arguments(parser)
    parser.set_defaults(stride=None)
    add_argument = parser.add_argument_group("long recordings").add_argument
    add_argument("--shard", metavar="I/N", help="process shard I of N; the last shard to finish writes the result")
    add_argument(
        "--ensemble",
        action="store_true",
        help="ensemble correlation: one mean field from the correlation planes summed over all pairs",
    )

    add_argument = parser.add_argument_group("image preprocessing").add_argument
    add_argument(
        "--mask",
        help="region to exclude: an image (white pixels), polygons (.csv), or a dynamic mask (a directory, "
        "glob pattern or stack of images)",
    )
    add_argument("--invert-mask", action="store_true", help="exclude the region outside the mask instead")
    add_argument(
        "--roi",
        type=int,
        nargs=4,
        metavar=("LEFT", "TOP", "RIGHT", "BOTTOM"),
        help="region of interest in pixels; RIGHT and BOTTOM are excluded",
    )
    add_argument(
        "--background",
        metavar="min|mean|IMAGE",
        help="background subtraction: the per-pixel minimum or mean intensity of the recording, or an image",
    )
    add_argument(
        "--target", metavar="IMAGE", help="calibration target image (a square grid of dots) for dewarping"
    )

    add_argument = parser.add_argument_group("calibration").add_argument
    add_argument(
        "--pixel-size",
        metavar="LENGTH",
        help="scale factor: length of one pixel in the light sheet, such as 0.05mm",
    )
    add_argument(
        "--dot-spacing",
        metavar="LENGTH",
        help="dot spacing of the target, such as 5mm; requires --target and excludes --pixel-size",
    )
    add_argument("--dt", metavar="TIME", help="time between frames A and B (pulse separation), such as 100us")
    add_argument(
        "--rate",
        metavar="FREQUENCY",
        help="acquisition rate of double frames, or of time-resolved frames, such as 15Hz",
    )
    add_argument(
        "--y-axis",
        choices=["up", "down"],
        help="positive direction of y and v (default: up if calibrated, else down)",
    )

    add_argument = parser.add_argument_group("vector validation and postprocessing").add_argument
    add_argument(
        "--median-test",
        type=float,
        nargs="?",
        const=2.0,
        metavar="THRESHOLD",
        help="reject outliers by the normalised median test (universal outlier detection); "
        "THRESHOLD is %(const)s if omitted",
    )
    add_argument(
        "--u-limits",
        type=float,
        nargs=2,
        metavar=("MIN", "MAX"),
        help="reject vectors with u outside this range, in the result's units",
    )
    add_argument(
        "--v-limits",
        type=float,
        nargs=2,
        metavar=("MIN", "MAX"),
        help="reject vectors with v outside this range, in the result's units",
    )
    add_argument(
        "--max-speed",
        type=float,
        metavar="SPEED",
        help="reject vectors of larger magnitude, in the result's units",
    )
    add_argument(
        "--fill",
        type=int,
        nargs="?",
        const=64,
        metavar="PIXELS",
        help="replace rejected and missing vectors by interpolation, in gaps up to this width; "
        "PIXELS is %(const)s if omitted",
    )
    add_argument(
        "--grid",
        type=int,
        metavar="PIXELS",
        help="vector spacing in x and y; subsamples without averaging (default: 1)",
    )


def run(args: argparse.Namespace) -> int:
    from uraft_jax.io.paths import RESULT_SUFFIXES, check_output
    from uraft_jax.runtime.compilation import enable_compilation_cache

    settings, inputs, overwrite = _resolve_settings(args), args.inputs, "overwrite" in args
    is_ensemble = settings.pop("ensemble", False) or "ensemble" in args
    is_pair = (
        len(inputs) == 2 and not is_ensemble and not {"shard", *_RECORDING_KEYS} & _get_given_options(args).keys()
    )
    source = inputs[0] if len(inputs) == 1 else inputs
    check_output(args.output, RESULT_SUFFIXES, overwrite or not (is_pair or is_ensemble))
    enable_compilation_cache()
    # Skips the garbage collection of JAX's objects at exit, which takes as long as analysing a pair.
    atexit.register(gc.freeze)
    if is_pair:
        from uraft_jax.pipeline.estimate import estimate

        field = estimate(*inputs, **{key: value for key, value in settings.items() if key not in _RECORDING_KEYS})
        return _write_field(args.output, field, failure_count=0)
    if is_ensemble:
        from uraft_jax.pipeline.ensemble import ensemble

        if "shard" in args or settings.pop("rate", None):
            raise UraftError("--ensemble excludes --shard and --rate: it computes one field in one process")
        field = ensemble(source, **settings)
        return _write_field(args.output, field, len(json.loads(field.failures)))

    from uraft_jax.io.results import open_result
    from uraft_jax.pipeline.series.run import analyze

    outcome = analyze(source, args.output, shard=getattr(args, "shard", "1/1"), overwrite=overwrite, **settings)
    if not outcome.complete:
        print(f"{args.output}: shard complete; the last shard to finish writes the result")
        return int(bool(outcome.failures))
    with open_result(args.output) as result:
        return _report_result(args.output, result, len(outcome.failures))


def _get_given_options(args: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key, value in vars(args).items() if value is not None}


def _resolve_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Merge the settings of `--like`, `--set` and the other options, in increasing precedence."""
    from uraft_jax.config.files import parse_overrides

    settings = {}
    if "like" in args:
        from uraft_jax.io.results import read_stored_settings

        settings = read_stored_settings(args.like)
    if "set" in args:
        settings["options"] = (settings.get("options") or {}) | parse_overrides(args.set)
    return settings | {key: value for key, value in _get_given_options(args).items() if key not in _COMMAND_KEYS}


def _write_field(output: Path, field: Any, failure_count: int) -> int:
    from uraft_jax.io.results import write_result

    write_result(field, output)
    return _report_result(output, field, failure_count)


def _report_result(output: Path, result: Any, failure_count: int) -> int:
    """Print the summary and the warnings of `result`, and return the exit status."""
    from uraft_jax.analysis.summary import summarise_result

    summary, *warnings = summarise_result(result)
    print(f"{output}: {summary}")
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if failure_count:
        print(
            f"uraft: error: {failure_count} of the image pairs failed; the others are in {output}", file=sys.stderr
        )
    return int(bool(failure_count))
