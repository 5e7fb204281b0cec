"""A method to score: a function from a test case to its field."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from uraft_jax.analysis.evaluation.cases import Case
from uraft_jax.analysis.evaluation.scores import Field
from uraft_jax.config.tables import Table
from uraft_jax.inference.estimator import check_minimum_size
from uraft_jax.inference.loading import load_estimator
from uraft_jax.pipeline.inputs import FrameSize, check_finite

Method = Callable[[Case], Field]


def model_method(model: str | Path, options: Table | None = None) -> Method:
    """Create the method that runs a model on each case.

    Args:
        model, options: as for `uraft_jax.estimate`.

    Returns:
        A method for `uraft_jax.analysis.evaluation.report.evaluate`.

    Raises:
        UraftError: if the model is unknown or an option is wrong.
    """
    estimator = load_estimator(model, options)

    def measure_case(case: Case) -> Field:
        check_minimum_size(case.frame_a.shape, case.name)
        FrameSize(case.frame_a.shape, case.name).check(case.frame_b, "its second frame")
        frames = check_finite(case.frame_a, case.name), check_finite(case.frame_b, case.name)
        fields = estimator.apply(estimator.params, frames[0][None], frames[1][None], case.mask)
        u, v, uncertainty, flags = (np.asarray(array)[0] for array in fields)
        return Field(np.stack([u, v], -1), flags != 0, uncertainty)

    return measure_case
