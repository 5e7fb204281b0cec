"""The README's figure: a generated frame, the vorticity measured from its pair, and the true vorticity.

python examples/vorticity_figure.py vorticity.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import uraft_jax
from uraft_jax.analysis.evaluation.cases import cases, open_source


def compute_vorticity(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Compute dv/dx - du/dy of a (y, x) displacement field."""
    return np.gradient(v, axis=1) - np.gradient(u, axis=0)


if __name__ == "__main__":
    pair = next(case for case in cases(open_source("task1"), 1) if case.group == "turbulence")
    field = uraft_jax.estimate(pair.frame_a, pair.frame_b)
    true_vorticity = compute_vorticity(pair.truth[..., 0], pair.truth[..., 1])
    limit = abs(true_vorticity).max()
    vorticity_style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    figure = Figure(figsize=(9, 3.3), dpi=100, layout="constrained")
    panels = {
        "Frame A of a generated pair": (pair.frame_a, {"cmap": "gray"}),
        "Measured vorticity": (compute_vorticity(field.u.data, field.v.data), vorticity_style),
        "True vorticity": (true_vorticity, vorticity_style),
    }
    for axes, (title, (values, style)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(values, **style)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(sys.argv[1])
