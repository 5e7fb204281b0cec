"""The curves of a training run, from its `metrics.jsonl`."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import check_accessible
from uraft_jax.runtime.storage import resolve_location
from uraft_jax.training.records import MetricsRow, read_metrics

_COLUMN_COUNT = 3
_VALIDATION_PREFIX = "validation/"
_TITLES = {"aee": "true error (px)", "data_wait": "fraction of time waiting for data"}
_MARKER_LIMIT = 30  # a curve with fewer points has a marker on each


def create_curves_figure(workdir: str | Path) -> Figure:
    """Create a figure with a panel for each logged metric, which shows its training and validation values.

    Args:
        workdir: the work directory of a training run.

    Returns:
        The figure.

    Raises:
        UraftError: if `metrics.jsonl` is missing, malformed or empty.
    """
    path = resolve_location(workdir) / "metrics.jsonl"
    if not check_accessible(path).exists():
        raise UraftError(f"{workdir}: has no metrics.jsonl; expected the work directory of a training run")
    rows = read_metrics(path)
    logged = dict.fromkeys(key.removeprefix(_VALIDATION_PREFIX) for row in rows for key in row if key != "step")
    if not logged:
        raise UraftError(f"{path}: no step has been logged yet")
    names = sorted(logged, key=lambda name: (not name.startswith("loss"), name != "aee"))
    row_count = math.ceil(len(names) / _COLUMN_COUNT)
    figure = Figure(figsize=(4 * _COLUMN_COUNT, 2.8 * row_count), layout="constrained")
    figure.suptitle(str(workdir), parse_math=False)
    for index, name in enumerate(names, start=1):
        _draw_curves(figure.add_subplot(row_count, _COLUMN_COUNT, index), rows, name)
    return figure


def _draw_curves(axes: Axes, rows: list[MetricsRow], name: str) -> None:
    finite_values: list[float] = []
    for key, label, colour in ((name, "training", "C0"), (_VALIDATION_PREFIX + name, "validation", "C1")):
        if points := [(row["step"], row[key]) for row in rows if key in row]:
            steps, values = zip(*points, strict=True)
            axes.plot(steps, values, color=colour, label=label, marker="." if len(steps) < _MARKER_LIMIT else "")
            finite_values += filter(math.isfinite, values)
    if finite_values and 0 < 10 * min(finite_values) < max(finite_values):
        axes.set_yscale("log")
    if any(_VALIDATION_PREFIX + name in row for row in rows):
        axes.legend(frameon=False)
    axes.set_title(_TITLES.get(name, name.replace("_", " ")), parse_math=False)
    axes.set_xlabel("step")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.grid(alpha=0.3)
