import threading
from contextlib import closing
from itertools import count

import pytest

from uraft_jax.runtime.prefetch import prefetch_map

TIMEOUT_SECONDS = 30


def test_values_keep_the_input_order_when_calls_finish_in_reverse():
    finished = [threading.Event() for _ in range(3)]

    def square_after_successor(item):
        assert item == 2 or finished[item + 1].wait(TIMEOUT_SECONDS)
        finished[item].set()
        return item**2

    assert list(prefetch_map(square_after_successor, range(3), thread_count=3)) == [0, 1, 4]


@pytest.mark.parametrize(("depth", "expected_count"), [(None, 2), (1, 1), (5, 5)])
def test_the_depth_bounds_the_items_that_are_submitted_ahead(depth, expected_count):
    items = count()
    with closing(prefetch_map(str, items, thread_count=2, depth=depth)) as values:
        assert next(values) == "0"
    assert next(items) == expected_count + 1  # one more item was read, and was waiting to be submitted


def test_an_exception_is_raised_after_the_earlier_values():
    values = prefetch_map(lambda item: 6 // item, [1, 2, 0, 3], thread_count=4)
    assert [next(values), next(values)] == [6, 3]
    with pytest.raises(ZeroDivisionError):
        next(values)


def test_closing_waits_for_the_running_call_and_cancels_the_others():
    started, released, finished_items = threading.Event(), threading.Event(), []

    def record_item(item):
        if item == 1:
            started.set()
            released.wait(TIMEOUT_SECONDS)
        finished_items.append(item)

    values = prefetch_map(record_item, range(10), thread_count=1, depth=5)
    next(values)
    assert started.wait(TIMEOUT_SECONDS)
    threading.Timer(0.5, released.set).start()
    values.close()
    assert finished_items == [0, 1]


def test_no_items_yield_no_values():
    assert list(prefetch_map(str, [], thread_count=2)) == []
