import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from uraft_jax.analysis.plot import draw_field, save_figure
from uraft_jax.analysis.plot.figures import create_figure
from uraft_jax.calibration.scale import Calibration, calibrate_field
from uraft_jax.pipeline.labels import label_field


def create_field(u, v):
    return label_field(u, v, np.ones_like(u), np.zeros(u.shape, np.uint8))


@pytest.mark.parametrize(
    ("calibration", "labels"),
    [(Calibration(), ("x (px)", "y (px)")), (Calibration.parse("0.05mm", "100us"), ("x (m)", "y (m)"))],
)
def test_patch_at_top_left_is_drawn_there_moving_right_and_down(calibration, labels):
    patch = np.zeros((40, 64))
    patch[:20, :32] = 1
    figure = create_figure(calibrate_field(create_field(3 * patch, 2 * patch), calibration))
    canvas = FigureCanvasAgg(figure)
    axes = figure.axes[0]
    (arrows,) = axes.collections
    canvas.draw()
    outline = arrows.get_paths()[0].vertices  # in screen directions, y up; the fourth vertex is the tip
    assert np.degrees(np.arctan2(outline[3, 1], outline[3, 0])) == pytest.approx(-33.69, abs=0.1)

    arrows.remove()
    canvas.draw()
    screen = np.asarray(canvas.buffer_rgba())[::-1, :, :3].sum(axis=-1)
    corners = axes.transAxes.transform([(0.25, 0.75), (0.75, 0.75), (0.25, 0.25)]).astype(int)
    top_left, top_right, bottom_left = screen[corners[:, 1], corners[:, 0]]
    assert top_left > top_right == bottom_left
    assert (axes.get_xlabel(), axes.get_ylabel()) == labels


@pytest.mark.parametrize(("value", "shape"), [(0, (32, 32)), (np.nan, (32, 32)), (1, (8, 900))])
@pytest.mark.filterwarnings("error")
def test_zero_empty_and_thin_fields_are_drawn_without_warnings(tmp_path, value, shape):
    u = np.full(shape, value, np.float32)
    save_figure(create_figure(create_field(u, u)), tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_title_is_not_read_as_mathematics(tmp_path):
    title = r"run $\nonsense$ 2"
    save_figure(create_figure(create_field(np.ones((8, 8)), np.ones((8, 8))), title), tmp_path / "a.svg")
    assert title in (tmp_path / "a.svg").read_text()


def test_rejected_outlier_is_red_and_neither_sets_the_scale_nor_covers_the_rest():
    u = np.ones((8, 8))
    u[0, 0] = 500
    field = create_field(u, 0 * u)
    field["flags"][0, 0] = 1
    axes = create_figure(field).axes[0]
    (arrows,) = axes.collections
    assert axes.images[0].get_clim() == (0, 1)
    assert arrows.U.max() == pytest.approx(1.5)
    assert [to_hex(colour) for colour in arrows.get_facecolor()[:2]] == [to_hex("tab:red"), to_hex("white")]


def test_draw_field_uses_the_given_axes_and_fits_its_own_scale():
    unused_axes, axes = Figure().subplots(2)
    draw_field(axes, create_field(np.full((8, 16), 3.0), np.full((8, 16), 4.0)), arrows=4)
    assert axes.images[0].get_clim() == (0, 5)
    assert axes.collections[0].N == 4 * 2
    assert not unused_axes.has_data()
