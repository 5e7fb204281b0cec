"""Sweep the error over density, diameter, noise and displacement; measure bias and the response to sine waves.

    uv run --group peers python benchmarks/sweep.py [--models compact ...] [--plot sweep.png] [--json sweep.json]

Every estimator receives the same synthetic pairs. Errors exclude a border of 16 px. A NaN counts as zero
displacement, so its error is the true displacement; a rejected vector counts like a valid one. Exits 1 unless the
first model has a lower AEE than both peers in every cell, and its bias is within the limit.
"""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import peers
from estimators import BORDER, DIS, OPENPIV, Method, compute_interior_aee, run_model
from scenes import Pair, Scene, create_shear_wave, create_uniform_flow, render_scene
from sweep_plot import create_sweep_figure

from uraft_jax.analysis.plot import save_figure
from uraft_jax.benchmark.tables import format_markdown_table
from uraft_jax.runtime.compilation import enable_compilation_cache

SINGLE_PARAMETER_VALUES = {
    "density": (0.005, 0.01, 0.02, 0.05, 0.1, 0.15),
    "diameter": (1, 1.5, 2, 3, 4, 6, 8),
    "noise": (0, 0.01, 0.02, 0.04, 0.06, 0.08),
    "displacement": (1, 2, 4, 8, 12, 16, 24, 32),
}
"""Each parameter is varied alone, with the others as in `Scene()`."""
GRID = Scene((0.005, 0.02, 0.1), (1, 2, 4, 8), (0, 0.03, 0.08), (2, 12, 32))
"""These values are varied together, as a Cartesian product."""
BIAS_DISPLACEMENTS = np.linspace(0, 2, 17)  # px; warping both frames halfway makes the bias repeat every 2 px
BIAS_DIAMETERS = (1, 2, 3)
BIAS_LIMIT = 0.01  # px
WAVELENGTHS = (128, 96, 64, 48, 32, 24, 20, 16, 12, 10, 8)  # px
WAVE_AMPLITUDE = 1.0  # px

Methods = Mapping[str, Method]
Row = dict[str, Any]


def run_openpiv_or_nan(frame_a: np.ndarray, frame_b: np.ndarray) -> peers.Vectors:
    try:
        return peers.run_openpiv(frame_a, frame_b)
    except ValueError:  # raised when a pass finds no correlation peak in any window
        return peers.create_dense_vectors(*np.full((2, *frame_a.shape), np.nan))


