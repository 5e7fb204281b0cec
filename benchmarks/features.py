"""Time pre- and postprocessing features, through Python and as commands, on a small and a large input.

    uv run python benchmarks/features.py [--only stats export] [--inputs 8x129x131 16x509x515]

The Python time is that of a second call, without imports or compilation, although `generate` traces again.
The command time includes imports, with a warm compilation cache. Results and ground truth are analytic.
`analyze` uses `cross-correlation`; the cost of an option is its row minus the row "analyze, TIFF files".
Constant ms/MP means linear time.
"""

import argparse
import contextlib
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
import tifffile
import xarray as xr
from processes import URAFT, run_process
from scenes import Scene, render_scene

import uraft_jax
from uraft_jax.analysis.evaluation.cases import cases, open_source
from uraft_jax.analysis.evaluation.external import load_external_method
from uraft_jax.analysis.evaluation.report import evaluate
from uraft_jax.analysis.export.files import FORMATS
from uraft_jax.benchmark.machine import describe_machine
from uraft_jax.benchmark.tables import format_markdown_table
from uraft_jax.data.export import export_pairs
from uraft_jax.io.flow_files import write_flo
from uraft_jax.io.results import write_result
from uraft_jax.pipeline.labels import label_field
from uraft_jax.runtime.compilation import enable_compilation_cache

_SMALL_PAIR_COUNT = 4  # for the commands that are slowest per pair
_ANALYSIS_OPTIONS = {"output": "out/run.nc", "model": "cross-correlation", "frames": f":{2 * _SMALL_PAIR_COUNT}"}
_PROCESSING_OPTIONS = {
    "median_test": 2,
    "fill": 64,
    "grid": 4,
    "background": "min",
    "target": "target.tif",
    "ensemble": True,
}
_EXPORT_OPTIONS = {name: {"output": f"out/a{suffixes[0]}", "pair": 0} for name, suffixes in FORMATS.items()}
FEATURES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "stats": ("stats", "run.nc", {}),
    "stats --spectrum --probe": ("stats", "run.nc", {"spectrum": "x", "probe": (40, 40)}),
    "stats --pod": ("stats", "run.nc", {"pod": 3}),
    "plot, one image": ("plot", "run.nc", {"output": "out/a.png", "pair": 0}),
    "plot, an animation": ("plot", "run.nc", {"output": "out/a.mp4"}),
    **{f"export {name}": ("export", "run.nc", options) for name, options in _EXPORT_OPTIONS.items()},
    "generate": ("generate", "generated.toml", {"output": "out/pairs", "count": _SMALL_PAIR_COUNT}),
    "evaluate --fields": ("evaluate", "pairs", {"fields": "pairs"}),
    "analyze, TIFF files": ("analyze", "pairs", _ANALYSIS_OPTIONS),
    "analyze, a video": ("analyze", "video.mp4", _ANALYSIS_OPTIONS | {"pairing": "double-frame"}),
    **{
        f"analyze, {key}": ("analyze", "pairs", _ANALYSIS_OPTIONS | {key: _PROCESSING_OPTIONS[key]})
        for key in _PROCESSING_OPTIONS
    },
    "read TIFF files": ("read", "pairs", {}),
    "read a video": ("read", "video.mp4", {"pairing": "double-frame"}),
}
"""The command, input and options of each feature. Reading has no command of its own; `analyze` includes it."""
PYTHON_FUNCTIONS: dict[str, Callable[..., object]] = {
    "stats": uraft_jax.statistics,
    "plot": uraft_jax.plot,
    "export": uraft_jax.export,
    "generate": lambda config, output, count: export_pairs(open_source(config).sample, Path(output), count, 0, {}),
    "evaluate": lambda pairs, fields: evaluate(
        {"": load_external_method(Path(fields))}, cases(open_source(pairs))
    ),
    "analyze": lambda source, output, ensemble=False, **options: (
        uraft_jax.ensemble(source, progress=False, **options)
        if ensemble
        else uraft_jax.analyze(source, output, progress=False, **options)
    ),
    "read": lambda source, **options: sum(1 for _ in uraft_jax.open_recording(source, **options)),
}


