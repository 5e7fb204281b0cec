"""Compare the time and the error of `uraft_jax.estimate` and its peers on the same synthetic image pairs.

    uv run --group peers python benchmarks/estimators.py [--sizes 256 517x771 ...] [--models compact ...]

Times run from frames in host memory to vectors in host memory, in interleaved rounds after one warm-up call.
Peak memory is that of a separate process on the largest pair. Exits 1 if the first model misses a required target.
"""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import fast_openpiv
import numpy as np
import peers
from processes import URAFT, run_process
from scenes import Pair, Scene, render_scene
from scipy.interpolate import make_interp_spline
from targets import DIS_TARGET, OPENPIV_TARGET, format_limit_status, print_report

import uraft_jax
from uraft_jax.benchmark.machine import describe_machine
from uraft_jax.benchmark.settings import parse_shape
from uraft_jax.benchmark.tables import format_markdown_table
from uraft_jax.benchmark.timing import TimeSummary, time_interleaved
from uraft_jax.runtime.compilation import enable_compilation_cache

BORDER = 16  # px excluded from every error: OpenPIV's outermost vectors lie up to this far inside the frame
OPENPIV = "OpenPIV"
DIS = "OpenCV DIS"
SIZES = ("256", "517x771", "1024", "2712x3388")
MEMORY_LIMIT = 2.0  # GB
GROWTH_LIMIT = 1.25  # time counts as linear if the time per pixel grows by less than this factor between sizes
_TIMED_PIXELS = 6e6  # per estimator and size; sets the default number of rounds
_ROUND_LIMITS = 2, 60
_GROWTH_ROUNDS = 7

Method = Callable[[np.ndarray, np.ndarray], peers.Vectors]
Clock = Callable[[], float]


def run_model(model: str, frame_a: np.ndarray, frame_b: np.ndarray) -> peers.Vectors:
    field = uraft_jax.estimate(frame_a, frame_b, model)
    return peers.create_dense_vectors(field.u.data, field.v.data)


def compute_interior_aee(vectors: peers.Vectors, truth: np.ndarray) -> float:
    """Compute the average endpoint error in px against (y, x, 2) `truth`, excluding `BORDER`. NaN counts as 0."""
    flow = np.nan_to_num(np.stack([vectors.u, vectors.v], axis=-1))
    if flow.shape != truth.shape:
        for axis, grid in enumerate((vectors.y, vectors.x)):
            flow = make_interp_spline(grid, flow, k=1, axis=axis)(np.arange(truth.shape[axis]))
    error = (flow - truth)[BORDER:-BORDER, BORDER:-BORDER]
    return float(np.hypot(error[..., 0], error[..., 1]).mean())


def compare_methods(methods: Mapping[str, Method], pair: Pair, rounds: int) -> list[dict[str, str]]:
    """Return one table row per method. The first method is compared with the peers' speed targets."""
    calls = {name: partial(method, pair.frame_a, pair.frame_b) for name, method in methods.items()}
    errors = {name: compute_interior_aee(call(), pair.truth) for name, call in calls.items()}  # also compiles
    summaries = {
        name: TimeSummary.from_seconds(seconds) for name, seconds in time_interleaved(calls, rounds).items()
    }
    our_seconds, targets = next(iter(summaries.values())).median, {OPENPIV: OPENPIV_TARGET, DIS: DIS_TARGET}
    return [
        {"Size (px)": "{} x {}".format(*pair.frame_a.shape), "Estimator": name}
        | summary.format_cells()
        | {
            "ns per pixel": f"{1e9 * summary.median / pair.frame_a.size:.0f}",
            "AEE (px)": f"{errors[name]:.3f}",
            "Time / ours": f"{summary.median / our_seconds:.2f}",
            "Status": targets[name].format_status(summary.median / our_seconds) if name in targets else "",
        }
        for name, summary in summaries.items()
    ]


