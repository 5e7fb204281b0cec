"""Measure the data wait and the memory of a real training run on each kind of source.

    python benchmarks/sources.py compact --steps 5000

The stored sources contain the same 256 px pairs and cache none in memory, as with a set too large for the cache.
"""

import argparse
import struct
import threading
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

from uraft_jax.data.directory import DirectorySource
from uraft_jax.data.export import export_pairs
from uraft_jax.data.fields import Fields
from uraft_jax.data.generator import Generator
from uraft_jax.data.tfds import Tfds
from uraft_jax.data.tfrecords import TFRecords
from uraft_jax.io.tfrecord import compute_checksum
from uraft_jax.tasks.piv import PivConfig, load_config
from uraft_jax.training.loop import train
from uraft_jax.training.records import read_metrics

KINDS = ("generated", "folder", "tfds", "tfrecords", "fields")
PAIR_COUNT = 32
LOG_ROW_COUNT = 10


def make_source(kind: str, generator: Generator, work_directory: Path) -> Any:
    if kind == "generated":
        return generator
    pair_directory, crop_settings = (
        work_directory / "pairs",
        {"size": generator.size, "margin": generator.margin, "cache_megabytes": 0},
    )
    if not pair_directory.exists():
        export_pairs(replace(generator, size=256).sample, pair_directory, PAIR_COUNT, seed=0, settings={})
    if kind == "tfds":
        from uraft_jax.data.tfds_builders import prepare_dataset

        prepare_dataset("generated", pair_directory, str(work_directory))
        return Tfds("generated", str(work_directory), **crop_settings)
    if kind == "tfrecords":
        write_records(pair_directory, work_directory / "pairs.tfrecord")
        return TFRecords(str(work_directory / "pairs.tfrecord"), **crop_settings)
    if kind == "fields":
        imaging = {"particles": generator.particles, "camera": generator.camera}
        return Fields(
            str(pair_directory), max_displacement=generator.flow.max_displacement, **imaging, **crop_settings
        )
    return DirectorySource(str(pair_directory), **crop_settings)


def write_records(pair_directory: Path, path: Path) -> None:
    """Write the pairs in `pair_directory` as a TFRecord file in the layout of RAFT-PIV."""
    from tensorflow_datasets.proto.tf_example_generated_pb2 import Example

    with path.open("wb") as file:
        for pair in DirectorySource(str(pair_directory)).pairs():
            features = {"target": np.stack([pair.frame_a, pair.frame_b]), "flow": np.moveaxis(pair.flow, -1, 0)}
            example = Example()
            for key, planes in features.items():
                example.features.feature[key].bytes_list.value.append(planes.astype("<f4").tobytes())
            record = example.SerializeToString()
            file.writelines(part + compute_checksum(part) for part in (struct.pack("<Q", len(record)), record))


def measure_training(config: PivConfig, workdir: Path) -> str:
    """Train, and return the table cells. Omits the first fifth, with compilation and the first checkpoint."""
    megabytes: dict[int, float] = {}  # the latest resident size, by the number of rows logged
    finished, metrics_path = threading.Event(), workdir / "metrics.jsonl"

    def poll_memory() -> None:
        while not finished.wait(0.2):
            megabytes[len(read_metrics(metrics_path)) if metrics_path.exists() else 0] = (
                psutil.Process().memory_info().rss / 1e6
            )

    threading.Thread(target=poll_memory, daemon=True).start()
    rows = train(config, workdir, show_progress=False).history[LOG_ROW_COUNT // 5 :]
    finished.set()
    seconds = np.array([config.train.batch_size / row["samples_per_second"] for row in rows])
    data_wait = np.average([row["data_wait"] for row in rows], weights=seconds)
    memory = " ".join(
        f"{value:.0f}" for row_count, value in megabytes.items() if LOG_ROW_COUNT // 5 <= row_count < LOG_ROW_COUNT
    )
    return f"{1e3 * seconds.mean():.1f} | {data_wait:.2%} | {memory}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", help="a config that trains on generated pairs")
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--sources", nargs="+", choices=KINDS, default=KINDS)
    args = parser.parse_args()
    config, interval = load_config(args.config), max(args.steps // LOG_ROW_COUNT, 1)
    schedule = {"steps": LOG_ROW_COUNT * interval, "log_every": interval, "checkpoint_every": interval}
    config = replace(config, train=replace(config.train, validation_samples=0, **schedule))
    print("| Source | ms per step | Data wait | Resident MB after each further tenth |\n|---|---|---|---|")
    with TemporaryDirectory() as work_directory:
        for kind in args.sources:
            source = make_source(kind, config.data, Path(work_directory))
            cells = measure_training(replace(config, data=source), Path(work_directory, "runs", kind))
            print(f"| {kind} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
