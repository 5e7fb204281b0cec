"""Counts and sizes as they appear in messages."""


def format_pair_count(pair_count: int) -> str:
    return "1 pair" if pair_count == 1 else f"{pair_count} pairs"


def format_size(shape: tuple[int, ...]) -> str:
    """Format a (y, x) shape as "width x height px"."""
    return f"{shape[1]} x {shape[0]} px"
