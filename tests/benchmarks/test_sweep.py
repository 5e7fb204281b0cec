"""The sweep's measurements, for stub estimators with known output."""

import numpy as np
import pytest

SHAPE, SEEDS = (64, 80), range(1)
Y, X = np.arange(7.5, 60, 4), np.arange(7.5, 76, 4)


@pytest.fixture
def create_estimator(import_script):
    """Return a factory of estimators that output (u, 0) on a coarse grid."""
    zeros = np.zeros((len(Y), len(X)))
    return lambda u: lambda frame_a, frame_b: import_script("peers").Vectors(zeros + u, zeros, Y, X)


def test_a_coarse_grid_is_interpolated_without_error_in_a_linear_field(import_script, create_estimator):
    y, x = np.mgrid[:64, :80]
    truth = np.stack([0.1 * y - 0.2 * x + 3, np.full(SHAPE, 4)], -1)
    vectors = create_estimator(0.1 * Y[:, None] - 0.2 * X)(None, None)
    assert import_script("estimators").compute_interior_aee(vectors, truth) == pytest.approx(5)


def test_a_nan_vector_counts_as_zero_displacement(import_script, create_estimator):
    row = import_script("sweep").measure_cell(
        {"nan": create_estimator(np.nan), "zero": create_estimator(0)},
        import_script("scenes").Scene(),
        SHAPE,
        SEEDS,
    )
    assert row["aee"]["nan"] == row["aee"]["zero"] > 4
    assert row["missing"] == {"nan": 1, "zero": 0}


def test_bias_is_the_mean_signed_error(import_script, create_estimator):
    row = import_script("sweep").measure_bias({"locked": create_estimator(1)}, 3, 1.25, SHAPE, SEEDS)
    assert (row["bias"]["locked"], row["scatter"]["locked"]) == pytest.approx((-0.25, 0))


def test_the_response_is_the_measured_fraction_of_the_amplitude(import_script, create_estimator):
    damped = create_estimator(0.6 * np.sin(2 * np.pi * Y[:, None] / 32 + 1))
    row = import_script("sweep").measure_response({"damped": damped}, 32, SHAPE, SEEDS)
    assert row["response"]["damped"] == pytest.approx(0.6, abs=0.005)


@pytest.mark.parametrize(("aee", "expected"), [(0.1, False), (0.2, True), (0.25, True), (np.nan, True)])
def test_a_model_is_behind_unless_its_aee_is_below_both_peers(import_script, aee, expected):
    sweep = import_script("sweep")
    assert sweep.is_behind_peers({"aee": {"ours": aee, sweep.OPENPIV: 0.3, sweep.DIS: 0.2}}, "ours") == expected
