from itertools import cycle

import av
import numpy as np
import pytest
from PIL import Image

from uraft_jax import UraftError
from uraft_jax.analysis.plot.figures import get_plot_kinds
from uraft_jax.analysis.plot.files import plot
from uraft_jax.analysis.stats.collect import statistics
from uraft_jax.io.frames import open_stack
from uraft_jax.schema import Flag

ROW, COLUMN = np.mgrid[:20, :30].astype(float)
SCALE = {"pixel_size": "1mm", "dt": "1ms"}


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_every_kind_is_drawn_with_labelled_axes(create_result, tmp_path):
    np.save(tmp_path / "frame.npy", ROW)
    u, v, w, p = np.random.default_rng(0).normal(2, 0.3, (4, 8, 20, 30))
    series = create_result(u, v, ROW < 2, **SCALE, w=w, p=p)
    stats = statistics(series, profile=(0, 0.01, 0.02, 0.01), spectrum="x", probe=(0.01, 0.01), pod=2)
    for kind, suffix in zip(get_plot_kinds(), cycle([".png", ".pdf", ".svg"])):
        figure = plot(stats, tmp_path / f"{kind}{suffix}", kind, image=tmp_path / "frame.npy")
        assert figure.axes[0].get_ylabel() and "(" in figure.axes[-1].get_xlabel(), kind
        assert (tmp_path / f"{kind}{suffix}").stat().st_size > 1000


def test_anticlockwise_rotation_is_at_the_red_end_of_a_centred_scale(create_result):
    (image,) = plot(create_result(ROW, -COLUMN, **SCALE), kind="vorticity").axes[0].images
    assert image.get_clim() == pytest.approx((-2000, 2000))
    red, _, blue, _ = image.to_rgba(image.get_array())[5, 5]
    assert red > blue
    assert image.colorbar.ax.get_ylabel() == "vorticity (1/s)"


@pytest.mark.parametrize("scale", [{}, SCALE])
def test_streamlines_of_a_flow_right_and_down_slope_that_way_on_the_screen(create_result, scale):
    axes = plot(create_result(3 + 0 * ROW, 2, **scale), kind="streamlines").axes[0]
    axes.apply_aspect()
    start, end = axes.transData.transform(max(axes.collections[0].get_segments(), key=lambda s: np.ptp(s[:, 0])))
    assert np.degrees(np.arctan2(*(end - start)[::-1])) == pytest.approx(-33.69, abs=0.1)


def test_vectors_lie_over_the_frame_that_the_result_names(create_result, tmp_path):
    np.save(tmp_path / "run.npy", [0 * ROW, ROW])
    field = create_result(1 + 0 * ROW, 0, **SCALE)
    (image,) = plot(field.assign_attrs(frame_a=f"{tmp_path}/run.npy[1]"), kind="vectors").axes[0].images
    np.testing.assert_array_equal(image.get_array(), ROW)
    assert image.get_extent() == pytest.approx([-0.0005, 0.0295, -0.0005, 0.0195])
    with pytest.raises(UraftError, match=r"gone\.tif: no such file.*--image"):
        plot(field.assign_attrs(frame_a="gone.tif"), kind="vectors")


def test_gradients_use_rejected_vectors_only_when_included(create_result):
    field = create_result(ROW, -COLUMN, np.where(ROW < 5, Flag.POOR_MATCH, 0))
    for include, masked_row_count in [(None, 6), ("doubtful", 0)]:
        (image,) = plot(field, kind="vorticity", include=include).axes[0].images
        assert np.ma.count_masked(image.get_array()) == masked_row_count * 30


def test_flag_legend_gives_each_fraction(create_result):
    legend = plot(create_result(1, 1, np.where(ROW < 5, Flag.MASKED, 0)), kind="flags").axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["valid 75.0%", "masked 25.0%"]


def test_histogram_is_in_pixels_whatever_the_units(create_result):
    outline = (
        plot(create_result(4 + 0 * ROW, 0, 0, "0.05mm", "100us"), kind="histogram").axes[0].patches[0].get_xy()
    )
    assert outline[outline[:, 1].argmax()] == pytest.approx([4, ROW.size], abs=0.05)


@pytest.mark.parametrize("suffix", [".mp4", ".gif"])
def test_animation_has_a_frame_for_each_pair_on_one_colour_scale(create_result, tmp_path, suffix):
    path = tmp_path / f"é run{suffix}"
    plot(create_result([1 + 0 * ROW, 2 + 0 * ROW, 3 + 0 * ROW], 0), path, "magnitude")
    with av.open(path) as container:
        intensities = [int(frame.to_ndarray(format="gray")[250, 400]) for frame in container.decode(video=0)]
    assert len(intensities) == 3 and intensities[0] + 20 < intensities[1] < intensities[2] - 20
    assert (open_stack(path).length if suffix == ".mp4" else Image.open(path).n_frames) == 3


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("a.png", "pie", "one of"),
        ("a.png", "tke", "uraft stats"),
        ("a.png", "w", "requires the variable w; the result has u, v, uncertainty, flags"),
        ("a.png", "ww", "requires the variable ww"),
        ("a.png", "pod", "--pod"),
        ("a.gif", "u", "series"),
    ],
)
def test_invalid_plot_is_refused(create_result, tmp_path, name, kind, message):
    with pytest.raises(UraftError, match=message):
        plot(create_result(ROW, ROW), tmp_path / name, kind)
