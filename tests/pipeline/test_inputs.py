import jax
import jax.numpy as jnp
import numpy as np
import pytest

from uraft_jax import UraftError, estimate
from uraft_jax.inference.estimator import MIN_SIDE

FRAME = np.ones((64, 80), np.float32)


def test_arrays_are_passed_to_the_program_without_a_copy_on_the_host(echo):
    estimate(FRAME, jnp.asarray(FRAME))
    (pairs,) = echo.calls
    assert np.shares_memory(pairs.frames_a, FRAME)
    assert isinstance(pairs.frames_b, jax.Array)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ((FRAME, FRAME.T), "frame A is 80 x 64 px but frame B is 64 x 80 px"),
        ((FRAME, FRAME * np.nan), "frame B: has NaN"),
        ((np.full((64, 80), np.inf), FRAME), "frame A: has NaN or infinite"),
        ((FRAME[:8, :8], FRAME[:8, :8]), f"8 x 8 px is below the minimum of {MIN_SIDE} x {MIN_SIDE}"),
        ((np.stack([FRAME] * 3), FRAME), r"frame A: .*\(3, 64, 80\)"),
        ((FRAME * 1j, FRAME), "real numbers"),
        ((None, FRAME), "frame A: pixels must be real numbers"),
    ],
)
def test_wrong_input_is_named_with_its_cause(images, message):
    with pytest.raises(UraftError, match=message):
        estimate(*images)