def measure_growth(
    method: Method, smaller: Pair, larger: Pair, rounds: int, clock: Clock = time.perf_counter
) -> float:
    """Measure the ratio of the time per pixel on `larger` to that on `smaller`, repeated to an equal pixel count.

    The two are interleaved, because machine speed drifts by more than `GROWTH_LIMIT` between rows of the table.
    """
    repeats = round(larger.frame_a.size / smaller.frame_a.size)

    def run_repeatedly(pair: Pair, call_count: int) -> None:
        for _ in range(call_count):
            method(pair.frame_a, pair.frame_b)

    calls = {"smaller": partial(run_repeatedly, smaller, repeats), "larger": partial(run_repeatedly, larger, 1)}
    seconds = time_interleaved(calls, rounds, clock)
    ratio = float(np.median(np.divide(seconds["larger"], seconds["smaller"])))
    return ratio * repeats * smaller.frame_a.size / larger.frame_a.size


def measure_peak_gigabytes(model: str, pair: Pair) -> float:
    """Measure the peak memory of a `uraft analyze` process on `pair`."""
    with tempfile.TemporaryDirectory() as directory:
        a, b, result = (Path(directory, name) for name in ("a.npy", "b.npy", "field.nc"))
        np.save(a, pair.frame_a)
        np.save(b, pair.frame_b)
        return run_process(URAFT, "analyze", a, b, "-o", result, "--model", model).peak_bytes / 1e9


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    sizes = [parse_shape(size) for size in SIZES]
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=parse_shape,
        default=sizes,
        help=f"frame sizes in px (default: {' '.join(SIZES)})",
    )
    parser.add_argument(
        "--models",
        nargs="+",
        default=["compact"],
        help="names of shipped models, or weights files (default: compact)",
    )
    parser.add_argument("--rounds", type=int, help="timed calls per estimator (default: 60 to 2, by size)")
    parser.add_argument("--seed", type=int, default=0, help="random seed of the pairs (default: %(default)s)")
    parser.add_argument("--linear", action="store_true", help="also time OpenPIV with linear interpolation")
    parser.add_argument("--no-memory", action="store_true", help="skip the peak memory measurement")
    args = parser.parse_args(argv)
    if (side := min(map(min, args.sizes))) < peers.MIN_SIDE:
        parser.error(f"--sizes must have sides of at least {peers.MIN_SIDE} for OpenPIV's passes; got {side}")
    if args.rounds is not None and args.rounds < 1:
        parser.error(f"--rounds must be at least 1; got {args.rounds}")
    return args


def main(argv: Sequence[str] | None = None) -> int:
    args = parse_arguments(argv)
    enable_compilation_cache()
    methods: dict[str, Method] = {model: partial(run_model, model) for model in args.models}
    methods |= {OPENPIV: fast_openpiv.run_openpiv, DIS: peers.run_opencv_dis}
    if args.linear:
        methods[f"{OPENPIV}, linear interpolation"] = partial(fast_openpiv.run_openpiv, interpolation_order=1)

    pairs = [render_scene(Scene(), shape, args.seed) for shape in sorted(args.sizes, key=math.prod)]
    rows, notes = [], []
    for pair in pairs:
        if pair is pairs[-1] and not args.no_memory:  # before timing, so that it includes compilation
            peak = measure_peak_gigabytes(args.models[0], pair)
            notes.append(
                f"Peak memory on the largest pair: {peak:.2f} GB; {format_limit_status(peak, MEMORY_LIMIT)}."
            )
        rounds = args.rounds or int(np.clip(_TIMED_PIXELS / pair.frame_a.size, *_ROUND_LIMITS))
        rows += compare_methods(methods, pair, rounds)
    if len(pairs) > 1:
        factor = measure_growth(methods[args.models[0]], pairs[-2], pairs[-1], args.rounds or _GROWTH_ROUNDS)
        status = format_limit_status(factor, GROWTH_LIMIT)
        notes.append(f"Ratio of the time per pixel at the two largest sizes: {factor:.2f}; {status}.")
    setup = describe_machine("openpiv", "opencv-python-headless")
    return print_report("\n\n".join([setup, format_markdown_table(rows), *notes]))


if __name__ == "__main__":
    sys.exit(main())
