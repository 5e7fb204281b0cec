"""Messages and progress on standard error: a bar in a terminal, and periodic lines in a batch job's log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


class AdvanceProgress(Protocol):
    def __call__(self, count: int = 1, status: str | None = None) -> None:
        """Add `count` completed items. A `status` replaces the text after the bar, or is logged at once."""


class ProgressReporter:
    """Writes messages and progress to standard error, or nothing if `visible` is false."""

    def __init__(self, visible: bool) -> None:
        self._console = Console(stderr=True, quiet=not visible, highlight=False, markup=False, emoji=False)

    def print_message(self, text: str) -> None:
        """Print `text` verbatim, above the bar if one is shown."""
        self._console.print(text, soft_wrap=True)

    @contextmanager
    def track_progress(
        self,
        description: str,
        total: int,
        *,
        unit: str = "pairs",
        completed: int = 0,
        status: str = "",
        log_interval: float = 30,
    ) -> Iterator[AdvanceProgress]:
        """Show the progress of a loop.

        Args:
            description: the text before the bar, and at the start of each log line.
            total: the number of items.
            unit: what the items are called.
            completed: the number of items that are complete at the start.
            status: the initial text after the bar.
            log_interval: outside a terminal, the minimum seconds between log lines that have no status.

        Yields:
            The function to call after each item, or after each `count` items.
        """
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            f"{unit},",
            TimeRemainingColumn(),
            "left",
            TextColumn("{task.fields[status]}", markup=False),
        )
        is_terminal = self._console.is_terminal
        with Progress(*columns, console=self._console, refresh_per_second=2, disable=not is_terminal) as bar:
            bar.add_task(description, total=total, completed=completed, status=status)
            (task,), last_log_time = bar.tasks, time.monotonic()

            def advance(count: int = 1, status: str | None = None) -> None:
                nonlocal last_log_time
                bar.advance(task.id, count)
                if status is not None:
                    bar.update(task.id, status=status)
                if not is_terminal and (status is not None or time.monotonic() - last_log_time > log_interval):
                    last_log_time = time.monotonic()
                    detail = f"{unit}{_format_remaining(task.time_remaining)}" if status is None else f" {status}"
                    self.print_message(f"{description} {task.completed:.0f}/{total} {detail}")

            yield advance


def _format_remaining(seconds: float | None) -> str:
    return "" if seconds is None else f", {timedelta(seconds=seconds)} left"
