"""Convert a RAFT32-PIV checkpoint from PyTorch to a weights file.

Example: uraft import-weights RAFT32-PIV.ckpt -o raft32.safetensors

PyTorch is not required, and no code from the checkpoint is executed.
"""

import argparse
from pathlib import Path

from uraft_jax.cli.options import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", type=Path, help="a file written by torch.save")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help="weights file (.safetensors), for --model"
    )
    add_overwrite_argument(parser)
    parser.add_argument(
        "--anchor",
        choices=["midpoint", "frame_a"],
        default="midpoint",
        help="vector position in its training data: the midpoint of the displacement, or the particle position in "
        "frame A (default: midpoint, as in the data set of Cai et al.)",
    )


def run(args: argparse.Namespace) -> None:
    from uraft_jax.tasks.import_weights import import_weights

    import_weights(args.checkpoint, args.output, args.anchor, args.overwrite)
    print(f"Weights: {args.output}")
