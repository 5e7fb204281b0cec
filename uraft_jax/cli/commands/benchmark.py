"""Time image generation, the forward pass, the training step and the analysis of an image pair.

Examples:
  uraft benchmark compact --size 128 --batch 8 --precision bfloat16 --json timings.json
  uraft benchmark --only analysis --model cross-correlation --frame 1080x1920
  uraft benchmark smoke --scaling --simulate 4 --plot scaling.png
"""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uraft_jax import __version__
from uraft_jax.benchmark.settings import WORKLOAD_NAMES, BenchmarkSettings, parse_shape
from uraft_jax.benchmark.tables import format_markdown_table
from uraft_jax.cli.options import add_overrides_argument, add_overwrite_argument
from uraft_jax.errors import UraftError

if TYPE_CHECKING:
    from uraft_jax.tasks.piv import PivConfig

FORMAT_VERSION = 1
_CONFIG_KEY_BY_OPTION = {"size": "data.size", "batch": "train.batch_size", "precision": "train.precision"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults = BenchmarkSettings()
    parser.add_argument(
        "config",
        metavar="CONFIG",
        nargs="?",
        default="compact",
        help="training config: a TOML file or a shipped name (default: compact)",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        choices=WORKLOAD_NAMES,
        default=WORKLOAD_NAMES,
        help="workloads to time (default: all)",
    )
    parser.add_argument(
        "--rounds",
        type=int,
        metavar="N",
        default=defaults.rounds,
        help="timed calls per workload (default: %(default)s)",
    )
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write all measurements to this JSON file")
    add_overwrite_argument(parser)
    training = parser.add_argument_group("generation, forward pass and training (defaults from CONFIG)")
    training.add_argument("--size", type=int, metavar="PIXELS", help="side length of the training crops")
    training.add_argument("--batch", type=int, metavar="N", help="global batch size, in image pairs")
    training.add_argument(
        "--precision", choices=("float32", "bfloat16"), help="precision of matrix products and convolutions"
    )
    add_overrides_argument(training, "override any other config key")
    analysis = parser.add_argument_group("analysis")
    analysis.add_argument(
        "--frame",
        metavar="HxW",
        type=parse_shape,
        default=defaults.frame,
        help="image size in pixels, or one side length for a square (default: 1024)",
    )
    analysis.add_argument(
        "--model",
        help="name of a shipped model, or a weights file (default: the shipped model named CONFIG, "
        "or else the network of CONFIG, untrained)",
    )
    scaling = parser.add_argument_group("multi-device scaling")
    scaling.add_argument(
        "--scaling", action="store_true", help="time only the training step, on 1, 2, 4, ... devices"
    )
    scaling.add_argument("--plot", metavar="FILE", type=Path, help="write the scaling plot (.png, .pdf or .svg)")
    scaling.add_argument("--simulate", metavar="N", type=int, help="simulate N devices on the CPU")


def run(args: argparse.Namespace) -> None:
    import jax

    _check_arguments(args)
    if args.simulate:  # must come first: the device count is fixed once JAX initialises a backend
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", args.simulate)

    from uraft_jax.benchmark.machine import describe_machine, is_simulated
    from uraft_jax.config.tables import to_table
    from uraft_jax.models.weights import list_shipped_models
    from uraft_jax.runtime.filesystem import atomic_path
    from uraft_jax.tasks.piv import load_config

    option_overrides = [
        f"{key}={value}"
        for name, key in _CONFIG_KEY_BY_OPTION.items()
        if (value := getattr(args, name)) is not None
    ]
    config = load_config(args.config, [*args.overrides, *option_overrides])
    is_shipped_architecture = (
        args.config in list_shipped_models() and config.model == load_config(args.config).model
    )
    model = args.model or (args.config if is_shipped_architecture else None)
    settings = BenchmarkSettings(tuple(args.only), args.rounds, args.frame, model)
    print(describe_machine(), flush=True)
    rows = _report_scaling(config, settings, args.plot) if args.scaling else _report_workloads(config, settings)
    if args.json:
        record = {
            "format_version": FORMAT_VERSION,
            "package_version": __version__,
            "machine": describe_machine(),
            "simulated": is_simulated(),
            "config": to_table(config),
            "settings": to_table(settings),
            "rows": rows,
        }
        with atomic_path(args.json) as temporary_path:
            temporary_path.write_text(json.dumps(record, indent=1))


def _check_arguments(args: argparse.Namespace) -> None:
    from uraft_jax.io.paths import check_output

    if args.simulate is not None and args.simulate < 1:
        raise UraftError(f"--simulate must be at least 1; got {args.simulate}")
    if args.json:
        check_output(args.json, (".json",), args.overwrite)
    if args.plot:
        if not args.scaling:
            raise UraftError("--plot requires --scaling")
        from uraft_jax.analysis.plot import SUFFIXES

        check_output(args.plot, SUFFIXES, args.overwrite)


def _report_workloads(config: PivConfig, settings: BenchmarkSettings) -> list[dict[str, Any]]:
    """Time the workloads, print their table, and return the rows for the JSON file."""
    from uraft_jax.benchmark.measure import time_workloads

    timings = []
    for timing in time_workloads(config, settings):
        print(f"timed {timing.work}", file=sys.stderr)
        timings.append(timing)
    print(f"\n{format_markdown_table([timing.format_cells() for timing in timings])}\n")
    for precision, flop_rate in {timing.precision: timing.matmul_rate for timing in timings}.items():
        print(f"Peak {precision} matmul throughput: {flop_rate / 1e9:.0f} GFLOP/s per device.")
    if "analysis" in settings.workloads:
        print(f"Analysis model: {settings.model or 'an untrained network, so no AEE is reported'}.")
    return [timing._asdict() for timing in timings]


def _report_scaling(
    config: PivConfig, settings: BenchmarkSettings, plot_path: Path | None
) -> list[dict[str, Any]]:
    """Measure and print the scaling, plot it if `plot_path` is set, and return the rows for the JSON file."""
    from uraft_jax.benchmark.machine import is_simulated
    from uraft_jax.benchmark.scaling import create_scaling_figure, measure_scaling

    rows = measure_scaling(config, settings.rounds)
    print(f"\n{format_markdown_table([row.format_cells() for row in rows])}")
    if is_simulated():
        print("\nSimulated devices share one CPU: this tests the sharded step and does not measure real scaling.")
    if plot_path:
        from uraft_jax.analysis.plot import save_figure

        save_figure(create_scaling_figure(rows, is_simulated()), plot_path)
    return [{"scaling": row.kind, **row.timing._asdict(), "speedup": row.speedup} for row in rows]
