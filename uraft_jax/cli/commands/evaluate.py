"""Evaluate models, or vector fields from other PIV software, against ground truth.

Examples:
  uraft evaluate task1 --model compact --model cross-correlation --figures figures
  uraft evaluate my-pairs --fields openpiv-results --json scores.json
"""

import argparse
import json
from pathlib import Path

from uraft_jax.cli.options import add_overrides_argument, add_overwrite_argument, check_override_sections
from uraft_jax.errors import UraftError

_FIGURE_NAMES = ("figure2.png", "figure3.png", "figure4.png")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="task1, task2, a directory of image pairs with ground truth, or a config, whose [data] table is used",
    )
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        help="name of a shipped model, or a weights file; repeatable (default: compact, unless --fields is given)",
    )
    parser.add_argument(
        "--fields",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="directory of vector fields from other software; repeatable",
    )
    parser.add_argument(
        "--anchor",
        choices=["midpoint", "frame_a"],
        default="midpoint",
        help="vector position in --fields: the midpoint of the displacement, or the particle position in frame A "
        "(default: %(default)s)",
    )
    add_overrides_argument(
        parser, "set a source option, such as data.size=512, or a model option, such as model.window=16"
    )
    parser.add_argument(
        "--pairs",
        type=int,
        metavar="N",
        help="image pairs per flow class (default: all stored pairs, or 8 synthetic pairs)",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="random seed of the synthetic pairs (default: %(default)s)"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the scores to this JSON file")
    parser.add_argument(
        "--figures", type=Path, metavar="DIR", help="write figures 2 to 4 of the paper to this directory"
    )
    add_overwrite_argument(parser)


def run(args: argparse.Namespace) -> None:
    from uraft_jax.analysis.evaluation.cases import cases, open_source
    from uraft_jax.analysis.evaluation.external import load_external_method
    from uraft_jax.analysis.evaluation.methods import model_method
    from uraft_jax.analysis.evaluation.report import evaluate, format_json, format_text
    from uraft_jax.config.files import parse_overrides
    from uraft_jax.runtime.compilation import enable_compilation_cache
    from uraft_jax.runtime.filesystem import atomic_path

    _check_arguments(args)
    enable_compilation_cache()
    source = open_source(args.source, [override for override in args.overrides if override.startswith("data.")])
    options = parse_overrides(args.overrides).get("model")
    models = {name: model_method(name, options) for name in args.model or ([] if args.fields else ["compact"])}
    methods = models | {f"{directory}/": load_external_method(directory, args.anchor) for directory in args.fields}
    results = evaluate(methods, cases(source, args.pairs, args.seed))
    if args.json:  # before printing, which fails if a pipe has been closed
        settings = {key: getattr(args, key) for key in ("source", "overrides", "anchor", "pairs", "seed")}
        with atomic_path(args.json) as temporary_path:
            temporary_path.write_text(
                json.dumps(format_json(results, settings), indent=2) + "\n", encoding="utf-8"
            )
    print(format_text(results), flush=True)
    if args.figures:
        from uraft_jax.analysis.evaluation import figures
        from uraft_jax.analysis.plot import save_figure

        paper_figures = [
            figures.create_figure_2(
                methods, figures.select_gradient_cases(lambda: cases(source, args.pairs, args.seed))
            )
        ]
        # Figures 3 and 4 generate their own image pairs, for which `--fields` has no results.
        paper_figures += [
            create_figure(models, args.seed)
            for create_figure in (figures.create_figure_3, figures.create_figure_4)
            if models
        ]
        for name, figure in zip(_FIGURE_NAMES, paper_figures, strict=False):
            save_figure(figure, args.figures / name)
            print(args.figures / name)


def _check_arguments(args: argparse.Namespace) -> None:
    from uraft_jax.io.paths import check_output

    if args.pairs is not None and args.pairs < 1:
        raise UraftError(f"--pairs must be at least 1; got {args.pairs}")
    if not 0 <= args.seed < 2**31:
        raise UraftError(f"--seed must be from 0 to {2**31 - 1}; got {args.seed}")
    check_override_sections(args.overrides, "data", "model")
    if args.json:
        check_output(args.json, [".json"], args.overwrite)
    if args.figures and args.figures.exists():
        if not args.figures.is_dir():
            raise UraftError(f"--figures {args.figures}: is not a directory")
        for name in _FIGURE_NAMES:
            check_output(args.figures / name, [".png"], args.overwrite)
