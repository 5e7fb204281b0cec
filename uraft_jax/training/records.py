"""The rows of `metrics.jsonl`: one for each logged step."""

import json
import math
from collections.abc import Iterable
from pathlib import Path

from uraft_jax.errors import UraftError

MetricsRow = dict[str, float]


def read_metrics(path: Path) -> list[MetricsRow]:
    """Read a metrics file.

    Args:
        path: a `metrics.jsonl`. An incomplete last line, which a killed run may leave, is ignored.

    Returns:
        The rows, with NaN for each null.

    Raises:
        UraftError: a line is not a JSON object of numbers with a `step`.
    """
    *lines, _incomplete_line = path.read_bytes().split(b"\n")
    return [_parse_row(line, f"{path}, line {number}") for number, line in enumerate(lines, 1) if line.strip()]


def encode_row(row: MetricsRow) -> bytes:
    """Encode `row` as a line of JSON. JSON has no NaN or infinity, so these become null."""
    finite_row = {key: value if math.isfinite(value) else None for key, value in row.items()}
    return json.dumps(finite_row).encode() + b"\n"


def format_row(row: MetricsRow, headline: str) -> str:
    """Format the training and validation values of the loss and of the metric `headline`, for display."""
    names = [prefix + name for prefix in ("", "validation/") for name in ("loss", headline)]
    return "  ".join(f"{name} {row[name]:.4g}" for name in names if name in row)


def find_best_validation(rows: Iterable[MetricsRow]) -> tuple[float, int]:
    """Return the lowest validation loss and the first step that reached it; (inf, 0) if there is none."""
    losses = ((row.get("validation/loss", math.nan), int(row["step"])) for row in rows)
    return min(((loss, step) for loss, step in losses if math.isfinite(loss)), default=(math.inf, 0))


def _parse_row(line: bytes, location: str) -> MetricsRow:
    try:
        row = json.loads(line)
        # Adding 0 raises TypeError for a value that is not a number.
        metrics = {key: math.nan if value is None else value + 0 for key, value in row.items()}
        return metrics | {"step": row["step"] + 0}
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise UraftError(
            f"{location}: not a row of metrics; expected a JSON object of numbers with a step"
        ) from error
