"""A stage of `accelerator.py`: analyse a pair and save its field, then time and profile batches of it."""

import argparse
import json
from pathlib import Path

import jax
import numpy as np

import uraft_jax
from uraft_jax.benchmark.example import compute_aee, generate_example_pair
from uraft_jax.benchmark.machine import describe_machine
from uraft_jax.benchmark.timing import time_interleaved
from uraft_jax.inference.validation import Fields

_BATCH_SIZE = 8
_PROFILED_CALLS = 5
_REPEATS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--reference", action="store_true", help="only analyse the frames in device.npz")
    args = parser.parse_args()
    estimator = uraft_jax.load_estimator(args.model)
    if args.reference:
        with np.load(args.output_directory / "device.npz") as device:
            fields = estimator.apply(estimator.params, *device["frames"][:, :1])
        np.savez(args.output_directory / "cpu.npz", **fields._asdict())
        return

    *frames, truth = generate_example_pair(args.size, args.size)
    batch_size = min(_BATCH_SIZE, args.rounds)
    pair_count = args.rounds - args.rounds % batch_size
    host_frames = [np.broadcast_to(frame, (pair_count, *frame.shape)) for frame in frames]
    device_frames = jax.device_put([each[:batch_size] for each in host_frames])

    def run_on_device(batch_count: int = pair_count // batch_size) -> Fields:
        """Dispatch `batch_count` batches asynchronously and return the last, which completes after the others."""
        for _ in range(batch_count - 1):
            estimator.apply(estimator.params, *device_frames)
        return estimator.apply(estimator.params, *device_frames)

    def run_host_to_host() -> None:
        uraft_jax.estimate_batch(*host_frames, args.model)

    field = Fields(*(np.asarray(array[0]) for array in run_on_device(1)))
    np.savez(args.output_directory / "device.npz", frames=[each[:1] for each in host_frames], **field._asdict())
    run_host_to_host()
    seconds = time_interleaved({"on the device": run_on_device, "host to host": run_host_to_host}, _REPEATS)
    measurements = {
        "machine": describe_machine(),
        "platform": jax.default_backend(),
        "model": args.model,
        "size": args.size,
        "aee": compute_aee(field.u, field.v, truth),
        "pairs_per_second": {
            transfer_mode: pair_count / np.median(times) for transfer_mode, times in seconds.items()
        },
    }
    (args.output_directory / "device.json").write_text(json.dumps(measurements, indent=1))
    with jax.profiler.trace(args.output_directory / "profile", create_perfetto_trace=True):
        jax.block_until_ready(run_on_device(_PROFILED_CALLS))


if __name__ == "__main__":
    main()
