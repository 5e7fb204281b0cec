import numpy as np
import pytest

from uraft_jax.analysis.stats.collect import statistics
from uraft_jax.analysis.summary import summarise_result, summarise_statistics
from uraft_jax.schema import Flag


def test_valid_fraction_excludes_the_mask_and_displacement_is_in_pixels(create_result):
    flags = np.zeros((2, 10, 10), np.uint8)
    flags[:, :5], flags[0, 5] = Flag.MASKED, Flag.OUTLIER
    (line,) = summarise_result(create_result(np.where(flags, 90, 4), 0, flags, "0.05mm", "100us"))
    assert line == (
        "2 pairs of 10 x 10 vectors, 90.0% valid outside the mask; displacement 4 to 4 px, median 4 px (2 m/s)"
    )


@pytest.mark.parametrize(
    ("displacement", "poor_match_rows", "warning"),
    [(0.2, 0, "too short"), (30, 0, "too long"), (5, 6, "60% of the vectors match"), (5, 10, "same particles")],
)
def test_unsuitable_dt_gets_a_warning(create_result, displacement, poor_match_rows, warning):
    flags = np.zeros((10, 10), np.uint8)
    flags[:poor_match_rows] = Flag.POOR_MATCH
    assert warning in summarise_result(create_result(displacement, 0, flags))[1]


def test_displacement_of_three_components_is_in_plane(create_result):
    (line,) = summarise_result(create_result(np.full((4, 4), 3), 4, w=40))
    assert line == "4 x 4 vectors, 100.0% valid; in-plane displacement 5 to 5 px, median 5 px"


def test_statistics_summary_gives_coverage_samples_and_the_speed_of_all_components(create_result):
    flags = np.zeros((3, 4, 4), np.uint8)
    flags[:, 0] = Flag.MASKED
    assert summarise_statistics(statistics(create_result(3, 4, flags, "1mm", "1ms", w=12))) == (
        "mean of 3 pairs at 75.0% of the grid points, median of 3 samples; median speed 13, 99% under 13 m/s"
    )
