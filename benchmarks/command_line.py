"""Time `uraft` commands as processes: `--help`, a repeated analysis, and a series against OpenPIV on all cores.

    uv run --group peers python benchmarks/command_line.py [--only start series memory] [--pairs 200] [--size 512]

Each command is first run on a few pairs, untimed, which fills the compilation cache. The frames are TIFF files
that were just written, so both programs read them from the page cache. Exits 1 if a required target is missed.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import fast_openpiv
import numpy as np
import peers
import tifffile
import xarray as xr
from estimators import GROWTH_LIMIT, OPENPIV, compute_interior_aee
from processes import URAFT, ResourceUsage, run_process
from scenes import Scene, render_scene
from targets import OPENPIV_TARGET, format_limit_status, print_report

from uraft_jax.benchmark.machine import describe_machine
from uraft_jax.benchmark.tables import format_markdown_table
from uraft_jax.benchmark.timing import TimeSummary, time_interleaved
from uraft_jax.runtime.compilation import count_usable_cores

HELP_LIMIT, PAIR_LIMIT = 0.5, 3.0  # s
MEMORY_GROWTH_LIMIT = 1.1  # largest accepted ratio of peak memory for ten times as many pairs
_DISTINCT_PAIR_COUNT = 4
_REPEATS, _STARTUP_REPEATS = 3, 7


def write_pairs(directory: Path, pair_count: int, size: int) -> list[np.ndarray]:
    """Write `pair_count` pairs that cycle through a few distinct ones, and return the ground truth of those."""
    pairs = [render_scene(Scene(), (size, size), seed) for seed in range(min(pair_count, _DISTINCT_PAIR_COUNT))]
    directory.mkdir()
    for index in range(pair_count):
        for letter, frame in zip("ab", pairs[index % len(pairs)][:2], strict=True):
            tifffile.imwrite(directory / f"{index:06}{letter}.tif", frame)
    return [pair.truth for pair in pairs]


def read_openpiv_vectors(path: Path) -> peers.Vectors:
    """Read a text file written by `openpiv_series.py`."""
    x, y, u, v = np.loadtxt(path, usecols=range(4)).T
    x, y = np.unique(x), np.unique(y)
    return peers.Vectors(u.reshape(len(y), len(x)), v.reshape(len(y), len(x)), y, x)


def analyse_series(work_directory: Path, model: str, pair_count: int, size: int) -> ResourceUsage:
    """Run `uraft analyze` on a new directory of `pair_count` pairs, and return its resource usage."""
    directory = Path(tempfile.mkdtemp(dir=work_directory), "frames")
    write_pairs(directory, pair_count, size)
    return run_process(URAFT, "analyze", directory, "-o", directory.with_suffix(".nc"), "--model", model)


def measure_startup(work_directory: Path, args: argparse.Namespace) -> str:
    """Time `uraft --help` and the analysis of one pair, and return the table."""
    write_pairs(work_directory / "pair", 1, args.pair_size)
    frame_paths = sorted((work_directory / "pair").iterdir())
    analyze_arguments = ["analyze", *frame_paths, "-o", work_directory / "pair.nc", "--overwrite"]
    commands = {
        "`uraft --help`": (["--help"], HELP_LIMIT),
        f"`uraft analyze`, {args.pair_size} x {args.pair_size} px": (
            [*analyze_arguments, "--model", args.model],
            PAIR_LIMIT,
        ),
    }
    rows = []
    for name, (arguments, limit) in commands.items():
        first_seconds = run_process(URAFT, *arguments).seconds
        summary = TimeSummary.from_seconds(
            [run_process(URAFT, *arguments).seconds for _ in range(_STARTUP_REPEATS)]
        )
        rows.append(
            {
                "Command": name,
                "First run (s)": f"{first_seconds:.2f}",
                "Later runs, median (s)": f"{summary.median:.2f}",
                "Range (s)": f"{summary.minimum:.2f} to {summary.maximum:.2f}",
                "Status": format_limit_status(summary.median, limit),
            }
        )
    return format_markdown_table(rows)


def measure_series(work_directory: Path, args: argparse.Namespace) -> str:
    """Time `uraft analyze` and OpenPIV on the same recording, and return the table."""
    analyse_series(work_directory, args.model, 2, args.size)
    directory, result_path = work_directory / "series", work_directory / "series.nc"
    openpiv_directory = work_directory / "openpiv"
    truths = write_pairs(directory, args.pairs, args.size)
    # One thread per process, because there is already one process per core.
    single_threaded = ["env", "RAYON_NUM_THREADS=1", "OMP_NUM_THREADS=1"]
    openpiv_command = fast_openpiv.prepare_interpreter(), Path(__file__).with_name("openpiv_series.py")
    calls = {
        "cleanup": lambda: (
            result_path.unlink(missing_ok=True),
            shutil.rmtree(openpiv_directory, ignore_errors=True),
        ),
        "ours": lambda: run_process(URAFT, "analyze", directory, "-o", result_path, "--model", args.model),
        "theirs": lambda: run_process(
            *single_threaded, *openpiv_command, directory, openpiv_directory, count_usable_cores()
        ),
    }
    _, ours, theirs = map(TimeSummary.from_seconds, time_interleaved(calls, _REPEATS).values())

    with xr.open_dataset(result_path, engine="h5netcdf") as run:
        fields = [peers.Vectors(run.u[i].data, run.v[i].data, run.y.data, run.x.data) for i in range(len(truths))]
    files = sorted(openpiv_directory.iterdir())
    programs = {
        f"`uraft analyze`, {args.model}": (ours, fields, [result_path]),
        f"{OPENPIV}, {count_usable_cores()} processes": (
            theirs,
            list(map(read_openpiv_vectors, files[: len(truths)])),
            files,
        ),
    }
    rows = [
        {
            f"{args.pairs} pairs of {args.size} x {args.size} px": name,
            "Time (s)": f"{seconds.median:.1f}",
            "Range (s)": f"{seconds.minimum:.1f} to {seconds.maximum:.1f}",
            "Pairs/s": f"{args.pairs / seconds.median:.1f}",
            "AEE (px)": f"{np.mean(list(map(compute_interior_aee, vectors, truths, strict=True))):.3f}",
            "Vectors per pair": vectors[0].u.size,
            "Written (MB)": f"{sum(path.stat().st_size for path in output_paths) / 1e6:.0f}",
            "Time / ours": f"{seconds.median / ours.median:.2f}",
        }
        for name, (seconds, vectors, output_paths) in programs.items()
    ]
    rows[-1]["Status"] = OPENPIV_TARGET.format_status(theirs.median / ours.median)
    return format_markdown_table(rows)


def measure_memory(work_directory: Path, args: argparse.Namespace) -> str:
    """Report how peak memory and the time per pair grow with the length of a recording."""
    pair_counts = 2, args.long_pairs // 10, args.long_pairs
    _, *usages = (
        analyse_series(work_directory, args.model, pair_count, args.long_size) for pair_count in (2, *pair_counts)
    )
    rows = [
        {
            f"Pairs of {args.long_size} x {args.long_size} px": pair_count,
            "Time (s)": f"{usage.seconds:.1f}",
            "Peak memory (MB)": f"{usage.peak_bytes / 1e6:.0f}",
        }
        for pair_count, usage in zip(pair_counts, usages, strict=True)
    ]
    memory_ratio = usages[2].peak_bytes / usages[1].peak_bytes
    memory_status = format_limit_status(memory_ratio, MEMORY_GROWTH_LIMIT)
    early_ms, late_ms = 1000 * np.diff([usage.seconds for usage in usages]) / np.diff(pair_counts)
    growth_status = (
        format_limit_status(late_ms / early_ms, GROWTH_LIMIT)
        if min(early_ms, late_ms) > 0
        else "below the start-up timing noise"
    )
    return (
        f"{format_markdown_table(rows)}\n\n"
        f"Peak memory ratio of the last two runs: {memory_ratio:.2f}; {memory_status}.\n\n"
        f"An additional pair takes {early_ms:.1f} ms, then {late_ms:.1f} ms; their ratio: {growth_status}."
    )


PARTS = {"start": measure_startup, "series": measure_series, "memory": measure_memory}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=list(PARTS), help="parts to run (default: all)"
    )
    parser.add_argument(
        "--model", default="compact", help="name of a shipped model, or a weights file (default: %(default)s)"
    )
    parser.add_argument(
        "--pair-size", type=int, default=1024, help="start: frame side in px (default: %(default)s)"
    )
    parser.add_argument("--pairs", type=int, default=200, help="series: pair count (default: %(default)s)")
    parser.add_argument("--size", type=int, default=512, help="series: frame side in px (default: %(default)s)")
    parser.add_argument("--long-pairs", type=int, default=2000, help="memory: pair count (default: %(default)s)")
    parser.add_argument(
        "--long-size", type=int, default=128, help="memory: frame side in px (default: %(default)s)"
    )
    parser.add_argument(
        "--workdir", type=Path, help="a directory on the disk to test (default: the temporary directory)"
    )
    args = parser.parse_args(argv)
    if args.size < peers.MIN_SIDE or args.pairs < 2 or args.long_pairs < 30:
        parser.error(
            f"expected --size >= {peers.MIN_SIDE}, --pairs >= 2 and --long-pairs >= 30; "
            f"got {args.size}, {args.pairs} and {args.long_pairs}"
        )
    print(describe_machine("openpiv"))
    with tempfile.TemporaryDirectory(dir=args.workdir) as work_directory:
        return max(
            print_report(f"\n{measure_part(Path(work_directory), args)}")
            for name, measure_part in PARTS.items()
            if name in args.only
        )


if __name__ == "__main__":
    sys.exit(main())
