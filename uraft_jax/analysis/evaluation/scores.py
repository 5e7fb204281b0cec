"""The error of a measured field against ground truth, and the reliability of its uncertainty and flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

LARGE_ERROR = 1.0
"""In pixels. A vector with a larger error should be rejected."""
SMALL_ERROR = 0.2
"""In pixels. A vector with a smaller error should be valid."""


class Field(NamedTuple):
    """The output of a method: displacements at the midpoint, in pixels."""

    flow: np.ndarray
    """(y, x, 2), NaN where there is no vector."""
    flagged: np.ndarray | None = None
    """(y, x), true at rejected vectors; None if the method has no flags."""
    uncertainty: np.ndarray | None = None
    """(y, x), one sigma of a component."""


class ErrorCounts(NamedTuple):
    """The AEE and the counts of one pair."""

    aee: float
    counts: dict[str, tuple[int, int]]
    """The numerator and denominator of each fraction of `Scores` that the method's output supports."""


@dataclass(frozen=True)
class Scores:
    """The scores of one class, named as in the JSON report. A fraction is None if its denominator is zero."""

    pairs: int
    aee: float
    """The mean over pairs of the mean endpoint error, in pixels. A missing vector counts as zero displacement."""
    good: float | None = None
    """The fraction of the moving pixels that have a valid vector."""
    wrong: float | None = None
    """The fraction of all pixels with an error over `LARGE_ERROR`."""
    covered_u: float | None = None
    """The fraction of the vectors whose error in u is within their uncertainty; 0.68 is ideal."""
    covered_v: float | None = None
    wrong_flagged: float | None = None
    """The fraction of the errors over `LARGE_ERROR` whose vector is rejected or missing."""
    accurate_flagged: float | None = None
    """The fraction of the vectors with an error under `SMALL_ERROR` that are rejected."""


def has_vector(flow: np.ndarray) -> np.ndarray:
    """Return a (y, x) mask of the finite vectors of a (y, x, 2) `flow`."""
    # Here and below, one component at a time: NumPy reduces slowly along an axis of length 2.
    return np.isfinite(flow[..., 0]) & np.isfinite(flow[..., 1])


def count_errors(field: Field, truth: np.ndarray) -> ErrorCounts:
    """Compare one measured field with its ground truth.

    Args:
        field: the output of a method.
        truth: (y, x, 2) displacements in pixels, NaN at the pixels to exclude.

    Returns:
        The pair's AEE in pixels, and its counts for `combine_counts`.
    """
    has_truth = has_vector(truth)
    u, v, true_u, true_v = (flow[..., index][has_truth] for flow in (field.flow, truth) for index in (0, 1))
    is_present = has_vector(field.flow)[has_truth]
    errors = {"u": np.where(is_present, u, 0) - true_u, "v": np.where(is_present, v, 0) - true_v}
    endpoint_error = np.hypot(*errors.values())
    is_rejected = ~is_present if field.flagged is None else ~is_present | field.flagged[has_truth]

    def count_within(condition: np.ndarray, population: np.ndarray) -> tuple[int, int]:
        return int(np.count_nonzero(condition & population)), int(np.count_nonzero(population))

    counts = {
        "good": count_within(~is_rejected, (true_u != 0) | (true_v != 0)),
        "wrong": (int(np.count_nonzero(endpoint_error > LARGE_ERROR)), len(endpoint_error)),
    }
    if field.flagged is not None:
        counts["wrong_flagged"] = count_within(is_rejected, endpoint_error > LARGE_ERROR)
        counts["accurate_flagged"] = count_within(is_rejected, is_present & (endpoint_error < SMALL_ERROR))
    if field.uncertainty is not None:
        for name, error in errors.items():
            counts[f"covered_{name}"] = count_within(abs(error) <= field.uncertainty[has_truth], is_present)
    return ErrorCounts(float(endpoint_error.mean(dtype=float)), counts)


def combine_counts(pairs: Sequence[ErrorCounts]) -> Scores:
    """Combine the counts of several pairs. Each pair has equal weight in the AEE, and each pixel in a fraction."""
    fractions = {}
    for name in {name for pair in pairs for name in pair.counts}:
        numerator, denominator = np.sum([pair.counts.get(name, (0, 0)) for pair in pairs], axis=0).tolist()
        fractions[name] = numerator / denominator if denominator else None
    return Scores(len(pairs), float(np.mean([pair.aee for pair in pairs])), **fractions)
