from argparse import ArgumentTypeError

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uraft_jax.benchmark.scaling import list_device_counts
from uraft_jax.benchmark.settings import parse_shape
from uraft_jax.benchmark.tables import format_markdown_table
from uraft_jax.benchmark.timing import TimeSummary, time_interleaved


def test_calls_are_interleaved_and_timed_until_their_results_are_ready():
    wait_times = []

    class PendingArray(float):
        """Mimics a device array: dispatch takes no time, and blocking takes as many seconds as its value."""

        def block_until_ready(self):
            wait_times.append(self)

    seconds = time_interleaved(
        {"a": lambda: PendingArray(2), "b": lambda: [PendingArray(5)]}, 2, clock=lambda: sum(wait_times)
    )
    assert seconds == {"a": [2, 2], "b": [5, 5]}
    assert wait_times == [2, 5, 2, 5]


def test_one_slow_call_changes_the_range_but_not_the_median():
    assert TimeSummary.from_seconds([0.02, 3.0, 0.01]).format_cells() == {
        "Median (ms)": "20.0",
        "Range (ms)": "10.0 to 3000.0",
    }


def test_a_table_escapes_pipes_and_pads_missing_cells():
    assert format_markdown_table([{"a": "x|y"}, {"b": 2, "a": 1}]).splitlines() == [
        "| a | b |",
        "| --- | --- |",
        r"| x\|y |  |",
        "| 1 | 2 |",
    ]


@pytest.mark.parametrize(("text", "shape"), [("512", (512, 512)), ("48x64", (48, 64)), ("48 X 64", (48, 64))])
def test_a_shape_is_a_side_or_height_by_width(text, shape):
    assert parse_shape(text) == shape


@pytest.mark.parametrize("text", ["", "0", "-5", "4x", "1x2x3", "1.5"])
def test_any_other_shape_is_rejected(text):
    with pytest.raises(ArgumentTypeError, match="HEIGHTxWIDTH"):
        parse_shape(text)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 5000))
def test_device_counts_at_most_double_from_one_to_all(available_count):
    counts = list_device_counts(available_count)
    assert (counts[0], counts[-1]) == (1, available_count)
    assert all(counts[i - 1] < counts[i] <= 2 * counts[i - 1] for i in range(1, len(counts)))
