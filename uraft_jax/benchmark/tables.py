"""Markdown tables of benchmark results."""

from collections.abc import Mapping, Sequence


def format_markdown_table(rows: Sequence[Mapping[str, object]]) -> str:
    """Format `rows` with one column per key, in order of first appearance. A missing key gives an empty cell."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [columns, ["---"] * len(columns), *([str(row.get(key, "")) for key in columns] for row in rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)
