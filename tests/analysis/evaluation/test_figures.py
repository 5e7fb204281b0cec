import numpy as np
import pytest

from uraft_jax.analysis.evaluation import figures
from uraft_jax.analysis.evaluation.cases import FRAME_SIZE, Case
from uraft_jax.analysis.evaluation.scores import Field

METHODS = {r"$\my_net$": lambda case: Field(case.truth + np.array([0.3, -0.4]))}


def create_shear_case(rate):
    y, x = np.mgrid[:FRAME_SIZE, :FRAME_SIZE]
    return Case("shear", f"rate {rate}", x, x, np.stack([rate * y, 0.0 * x], -1))


def get_maps(figure):
    figure.draw_without_rendering()  # fails if a name is parsed as a formula
    return [image.get_array() for axes in figure.axes for image in axes.images]


def test_figure_2_shows_the_errors_on_a_medium_and_the_strongest_gradient():
    selected_cases = figures.select_gradient_cases(lambda: map(create_shear_case, [0.3, 0.1, 0.2]))
    assert [figures.compute_rms_gradient(case) for case in selected_cases] == pytest.approx([0.2, 0.3])
    maps = get_maps(figures.create_figure_2(METHODS, selected_cases[:1]))
    np.testing.assert_allclose([values[10, 0] for values in maps], [2, 2.3, 0.3, 0, -0.4, 0.4])


def test_figures_3_and_4_show_each_method_beside_the_truth(monkeypatch):
    monkeypatch.setattr(figures, "simulate_case", lambda kind, seed: create_shear_case(0.01))
    profiles = figures.create_figure_3(METHODS)
    assert len(get_maps(profiles)) == 4
    truth, measured = next(axes for axes in profiles.axes if axes.get_legend()).lines
    np.testing.assert_allclose(measured.get_xdata() - truth.get_xdata(), 0.3)
    np.testing.assert_allclose(
        [values[0, 0] for values in get_maps(figures.create_figure_4(METHODS))], [0, 0, 0.3, -0.4]
    )
