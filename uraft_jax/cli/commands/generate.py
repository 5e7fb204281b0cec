"""Generate synthetic particle image pairs with ground truth.

Example: uraft generate compact -o pairs --count 100 --set data.size=256

The files have the layout of the data set of Cai et al. (2019).
"""

import argparse
from pathlib import Path

from uraft_jax.cli.options import add_overrides_argument, check_override_sections


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a TOML file or a shipped name; only [data] is used")
    parser.add_argument(
        "-o", "--output", metavar="DIR", type=Path, required=True, help="output directory; must be new or empty"
    )
    parser.add_argument(
        "--count", metavar="N", type=int, default=100, help="number of image pairs (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, help="random seed (default: %(default)s)")
    add_overrides_argument(parser, "override a config key, such as data.kind=task2")


def run(args: argparse.Namespace) -> None:
    from functools import partial

    from rich.console import Console
    from rich.progress import track

    from uraft_jax.config.files import read_config
    from uraft_jax.config.tables import Registry
    from uraft_jax.data import SOURCES
    from uraft_jax.data.export import export_pairs
    from uraft_jax.errors import UraftError
    from uraft_jax.runtime.compilation import enable_compilation_cache

    check_override_sections(args.overrides, "data")
    enable_compilation_cache()
    registry, console = Registry(SOURCES), Console(stderr=True)
    source = registry.build(read_config(args.config, args.overrides).get("data", {}), "data")
    if hasattr(source, "open"):
        kind = registry.describe(source)["kind"]
        raise UraftError(f"data.kind = {kind!r} reads files; expected a source that generates image pairs")
    track_progress = partial(track, description="pairs", console=console, disable=not console.is_terminal)
    export_pairs(source.sample, args.output, args.count, args.seed, registry.describe(source), track_progress)
    print(f"{args.count} image pairs in {args.output}")
