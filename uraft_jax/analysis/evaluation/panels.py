"""Grids of small maps that share their colour scales."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

_PERCENTILES = (0.5, 99.5)


def draw_maps(
    panels: Sequence[Axes],
    maps: Sequence[np.ndarray],
    label: str,
    limits: tuple[float, float] | None = None,
    colour_map: str = "viridis",
) -> None:
    """Draw (y, x) `maps` with one colour bar, by default over the range of the first. NaN is grey."""
    palette = colormaps[colour_map].with_extremes(bad="0.8")
    for panel, values in zip(panels, maps, strict=True):
        image = panel.imshow(values, cmap=palette, clim=limits or compute_value_range(maps[0]))
        panel.set(xticks=[], yticks=[])
    panels[0].figure.colorbar(image, ax=list(panels), label=label, shrink=0.85, pad=0.015)


def draw_titles(panels: Sequence[Axes], names: Iterable[str]) -> None:
    """Set the title of each panel, without parsing it as mathematics."""
    for panel, name in zip(panels, names, strict=True):
        panel.set_title(name, parse_math=False, fontsize="medium")


def compute_value_range(values: np.ndarray) -> tuple[float, float]:
    """Compute the range of the finite `values`, without the outliers that would compress a colour scale."""
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, _PERCENTILES) if finite.size else (0, 1)
    return float(low), float(high)
