"""The paper's figures 2 to 4, drawn from measured results."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from uraft_jax.analysis.evaluation.cases import FRAME_SIZE, Case, cases
from uraft_jax.analysis.evaluation.methods import Method
from uraft_jax.analysis.evaluation.panels import compute_value_range, draw_maps, draw_titles
from uraft_jax.analysis.evaluation.scores import Field, count_errors
from uraft_jax.data.physical.mixture import FLOWS
from uraft_jax.data.presets import Task2

_PANEL_INCHES = 2.3
_TRUTH_LABEL = "truth"
_STATIONS = (0.2, 0.5, 0.8)  # fractions of the width at which profiles are taken
_MAX_DISPLACEMENT = 12.0  # pixels, as in the paper's wavy channel


def simulate_case(kind: str, seed: int) -> Case:
    """Generate one pair with task II's image quality, and a left-to-right flow of `kind` that fills the frame."""
    flow = FLOWS[kind](_MAX_DISPLACEMENT, speed=(1.0, 1.0), view=(FRAME_SIZE, FRAME_SIZE), any_direction=False)
    return next(cases(Task2(FRAME_SIZE, flow=flow), 1, seed))


def compute_rms_gradient(case: Case) -> float:
    """Compute the root-mean-square gradient of the ground-truth field, in pixels per pixel."""
    squares = np.square(np.gradient(case.truth, axis=(0, 1))).sum((0, -1))
    is_finite = np.isfinite(squares)
    return float(np.sqrt(squares[is_finite].sum() / max(is_finite.sum(), 1)))


def select_gradient_cases(candidates: Callable[[], Iterable[Case]]) -> list[Case]:
    """Select the cases with the median and the largest rms gradient. Two passes keep only those in memory."""
    order = np.argsort([compute_rms_gradient(case) for case in candidates()]).tolist()
    selected_indices = order[(len(order) - 1) // 2], order[-1]
    selected_cases = {index: case for index, case in enumerate(candidates()) if index in selected_indices}
    return [selected_cases[index] for index in selected_indices]


def create_figure_2(methods: Mapping[str, Method], selected_cases: Sequence[Case]) -> Figure:
    """Plot u, v and their absolute errors for each case, with a column for each method."""
    figure = _create_figure(len(selected_cases) * (len(methods) + 1.6), 4.2)
    for subfigure, case in zip(
        figure.subfigures(1, len(selected_cases), squeeze=False)[0], selected_cases, strict=True
    ):
        flows, grid = _compute_flows(methods, case), subfigure.subplots(4, len(methods) + 1)
        subfigure.suptitle(
            f"{case.name}\nroot-mean-square gradient {compute_rms_gradient(case):.2f}", parse_math=False
        )
        draw_titles(grid[0], flows)
        for index, component in enumerate("uv"):
            maps = [flow[..., index] for flow in flows.values()]
            errors = [abs(values - maps[0]) for values in maps[1:]]
            draw_maps(grid[2 * index], maps, f"{component} (px)")
            limits = 0, compute_value_range(np.stack(errors))[1]
            draw_maps(grid[2 * index + 1, 1:], errors, f"|error in {component}| (px)", limits, "magma")
            grid[2 * index + 1, 0].set_axis_off()
        for panel, name in zip(grid[3, 1:], methods, strict=True):
            panel.set_xlabel(f"AEE {count_errors(Field(flows[name]), case.truth).aee:.3f} px")
    return figure


def create_figure_3(methods: Mapping[str, Method], seed: int = 0) -> Figure:
    """Plot maps of u, and its profiles at three stations, in a laminar and a turbulent boundary layer."""
    figure = _create_figure(max(len(methods) + 1.5, 4), 4.8)
    titles = {"laminar-layer": "Laminar boundary layer", "turbulent-layer": "Turbulent boundary layer"}
    for subfigure, (kind, title) in zip(figure.subfigures(2, 1, squeeze=False)[:, 0], titles.items(), strict=True):
        flows = _compute_flows(methods, simulate_case(kind, seed))
        subfigure.suptitle(f"{title} (simulated)")
        above, below = subfigure.subfigures(2, 1)
        maps, profiles = above.subplots(1, len(flows)), below.subplots(1, len(_STATIONS), sharey=True)
        draw_maps(maps, [flow[..., 0] for flow in flows.values()], "u (px)")
        draw_titles(maps, flows)
        for panel, column in zip(profiles, (round(fraction * FRAME_SIZE) for fraction in _STATIONS), strict=True):
            maps[0].axvline(column, color="white", linestyle=":", linewidth=1)
            height = np.arange(FRAME_SIZE)[::-1] + 0.5
            truth, *others = (flow[:, column, 0] for flow in flows.values())
            lines = panel.plot(truth, height, color="0.7", linewidth=3.5)
            lines += [panel.plot(profile, height, linewidth=1)[0] for profile in others]
            panel.set(xlabel=f"u at x = {column} (px)", ylim=(0, FRAME_SIZE))
        profiles[0].set_ylabel("height above the wall (px)")
        for text in profiles[0].legend(lines, list(flows), fontsize="small", loc="upper left").get_texts():
            text.set_parse_math(False)
    return figure


def create_figure_4(methods: Mapping[str, Method], seed: int = 0) -> Figure:
    """Plot u and v in a simulated wavy channel, with a row for each method. The paper's is an experiment."""
    flows = _compute_flows(methods, simulate_case("wavy-channel", seed))
    figure = _create_figure(2.8, len(flows) + 0.2)
    figure.suptitle("Turbulent wavy channel (simulated)")
    grid = figure.subplots(len(flows), 2)
    for index, component in enumerate("uv"):
        draw_maps(grid[:, index], [flow[..., index] for flow in flows.values()], f"{component} (px)")
    draw_titles(grid[0], ["u (right)", "v (down)"])
    for panel, name in zip(grid[:, 0], flows, strict=True):
        panel.set_ylabel(name, parse_math=False)
    return figure


def _compute_flows(methods: Mapping[str, Method], case: Case) -> dict[str, np.ndarray]:
    return {_TRUTH_LABEL: case.truth} | {name: method(case).flow for name, method in methods.items()}


def _create_figure(column_count: float, row_count: float) -> Figure:
    return Figure(figsize=(_PANEL_INCHES * column_count, _PANEL_INCHES * row_count), layout="constrained")
