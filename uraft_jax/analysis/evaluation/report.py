"""Scores by method and class, as text tables and as JSON."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict

from uraft_jax.analysis.evaluation import published
from uraft_jax.analysis.evaluation.cases import Case
from uraft_jax.analysis.evaluation.methods import Method
from uraft_jax.analysis.evaluation.scores import (
    LARGE_ERROR,
    SMALL_ERROR,
    ErrorCounts,
    Scores,
    combine_counts,
    count_errors,
    has_vector,
)
from uraft_jax.config.tables import Table
from uraft_jax.errors import UraftError
from uraft_jax.version import __version__

Results = dict[str, dict[str, Scores]]
"""Scores by method, then by class."""

FORMAT_VERSION = 1
_COLUMNS = {
    "good": "valid",
    "wrong": f">{LARGE_ERROR:g} px",
    "covered_u": "u in 1 sigma",
    "covered_v": "v in 1 sigma",
    "wrong_flagged": f">{LARGE_ERROR:g} px flagged",
    "accurate_flagged": f"<{SMALL_ERROR:g} px flagged",
}


def evaluate(methods: Mapping[str, Method], cases: Iterable[Case]) -> Results:
    """Score every method on every case, with one case in memory at a time.

    Args:
        methods: the methods by name, such as those of `model_method`.
        cases: the cases. One without any true vector is skipped.

    Returns:
        The `Scores` by method, then by class. The AEE is in pixels.

    Raises:
        UraftError: if no case has a true vector.
    """
    counts: dict[str, dict[str, list[ErrorCounts]]] = {name: {} for name in methods}
    for case in cases:
        if has_vector(case.truth).any():
            for name, method in methods.items():
                counts[name].setdefault(case.group, []).append(count_errors(method(case), case.truth))
    if not any(counts.values()):
        raise UraftError("the source has no pair with ground truth")
    return {
        name: {group: combine_counts(pairs) for group, pairs in groups.items()} for name, groups in counts.items()
    }


def format_text(results: Results) -> str:
    """Format a table for each method, then the paper's table 1 if any measured class is one of its classes."""
    blocks = ["AEE is the mean endpoint error in hundredths of a pixel."]
    for name, groups in results.items():
        rows = [
            [
                group,
                str(scores.pairs),
                f"{100 * scores.aee:.2f}",
                *(_format_fraction(getattr(scores, key)) for key in _COLUMNS),
            ]
            for group, scores in groups.items()
        ]
        blocks.append(f"{name}\n{_align_columns([['class', 'pairs', 'AEE', *_COLUMNS.values()], *rows])}")
    measured_rows = [
        [f"{name} (measured)", *_format_published_columns(groups)] for name, groups in results.items()
    ]
    if any(cell != "-" for row in measured_rows for cell in row[1:]):
        published_rows = [
            [f"{row.method} (published{', supervised' * row.supervised})", *(f"{aee:.1f}" for aee in row.aee)]
            for row in published.TABLE_1
        ]
        blocks += [
            _align_columns([["AEE beside table 1", *published.CLASSES], *measured_rows, *published_rows]),
            published.NOTE,
        ]
    return "\n\n".join(blocks)


def format_json(results: Results, settings: Table) -> Table:
    """Convert `results` to JSON values, with every AEE in pixels. `settings` records what was scored."""
    published_aee = {
        row.method: {group: round(aee / 100, 3) for group, aee in zip(published.CLASSES, row.aee, strict=True)}
        for row in published.TABLE_1
    }
    return {
        "format": "uraft-evaluation",
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "settings": settings,
        "measured": {
            name: {group: asdict(scores) for group, scores in groups.items()} for name, groups in results.items()
        },
        "published": {"note": published.NOTE, "aee": published_aee},
    }


def _format_published_columns(groups: Mapping[str, Scores]) -> list[str]:
    cells = {
        published.CLASS_ALIASES.get(group, group): f"{100 * scores.aee:.1f}" for group, scores in groups.items()
    }
    return [cells.get(group, "-") for group in published.CLASSES]


def _format_fraction(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def _align_columns(rows: Sequence[Sequence[str]]) -> str:
    first_width, *other_widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first_width), *map(str.rjust, row[1:], other_widths, strict=True)]) for row in rows
    )
