"""Validate and time the package on a GPU within ten minutes: agreement with the CPU, throughput, and a profile.

    python benchmarks/accelerator.py RESULTS [--size 1024] [--batch 64] [--minutes 9]

It requires only the package's JAX dependencies; the PyTorch row also requires those of `raft_speed.py`. Each stage
is a separate process, so that it has exclusive use of the device and can be killed on timeout. RESULTS receives
report.md, the stages' JSON files and profile/, for Perfetto or XProf. On a CPU it runs too, and marks the GPU rows
as unmeasured. Exits 1 if a stage fails or a required target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from targets import PYTORCH_GPU_TARGET, format_limit_status, print_report

from uraft_jax.benchmark.tables import format_markdown_table

SCRIPT_DIRECTORY = Path(__file__).parent
AGREEMENT_LIMIT = 0.01  # px, mean endpoint distance
FLAG_MISMATCH_LIMIT = 0.1  # per cent of the vectors
RAPIDPIV_RATE, GOAL_RATE = 1150, 2300  # pairs per second at 1 MP
MEGAPIXEL_SIDE = 1024
UNMEASURED = "unmeasured on a GPU"
# The package may be on the path without being installed, and then there is no `uraft` script.
_URAFT_ARGUMENTS = "-c", "import sys; from uraft_jax.cli.main import main; sys.exit(main())"

Row = dict[str, str]


def run_stages(args: argparse.Namespace) -> dict[str, str]:
    """Run the stages, the most important first, and return the output or the failure message of each."""
    output_directory, deadline = args.output_directory, time.monotonic() + 60 * args.minutes
    analysis_script, raft_script = SCRIPT_DIRECTORY / "accelerator_analysis.py", SCRIPT_DIRECTORY / "raft_speed.py"
    analysis = analysis_script, output_directory, "--model", args.model, "--size", args.size
    workload_names = "generation", "forward", "training"
    benchmark = *_URAFT_ARGUMENTS, "benchmark", args.config, "--batch", args.batch, "--only", *workload_names
    stages: dict[str, Sequence[object]] = {
        "device": [*analysis, "--rounds", args.rounds],
        "cpu": [*analysis, "--reference"],
        "raft32": [raft_script, "--batch", args.batch, "--json", output_directory / "raft32.json"],
        "float32": [*benchmark, "--json", output_directory / "float32.json"],
        "bfloat16": [*benchmark, "--precision", "bfloat16", "--json", output_directory / "bfloat16.json"],
    }
    outputs = {}
    for name, arguments in stages.items():
        if name not in args.skip:
            print(f"running {name}", file=sys.stderr)
            environment = os.environ | ({"JAX_PLATFORMS": "cpu"} if name == "cpu" else {})
            outputs[name] = _run_stage(arguments, environment, deadline - time.monotonic())
    return outputs


def _run_stage(arguments: Sequence[object], environment: dict[str, str], timeout: float) -> str:
    command = [sys.executable, *map(str, arguments)]
    try:
        process = subprocess.run(command, env=environment, timeout=max(timeout, 0), capture_output=True, text=True)
    except subprocess.TimeoutExpired:
        return "MISSED: timeout"
    return f"MISSED: the stage failed\n{process.stderr[-2000:]}" if process.returncode else process.stdout


def build_agreement_rows(output_directory: Path, on_gpu: bool) -> list[Row]:
    with np.load(output_directory / "device.npz") as device, np.load(output_directory / "cpu.npz") as cpu:
        distance = float(np.nanmean(np.hypot(device["u"] - cpu["u"], device["v"] - cpu["v"])))
        mismatch_percent = 100 * float(np.mean(device["flags"] != cpu["flags"]))
    measurements = (
        (
            "Mean distance from the CPU's vectors",
            f"{distance:.5f} px",
            format_limit_status(distance, AGREEMENT_LIMIT),
        ),
        (
            "Flags that differ from the CPU's",
            f"{mismatch_percent:.3f}%",
            format_limit_status(mismatch_percent, FLAG_MISMATCH_LIMIT),
        ),
    )
    return [_build_row(*measurement, on_gpu) for measurement in measurements]


def build_throughput_rows(device: dict, on_gpu: bool) -> list[Row]:
    rows = []
    for transfer_mode, rate in device["pairs_per_second"].items():
        goal = f"goal of {GOAL_RATE} {'met' if rate >= GOAL_RATE else 'missed'}"
        status = f"{rate / RAPIDPIV_RATE:.2f}x RapidPIV's published {RAPIDPIV_RATE}; {goal}"
        name = f"{device['model']}, {device['size']} x {device['size']} px, {transfer_mode}"
        value = f"{rate:.1f} pairs/s at an AEE of {device['aee']:.3f} px"
        rows.append(_build_row(name, value, status if device["size"] == MEGAPIXEL_SIDE else "not 1 MP", on_gpu))
    return rows


def build_training_row(output_directory: Path, on_gpu: bool) -> Row:
    name, path = "raft32 training step, speed-up over PyTorch", output_directory / "raft32.json"
    rows = json.loads(path.read_text())["rows"] if path.exists() else []
    for row in rows:
        if (row["work"], row["implementation"]) == ("training step", "PyTorch"):
            return _build_row(name, f"{row['ratio']:.2f}", PYTORCH_GPU_TARGET.format_status(row["ratio"]), on_gpu)
    return _build_row(name, "", "unmeasured: the stage did not run PyTorch", on_gpu)


def _build_row(name: str, value: str, status: str, on_gpu: bool) -> Row:
    return {"Measurement": name, "Value": value, "Status": status if on_gpu else UNMEASURED}


def format_summary(output_directory: Path) -> str:
    """Format the table of GPU measurements from the files that the stages wrote."""
    if not (output_directory / "device.json").exists():
        return "The device stage wrote no measurements."
    device = json.loads((output_directory / "device.json").read_text())
    on_gpu = device["platform"] != "cpu"
    rows = build_agreement_rows(output_directory, on_gpu) if (output_directory / "cpu.npz").exists() else []
    rows += [*build_throughput_rows(device, on_gpu), build_training_row(output_directory, on_gpu)]
    return f"{device['machine']}\n\n{format_markdown_table(rows)}"


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output_directory", metavar="RESULTS", type=Path, help="a new or empty directory")
    parser.add_argument("--model", default="compact", help="model for the analysis (default: %(default)s)")
    parser.add_argument("--size", type=int, default=MEGAPIXEL_SIDE, help="frame side in px (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=200, help="pairs per timing (default: %(default)s)")
    parser.add_argument("--config", default="compact", help="config for `uraft benchmark` (default: %(default)s)")
    parser.add_argument("--batch", type=int, default=64, help="training batch size (default: %(default)s)")
    parser.add_argument(
        "--minutes", type=float, default=9, help="total timeout of all stages (default: %(default)s)"
    )
    parser.add_argument(
        "--skip", nargs="+", default=[], choices=("cpu", "raft32", "float32", "bfloat16"), help="stages to skip"
    )
    args = parser.parse_args(argv)
    args.output_directory.mkdir(parents=True, exist_ok=True)
    if any(args.output_directory.iterdir()):
        parser.error(f"{args.output_directory} is not empty; stale measurements would be reported as new")
    sections = [f"## {name}\n\n```\n{output.strip()}\n```" for name, output in run_stages(args).items() if output]
    report = "\n\n".join([format_summary(args.output_directory), *sections])
    (args.output_directory / "report.md").write_text(f"{report}\n")
    return print_report(report)


if __name__ == "__main__":
    sys.exit(main())
