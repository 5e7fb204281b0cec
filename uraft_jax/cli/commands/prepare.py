"""Convert a directory of image pairs to a TensorFlow Datasets (TFDS) data set.

Example: uraft prepare cai ~/PIV_dataset --data-dir /shared/tfds

Cluster file systems read a few large files faster than many small ones.
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        choices=("cai", "generated"),
        help="cai: the data set of Cai et al.; generated: output of `uraft generate`",
    )
    parser.add_argument(
        "directory", metavar="DIR", type=Path, help="directory of image pairs, searched recursively"
    )
    parser.add_argument(
        "--data-dir",
        metavar="DIR",
        default="~/tensorflow_datasets",
        help="TFDS data directory (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    from uraft_jax.data.tfds_builders import prepare_dataset

    dataset_directory, pair_count = prepare_dataset(args.name, args.directory, args.data_dir)
    print(f"{pair_count} image pairs in {dataset_directory}")