def write_inputs(count: int, height: int, width: int) -> None:
    """Write the inputs to the working directory. A noise patch in frame B and 2% rejected vectors create gaps."""
    pair, rng = render_scene(Scene(), (height, width), seed=0), np.random.default_rng(0)
    Path("pairs").mkdir()
    fields = []
    with av.open("video.mp4", "w") as video:
        stream = video.add_stream(
            "libx264", 10, {"preset": "veryfast"}, height=height, width=width, pix_fmt="gray"
        )
        for index in range(count):
            frames = np.roll(pair[:2], 7 * index, axis=2)
            frames[1, : height // 4, 40:80] = rng.integers(0, 99, (height // 4, 40))
            for frame_number, frame in enumerate(frames, 1):
                tifffile.imwrite(f"pairs/{index:06}_img{frame_number}.tif", frame)
                video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
            flow = np.roll(pair.truth, 7 * index, axis=1).astype(np.float32)
            write_flo(Path(f"pairs/{index:06}_flow.flo"), flow)
            sigma = 0.1 * rng.random((height, width), np.float32)
            fields.append(label_field(flow[..., 0], flow[..., 1], sigma, np.uint8(4) * (sigma < 0.002)))
        video.mux(stream.encode())
    series = xr.concat(fields, xr.DataArray(np.arange(count) / 10, dims="time", name="time", attrs={"units": "s"}))
    for array in series.data_vars.values():
        array.encoding["chunksizes"] = 1, height, width  # as `analyze` stores a series
    write_result(series, "run.nc")
    rows, columns = np.ogrid[:height, :width]
    tifffile.imwrite("target.tif", np.uint8(200) * (np.hypot(rows % 16 - 8, columns % 16 - 8) < 3))
    Path("generated.toml").write_text(f'[data]\nkind = "task2"\nsize = {round((height * width) ** 0.5)}\n')


def measure_feature(name: str, count: int, height: int, width: int) -> dict[str, object]:
    """Time the feature `name` in Python and as a command, and return its table row."""
    command, source, options = FEATURES[name]
    pair_count = 1 if "pair" in options else _SMALL_PAIR_COUNT if command in ("analyze", "generate") else count
    for _ in range(2):
        _clear_outputs()
        start = time.perf_counter()
        PYTHON_FUNCTIONS[command](source, **options)
        seconds = time.perf_counter() - start
    row = {"Feature": name, "Input": f"{pair_count} x {width} x {height}", "Python (ms)": f"{1e3 * seconds:.0f}"}
    row["Python (ms/MP)"] = f"{1e9 * seconds / (pair_count * height * width):.0f}"
    if command == "read":
        return row
    _clear_outputs()
    arguments = ["-o", "out/stats.nc"] if command == "stats" else []
    for key, value in options.items():
        arguments += [f"--{key.replace('_', '-')}", *([] if value is True else np.ravel(value))]
    usage = run_process(URAFT, command, source, *arguments)
    return row | {"Command (s)": f"{usage.seconds:.2f}", "Peak memory (MB)": f"{usage.peak_bytes / 1e6:.0f}"}


def _clear_outputs() -> None:
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="PREFIX", help="feature name prefixes (default: all)"
    )
    parser.add_argument("--inputs", nargs="+", default=["8x129x131", "16x509x515"], help="pairs x height x width")
    args = parser.parse_args(argv)
    for prefix in args.only:
        if not any(name.startswith(prefix) for name in FEATURES):
            parser.error(f"--only: no feature starts with {prefix!r}; the features are: {'; '.join(FEATURES)}")
    names, columns = [name for name in FEATURES if name.startswith(tuple(args.only))], []
    for sizes in ([int(part) for part in text.split("x")] for text in args.inputs):
        with tempfile.TemporaryDirectory() as work_directory, contextlib.chdir(work_directory):
            write_inputs(*sizes)
            columns.append([measure_feature(name, *sizes) for name in names])
    print(describe_machine(), end="\n\n")
    print(format_markdown_table([row for rows in zip(*columns, strict=True) for row in rows]))


if __name__ == "__main__":
    enable_compilation_cache()
    main()
