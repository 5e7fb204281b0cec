"""Upscale images by a factor of 4 with a trained super-resolution generator, or evaluate generators.

Example:
  uraft train superres-small --workdir runs/superres
  uraft superres upscale runs/superres/weights.safetensors small.png -o large.png
  uraft superres evaluate runs/superres/weights.safetensors --figure comparison.png
"""

import argparse
from pathlib import Path

from uraft_jax.cli.options import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    upscale = actions.add_parser(
        "upscale",
        help="upscale one image",
        description="Example: uraft superres upscale runs/superres/weights.safetensors small.png -o large.png",
    )
    upscale.add_argument("weights", metavar="WEIGHTS", help="weights file from `uraft train`")
    upscale.add_argument("image", type=Path, metavar="IMAGE", help="input image: PNG, JPEG, TIFF or BMP")
    upscale.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="output image: .png, or .tif, which has no size limit",
    )
    upscale.set_defaults(action=_upscale_image)

    evaluate = actions.add_parser(
        "evaluate",
        help="report PSNR and SSIM, with bicubic upscaling as the baseline",
        description="Example: uraft superres evaluate runs/superres/weights.safetensors --figure comparison.png",
    )
    evaluate.add_argument("weights", metavar="WEIGHTS", nargs="+", help="weights files from `uraft train`")
    evaluate.add_argument(
        "--images", metavar="DIR", help="high-resolution images (default: the test split of the first run)"
    )
    evaluate.add_argument(
        "--low",
        metavar="DIR",
        help="matching low-resolution images; requires --images (default: synthesised by --degradation)",
    )
    evaluate.add_argument(
        "--degradation",
        choices=("shuffled", "bicubic"),
        default="shuffled",
        help="degradation model that synthesises the inputs (default: %(default)s)",
    )
    evaluate.add_argument(
        "--draws", type=int, default=16, metavar="N", help="random degradations per patch (default: %(default)s)"
    )
    evaluate.add_argument(
        "--figure", type=Path, metavar="FILE", help="write a comparison figure: .png, .pdf or .svg"
    )
    evaluate.set_defaults(action=_evaluate_generators)
    for action in (upscale, evaluate):
        add_overwrite_argument(action)


def run(args: argparse.Namespace) -> None:
    from uraft_jax.runtime.compilation import enable_compilation_cache

    enable_compilation_cache()
    args.action(args)


def _upscale_image(args: argparse.Namespace) -> None:
    from uraft_jax.io.paths import check_output
    from uraft_jax.tasks.superres.images import read_image
    from uraft_jax.tasks.superres.upscale import OUTPUT_SUFFIXES, Upscaler

    check_output(args.output, OUTPUT_SUFFIXES, args.overwrite, args.image)
    Upscaler.load(args.weights).write(read_image(args.image), args.output)
    print(args.output)


def _evaluate_generators(args: argparse.Namespace) -> None:
    from uraft_jax.analysis.plot import SUFFIXES, save_figure
    from uraft_jax.errors import UraftError
    from uraft_jax.io.paths import check_output
    from uraft_jax.tasks.superres.degradation import DEGRADATIONS
    from uraft_jax.tasks.superres.evaluate import (
        create_comparison_figure,
        evaluate_methods,
        list_test_examples,
        upscale_pixels_bicubic,
    )
    from uraft_jax.tasks.superres.sources import ImageDirectorySource, PairedImageSource
    from uraft_jax.tasks.superres.upscale import Upscaler

    if args.low and not args.images:
        raise UraftError("--low requires --images, the directory of the high-resolution images")
    if args.figure:
        check_output(args.figure, SUFFIXES, args.overwrite)
    methods = {"bicubic upscaling": upscale_pixels_bicubic} | {path: Upscaler.load(path) for path in args.weights}
    if args.images:
        examples = (
            PairedImageSource(args.low, args.images) if args.low else ImageDirectorySource(args.images)
        ).list_examples("all")
    else:
        examples = list_test_examples(args.weights[0])
    result = evaluate_methods(methods, examples, DEGRADATIONS[args.degradation](), args.draws)
    print(f"PSNR (dB)   SSIM  mean of {len(examples)} images")
    for name, scores in result.scores.items():
        print(f"{scores[:, 0].mean():9.2f}  {scores[:, 1].mean():.3f}  {name}")
    if args.figure:
        save_figure(create_comparison_figure(result.preview_trials), args.figure)
        print(args.figure)
