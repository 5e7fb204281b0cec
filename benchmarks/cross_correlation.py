"""Compare `cross-correlation` with OpenPIV at equal window sizes: speed on a synthetic pair, and error by class.

    uv run --group peers python benchmarks/cross_correlation.py [--size 1024] [--source task1]

Exits 1 if it is less than twice as fast, or has the larger error in any class.
"""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

import fast_openpiv
import numpy as np
import peers
from scenes import Scene, render_scene
from targets import SpeedTarget, print_report

import uraft_jax
from uraft_jax.analysis.evaluation.cases import Case, cases, open_source
from uraft_jax.analysis.evaluation.external import interpolate_to_pixels
from uraft_jax.analysis.evaluation.methods import model_method
from uraft_jax.analysis.evaluation.scores import Field, count_errors
from uraft_jax.benchmark.machine import describe_machine
from uraft_jax.benchmark.tables import format_markdown_table
from uraft_jax.benchmark.timing import TimeSummary, time_interleaved
from uraft_jax.runtime.compilation import enable_compilation_cache

MODEL = "cross-correlation"
TARGET = SpeedTarget(2, 4)
OPENPIV_EQUIVALENT_OPTIONS = {
    "multigrid": peers.WINDOWS[:2],
    "window": peers.WINDOWS[-1],
    "overlap": 0.5,
    "iterations": 2,
}
OPENPIV_WINDOWS = {32: (64, 32, 32), 16: peers.WINDOWS}
"""The window size of each pass, by final window size."""


def measure_speed(size: int, rounds: int) -> list[dict[str, str]]:
    """Time each estimator from host memory to host memory. Ours also computes dense uncertainty and flags."""
    frames = render_scene(Scene(), (size, size), seed=0)[:2]
    calls = {
        f"OpenPIV, {peers.WINDOWS}": partial(fast_openpiv.run_openpiv, *frames),
        "Ours, the same passes": partial(uraft_jax.estimate, *frames, MODEL, options=OPENPIV_EQUIVALENT_OPTIONS),
        "Ours, the paper's passes": partial(uraft_jax.estimate, *frames, MODEL),
    }
    time_interleaved(calls, 1)  # compiles
    summaries = [TimeSummary.from_seconds(seconds) for seconds in time_interleaved(calls, rounds).values()]
    speedups = [summaries[0].median / summary.median for summary in summaries]
    rows = [
        {"Estimator": name, **summary.format_cells(), "Speed / OpenPIV's": f"{speedup:.2f}"}
        for name, summary, speedup in zip(calls, summaries, speedups, strict=True)
    ]
    rows[1]["Status"] = TARGET.format_status(speedups[1])
    return rows


def compute_openpiv_field(case: Case, window: int) -> np.ndarray:
    """Run OpenPIV on `case`, and interpolate its vectors to a (y, x, 2) field."""
    max_intensity = max(case.frame_a.max(), case.frame_b.max())
    a, b = (np.round(frame * (255 / max_intensity)).astype(np.uint8) for frame in (case.frame_a, case.frame_b))
    vectors = peers.run_openpiv(a, b, windows=OPENPIV_WINDOWS[window])
    return interpolate_to_pixels(np.stack([vectors.u, vectors.v], -1), vectors.y, vectors.x, a.shape)


def measure_errors(source: str, pair_count: int | None) -> list[dict[str, str]]:
    """Compare the AEE by class, in px / 100. OpenPIV fills particle-free regions, so it is NaN where ours is."""
    methods = {window: model_method(MODEL, {"window": window}) for window in OPENPIV_WINDOWS}
    errors: dict[tuple[int, str], list[list[float]]] = {}
    for case in cases(open_source(source), pair_count):
        for window, method in methods.items():
            ours = method(case).flow
            theirs = np.where(np.isnan(ours), np.nan, compute_openpiv_field(case, window))
            aees = [100 * count_errors(Field(flow), case.truth).aee for flow in (ours, theirs)]
            errors.setdefault((window, case.group), []).append(aees)
    rows = []
    for (window, group), pair_errors in sorted(errors.items()):
        ours, theirs = np.mean(pair_errors, axis=0)
        cells = (
            window,
            group,
            len(pair_errors),
            f"{ours:.2f}",
            f"{theirs:.2f}",
            "met" if ours <= theirs else "MISSED",
        )
        rows.append(dict(zip(("Window", "Class", "Pairs", "Ours", "OpenPIV", "Status"), cells, strict=True)))
    return rows


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--size", type=int, default=1024, help="frame side in px for the timing (default: %(default)s)"
    )
    parser.add_argument(
        "--rounds", type=int, default=5, help="timed calls per estimator, or 0 (default: %(default)s)"
    )
    parser.add_argument("--source", help="source for the error comparison, as for `uraft evaluate`")
    parser.add_argument("--pairs", type=int, help="image pairs per flow class")
    args = parser.parse_args(argv)
    if args.size < peers.MIN_SIDE:
        parser.error(f"--size must be at least {peers.MIN_SIDE} for OpenPIV's passes; got {args.size}")
    enable_compilation_cache()
    sections = [describe_machine("openpiv")]
    if args.rounds > 0:
        sections.append(format_markdown_table(measure_speed(args.size, args.rounds)))
    if args.source:
        sections.append(format_markdown_table(measure_errors(args.source, args.pairs)))
    return print_report("\n\n".join(sections))


if __name__ == "__main__":
    sys.exit(main())
