import numpy as np
import pytest

from uraft_jax import UraftError
from uraft_jax.analysis.flags import Flag, get_sample_mask, include_vectors

FLAGS = np.tile([0, Flag.OUTLIER | Flag.FILLED, Flag.POOR_MATCH, Flag.MASKED], (2, 1))


def test_flag_bits_have_their_stored_values():
    names = "MASKED NO_PARTICLES POOR_MATCH OUTLIER OUT_OF_LIMITS FILLED FAILED"
    assert [Flag[name] for name in names.split()] == [1, 2, 4, 8, 16, 32, 64]


@pytest.mark.parametrize(
    ("include", "expected"), [(None, [1, 0, 0, 0]), ("filled", [1, 1, 0, 0]), ("doubtful", [1, 1, 1, 0])]
)
def test_include_selects_the_samples(create_result, include, expected):
    assert get_sample_mask(include_vectors(create_result(1, 1, FLAGS), include)).tolist() == [expected] * 2


def test_a_missing_component_excludes_the_vector_and_a_missing_scalar_does_not(create_result):
    field = create_result(np.ones((2, 3)), 1, w=[1, np.nan, 1], p=[1, 1, np.nan])
    assert get_sample_mask(field).tolist() == [[True, False, True]] * 2


def test_unknown_include_is_refused(create_result):
    with pytest.raises(UraftError, match="include must be 'filled' or 'doubtful'; got 'all'"):
        include_vectors(create_result(1, 1, FLAGS), "all")
