"""Train a network without ground truth, analyse a synthetic image pair, and plot both results.

Example: uraft demo -o demo.png
"""

import argparse
from pathlib import Path

from uraft_jax.cli.options import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="figure file: .png, .pdf or .svg (default: uraft-demo.png)",
    )
    add_overwrite_argument(parser)
    parser.add_argument("--steps", type=int, metavar="N", help="number of training steps")


def run(args: argparse.Namespace) -> None:
    from uraft_jax.analysis.plot import SUFFIXES, save_figure
    from uraft_jax.io.paths import check_output
    from uraft_jax.runtime.compilation import enable_compilation_cache
    from uraft_jax.tasks import demo

    output = args.output or Path("uraft-demo.png")
    check_output(output, SUFFIXES, overwrite=args.overwrite or args.output is None)
    enable_compilation_cache()
    print("Compiling, then training a network from scratch without ground truth.", flush=True)
    aee_by_step = demo.train_demo_network([] if args.steps is None else [f"train.steps={args.steps}"])
    first_step, last_step = min(aee_by_step), max(aee_by_step)
    print(
        f"Average endpoint error: {aee_by_step[first_step]:.3f} px at step {first_step}, "
        f"{aee_by_step[last_step]:.3f} px at step {last_step}."
    )
    measurement = demo.analyze_demo_pair()
    print(
        f"Average endpoint error of the shipped model on a noisy pair: {float(measurement.error.mean()):.3f} px."
    )
    save_figure(demo.create_demo_figure(aee_by_step, measurement), output)
    print(f"Figure: {output}")
