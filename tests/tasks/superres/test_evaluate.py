import numpy as np
import pytest

from uraft_jax.tasks.superres.degradation import ShuffledDegradation
from uraft_jax.tasks.superres.evaluate import create_comparison_figure, evaluate_methods
from uraft_jax.tasks.superres.sources import Example


def upsample_nearest(low):
    return low.repeat(4, 0).repeat(4, 1)


def test_paired_examples_are_scored_in_every_patch_without_degradation():
    low = np.random.default_rng(0).integers(200, size=(4, 130, 3), dtype=np.uint8)
    methods = {"exact": upsample_nearest, "$x^": lambda low: upsample_nearest(low) + 10}
    received_inputs = []
    methods["spy"] = lambda low: received_inputs.append(low) or upsample_nearest(low)
    result = evaluate_methods(
        methods, [lambda: Example("pair", upsample_nearest(low), low)], ShuffledDegradation()
    )
    np.testing.assert_array_equal(np.hstack(received_inputs), low[:, 1:-1])
    assert result.scores["exact"][0] == pytest.approx([100, 1], abs=1e-4)
    assert result.scores["$x^"][0, 0] == pytest.approx(20 * np.log10(255 / 10), abs=1e-3)
    create_comparison_figure(
        result.preview_trials
    ).draw_without_rendering()  # "$x^" must not be parsed as mathtext
