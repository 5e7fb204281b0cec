"""Plots of a result with a third component `w` and a pressure `p`."""

import numpy as np
import pytest

from uraft_jax.analysis.plot.files import plot
from uraft_jax.analysis.stats.collect import statistics

ONES = np.ones((6, 8))
SCALE = {"pixel_size": "1mm", "dt": "1ms"}


@pytest.mark.parametrize(
    ("kind", "value", "limits", "label"),
    [
        ("w", 12, (-12, 12), "component along z (m/s)"),
        ("p", -7, (-7, 7), "pressure (Pa)"),
        ("magnitude", 13, (0, 13), "speed (m/s)"),
        ("field", 5, (0, 5), "in-plane speed (m/s)"),
    ],
)
def test_map_has_its_values_scale_and_label(create_result, kind, value, limits, label):
    (image,) = plot(create_result(3 * ONES, 4, **SCALE, w=12, p=-7), kind=kind).axes[0].images
    np.testing.assert_allclose(image.get_array(), value)
    assert image.get_clim() == pytest.approx(limits)
    assert image.colorbar.ax.get_ylabel() == label


def test_arrows_do_not_depend_on_w(create_result):
    (arrows,) = plot(create_result(3 * ONES, 4, w=100)).axes[0].collections
    assert (set(arrows.U), set(arrows.V), arrows.scale) == ({3}, {4}, pytest.approx(5 / 1.5))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("profile", ["u v w", "u'u' v'v' w'w' u'v' u'w' v'w'", "p"]),
        ("spectrum", ["u v w", "p"]),
        ("histogram", ["u v w"]),
    ],
)
def test_charts_have_every_component_and_a_panel_for_the_pressure(create_result, kind, expected):
    u, v, w, p = np.random.default_rng(0).normal(size=(4, 3, *ONES.shape))
    stats = statistics(create_result(u, v, w=w, p=p), profile=(0, 1, 5, 1), spectrum="x")
    legends = [axes.get_legend() for axes in plot(stats, kind=kind).axes if axes.get_legend()]
    assert [" ".join(text.get_text() for text in legend.get_texts()) for legend in legends] == expected


def test_pod_mode_of_w_alone_is_drawn_at_its_amplitude(create_result):
    stats = statistics(create_result(1, 1, w=[2 * ONES, -2 * ONES]), pod=1)
    np.testing.assert_allclose(plot(stats, kind="pod").axes[1].images[0].get_array(), 2, 1e-5)
