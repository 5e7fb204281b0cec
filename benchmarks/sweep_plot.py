"""The figure of `sweep.py`: error by parameter, bias and random error by displacement, and amplitude response."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

Rows = Sequence[Mapping[str, Any]]

_LABELS = {
    "density": "Seeding density (particles per pixel)",
    "diameter": "Particle diameter (px)",
    "noise": "Noise (fraction of full scale)",
    "displacement": "Largest displacement (px)",
    "shift": "Uniform displacement (px)",
    "wavelength": "Wavelength (px)",
    "aee": "Average endpoint error (px)",
    "bias": "Bias (px)",
    "scatter": "Random error (px)",
    "response": "Measured / true amplitude",
}


def create_sweep_figure(results: Mapping[str, Rows], bias_limit: float) -> Figure:
    figure = Figure(figsize=(13, 9), layout="constrained")
    parameters = list(dict.fromkeys(row["varied"] for row in results["lines"]))
    top, middle, bottom = figure.subplots(3, len(parameters))
    for axes, parameter in zip(top, parameters, strict=True):
        _plot_methods(axes, [row for row in results["lines"] if row["varied"] == parameter], parameter, "aee")
        axes.set_yscale("log")

    diameters = sorted({row["diameter"] for row in results["bias"]})
    for bias_axes, scatter_axes, diameter in zip(middle[:-1], bottom[:-1], diameters, strict=True):
        rows = [row for row in results["bias"] if row["diameter"] == diameter]
        bias_axes.axhspan(-bias_limit, bias_limit, color="0.9")
        for axes, quantity in ((bias_axes, "bias"), (scatter_axes, "scatter")):
            _plot_methods(axes, rows, "shift", quantity)
            axes.set_title(f"Particles of {diameter:g} px", fontsize="medium")
        scatter_axes.set_ylim(bottom=0)

    response_axes = middle[-1]
    _plot_methods(response_axes, results["waves"], "wavelength", "response")
    response_axes.set_xscale("log", base=2)
    response_axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter(), inverted=True)
    response_axes.set_title("Sine waves", fontsize="medium")

    bottom[-1].set_axis_off()
    legend = bottom[-1].legend(response_axes.lines, results["waves"][0]["response"], loc="center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a model name is user input and may contain $
    return figure


def _plot_methods(axes: Axes, rows: Rows, x: str, y: str) -> None:
    for name, marker in zip(rows[0][y], cycle("os^Dv"), strict=False):
        axes.plot([row[x] for row in rows], [row[y][name] for row in rows], marker=marker, markersize=4)
    axes.set(xlabel=_LABELS[x], ylabel=_LABELS[y])
    axes.grid(alpha=0.3, which="both")