def iterate_interior_u(method: Method, pairs: Sequence[Pair]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each pair, the measured and the true u at the method's grid points, excluding `BORDER`."""
    for frame_a, frame_b, truth in pairs:
        u, _, y, x = method(frame_a, frame_b)
        rows, columns = (
            (coordinate >= BORDER) & (coordinate < side - BORDER)
            for coordinate, side in zip((y, x), frame_a.shape, strict=True)
        )
        true_u = np.interp(y[rows], np.arange(len(truth)), truth[:, 0, 0])  # these flows vary along y only
        measured = np.nan_to_num(u[np.ix_(rows, columns)])
        yield measured, np.broadcast_to(true_u[:, None], measured.shape)


def measure_cell(methods: Methods, scene: Scene, shape: tuple[int, int], seeds: range) -> Row:
    """Measure each method's average endpoint error in px, and its fraction of NaN vectors."""
    pairs = [render_scene(scene, shape, seed) for seed in seeds]
    errors, missing = {}, {}
    for name, method in methods.items():
        estimates = [(method(frame_a, frame_b), truth) for frame_a, frame_b, truth in pairs]
        errors[name] = float(np.mean([compute_interior_aee(vectors, truth) for vectors, truth in estimates]))
        missing[name] = float(np.mean([np.isnan(vectors.u).mean() for vectors, _ in estimates]))
    return {**scene._asdict(), "aee": errors, "missing": missing}


def measure_bias(
    methods: Methods, diameter: float, displacement: float, shape: tuple[int, int], seeds: range
) -> Row:
    """Measure each method's bias and random error of u in px, for a uniform `displacement`."""
    pairs = [
        render_scene(Scene(diameter=diameter), shape, seed, create_uniform_flow(displacement)) for seed in seeds
    ]
    errors = {
        name: np.array([u - true for u, true in iterate_interior_u(method, pairs)])
        for name, method in methods.items()
    }
    return {
        "diameter": diameter,
        "shift": displacement,
        "bias": {name: float(error.mean()) for name, error in errors.items()},
        "scatter": {name: float(error.std()) for name, error in errors.items()},
    }


def measure_response(methods: Methods, wavelength: float, shape: tuple[int, int], seeds: range) -> Row:
    """Measure each method's ratio of measured to true amplitude of a shear wave, by least squares."""
    pairs = [
        render_scene(Scene(), shape, seed, create_shear_wave(wavelength, WAVE_AMPLITUDE, 1 + seed))
        for seed in seeds
    ]
    ratios = {}
    for name, method in methods.items():
        measured, true = np.stack(list(iterate_interior_u(method, pairs)), 1)
        ratios[name] = float((measured * true).sum() / np.square(true).sum())
    return {"wavelength": wavelength, "response": ratios}


def is_behind_peers(row: Row, model: str) -> bool:
    """Return whether the AEE of `model` is not below that of both peers, or is NaN."""
    return not row["aee"][model] < min(row["aee"][OPENPIV], row["aee"][DIS])


def format_cell_table(rows: Sequence[Row], model: str) -> str:
    return format_markdown_table(
        [
            {key: f"{row[key]:g}" for key in Scene._fields}
            | _format_values(row["aee"], 3)
            | {
                f"{model}: NaN": f"{row['missing'][model]:.1%}",
                "Status": "behind" if is_behind_peers(row, model) else "ahead",
            }
            for row in rows
        ]
    )


def print_tables(results: Mapping[str, list[Row]], model: str) -> bool:
    """Print the tables, and return whether `model` meets both targets."""
    cells = results["lines"] + results["grid"]
    print(f"AEE (px), one parameter at a time\n\n{format_cell_table(results['lines'], model)}\n")
    if behind_rows := [row for row in results["grid"] if is_behind_peers(row, model)]:
        print(f"AEE (px), grid cells where {model} is behind\n\n{format_cell_table(behind_rows, model)}\n")
    max_bias = {
        diameter: {
            name: max(abs(row["bias"][name]) for row in results["bias"] if row["diameter"] == diameter)
            for name in cells[0]["aee"]
        }
        for diameter in BIAS_DIAMETERS
    }
    table = format_markdown_table(
        [{"diameter": diameter} | _format_values(biases, 4) for diameter, biases in max_bias.items()]
    )
    displacement_range = f"{BIAS_DISPLACEMENTS[0]:g} to {BIAS_DISPLACEMENTS[-1]:g} px"
    print(f"Largest bias (px) over displacements from {displacement_range}\n\n{table}\n")
    waves = [{"wavelength": row["wavelength"]} | _format_values(row["response"], 2) for row in results["waves"]]
    print(f"Measured over true amplitude\n\n{format_markdown_table(waves)}\n")
    ahead_count = sum(not is_behind_peers(row, model) for row in cells)
    unbiased_count = sum(biases[model] <= BIAS_LIMIT for biases in max_bias.values())
    print(f"{model} has a lower AEE than both peers in {ahead_count} of {len(cells)} cells (required: all).")
    print(f"Its bias is within {BIAS_LIMIT} px at {unbiased_count} of {len(max_bias)} diameters (required: all).")
    return ahead_count == len(cells) and unbiased_count == len(max_bias)


def _format_values(values: Mapping[str, float], digits: int) -> dict[str, str]:
    return {name: f"{value:.{digits}f}" for name, value in values.items()}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--models",
        nargs="+",
        default=["compact"],
        help="names of shipped models, or weights files (default: compact)",
    )
    parser.add_argument("--size", type=int, default=256, help="frame side in px (default: %(default)s)")
    parser.add_argument("--pairs", type=int, default=2, help="pairs per cell (default: %(default)s)")
    parser.add_argument("--plot", type=Path, help="write the plot to this file")
    parser.add_argument("--json", type=Path, help="write all measurements to this JSON file")
    args = parser.parse_args(argv)
    if args.size < peers.MIN_SIDE or args.pairs < 1:
        parser.error(f"expected --size >= {peers.MIN_SIDE} and --pairs >= 1; got {args.size} and {args.pairs}")
    enable_compilation_cache()
    methods: dict[str, Method] = {model: partial(run_model, model) for model in args.models}
    methods |= {OPENPIV: run_openpiv_or_nan, DIS: peers.run_opencv_dis}
    shape_and_seeds = (args.size, args.size), range(args.pairs)
    results = {
        "lines": [
            measure_cell(methods, Scene(**{key: value}), *shape_and_seeds) | {"varied": key}
            for key, values in SINGLE_PARAMETER_VALUES.items()
            for value in values
        ],
        "grid": [measure_cell(methods, Scene(*values), *shape_and_seeds) for values in product(*GRID)],
        "bias": [
            measure_bias(methods, *values, *shape_and_seeds)
            for values in product(BIAS_DIAMETERS, BIAS_DISPLACEMENTS)
        ],
        "waves": [measure_response(methods, wavelength, *shape_and_seeds) for wavelength in WAVELENGTHS],
    }
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))
    print(f"{args.size} x {args.size} px, {args.pairs} pairs per cell; unless varied, {Scene()}\n")
    targets_met = print_tables(results, args.models[0])
    if args.plot:
        save_figure(create_sweep_figure(results, BIAS_LIMIT), args.plot)
    return int(not targets_met)


if __name__ == "__main__":
    sys.exit(main())
