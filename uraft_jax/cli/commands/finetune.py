"""Fine-tune a model on a recording, without ground truth.

Example:
  uraft finetune frames/ -o tuned.safetensors
  uraft analyze frames/ -o run.nc --model tuned.safetensors

If fine-tuning does not clearly lower the validation error, the output contains the original weights.
"""

import argparse
from pathlib import Path

from uraft_jax.cli.options import add_overrides_argument, add_overwrite_argument, add_recording_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recording", metavar="RECORDING", help="a directory, a quoted glob pattern, a video or an image stack"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help="weights file (.safetensors)"
    )
    parser.add_argument(
        "--model", default="compact", help="name of a shipped model, or a weights file (default: %(default)s)"
    )
    parser.add_argument("--mask", metavar="IMAGE", help="mask image; white pixels are excluded")
    add_overrides_argument(parser, "override a key of the config `finetune`, such as train.steps=3000")
    add_overwrite_argument(parser)
    add_recording_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from uraft_jax.runtime.compilation import enable_compilation_cache
    from uraft_jax.tasks.finetune import finetune

    enable_compilation_cache()
    options = {key: getattr(args, key) for key in ("pairing", "stride", "frames", "mask")}
    source_options = {key: value for key, value in options.items() if value is not None}
    result = finetune(
        args.recording,
        args.output,
        args.model,
        overrides=args.overrides,
        overwrite=args.overwrite,
        **source_options,
    )
    if result.before is None:
        print(
            "Fine-tuning skipped: it helps only with image noise or large particle images, "
            "and neither limits this recording."
        )
    else:
        errors = f"{result.before:.3f} px before, {result.after:.3f} px after"
        print(f"Average endpoint error on held-out frames with synthetic displacements: {errors}.")
    outcome = "fine-tuned weights" if result.improved else "original weights (no clear improvement)"
    print(f"{args.output}: {outcome}")
