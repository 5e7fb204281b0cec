"""Collect trajectories of a simulated rope, or evaluate trained controllers on it.

Example:
  uraft rope collect rope-data --trajectories 2000
  uraft train rope-small --workdir runs/rope --set data.kind=collected --set data.path=rope-data
  uraft rope evaluate runs/rope/weights.safetensors --animation episode.gif
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from uraft_jax.cli.options import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    collect = actions.add_parser(
        "collect",
        help="record trajectories with random actions; rerunning the command resumes",
        description="Example: uraft rope collect rope-data --trajectories 2000",
    )
    collect.add_argument("directory", metavar="DIR", type=Path, help="output directory")
    collect.add_argument(
        "--trajectories",
        type=int,
        default=20_000,
        metavar="N",
        help="total number of trajectories (default: %(default)s)",
    )
    collect.add_argument(
        "--length", type=int, default=10, metavar="N", help="actions per trajectory (default: %(default)s)"
    )
    collect.set_defaults(action=_collect_trajectories)

    evaluate = actions.add_parser(
        "evaluate",
        help="report the final distance to five goal shapes, with random actions as the baseline",
        description="Example: uraft rope evaluate runs/rope/weights.safetensors --animation episode.gif",
    )
    evaluate.add_argument("weights", metavar="WEIGHTS", nargs="+", help="weights files from `uraft train`")
    evaluate.add_argument(
        "--episodes", type=int, default=50, metavar="N", help="episodes per goal (default: %(default)s)"
    )
    evaluate.add_argument(
        "--animation", type=Path, metavar="FILE", help="write the first controller's first episode as a .gif"
    )
    add_overwrite_argument(evaluate)
    evaluate.set_defaults(action=_evaluate_controllers)
    for action in (collect, evaluate):
        action.add_argument(
            "--randomise", action="store_true", help="domain randomisation of colours, lighting and joint damping"
        )
        action.add_argument("--seed", type=int, default=0, help="random seed (default: %(default)s)")


def run(args: argparse.Namespace) -> None:
    args.action(args)


def _collect_trajectories(args: argparse.Namespace) -> None:
    from uraft_jax.tasks.rope.trajectories import SimulatedSource, collect_trajectories

    source = SimulatedSource(args.trajectories, args.length, args.randomise, args.seed)
    written_count = collect_trajectories(
        source, args.directory, _create_progress_callback(args.trajectories, "trajectories")
    )
    print(f"{args.directory}: {written_count} new trajectories")


def _evaluate_controllers(args: argparse.Namespace) -> None:
    from uraft_jax.io.paths import check_output
    from uraft_jax.runtime.compilation import enable_compilation_cache
    from uraft_jax.tasks.rope.control import load_controller, sample_random_action
    from uraft_jax.tasks.rope.evaluate import (
        ACTIONS_PER_EPISODE,
        evaluate_policies,
        format_distance_table,
        save_animation,
    )

    if args.animation:
        check_output(args.animation, (".gif",), args.overwrite)
    enable_compilation_cache()
    policies = {"random actions": sample_random_action} | {path: load_controller(path) for path in args.weights}
    on_progress = _create_progress_callback(args.episodes, "episodes per goal")
    distances, first_episodes = evaluate_policies(policies, args.episodes, args.randomise, args.seed, on_progress)
    print(
        f"Summed distance from the goal after {ACTIONS_PER_EPISODE} actions, in metres: means with 95% intervals"
    )
    print(format_distance_table(distances))
    if args.animation:
        save_animation(first_episodes[args.weights[0]], args.animation)
        print(args.animation)


def _create_progress_callback(total: int, unit: str) -> Callable[[int], None]:
    """Return a callback that prints progress: in place on a terminal, and one line per call in a log."""

    def print_progress(completed_count: int) -> None:
        end = "\r" if sys.stderr.isatty() and completed_count < total else "\n"
        print(f"{completed_count}/{total} {unit}", end=end, file=sys.stderr, flush=True)

    return print_progress
