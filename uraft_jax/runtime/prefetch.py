"""An ordered, bounded map over a thread pool, which overlaps reading with computing."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor


def prefetch_map[Item, Value](
    function: Callable[[Item], Value], items: Iterable[Item], thread_count: int, depth: int | None = None
) -> Generator[Value]:
    """Yield `function(item)` for each item, in order, computed ahead of the consumer.

    Args:
        function: called from several threads at once. Its exception is raised where its value would be yielded.
        items: consumed lazily, in the consumer's thread.
        thread_count: the size of the pool.
        depth: the maximum number of pending items, which bounds the memory; by default `thread_count`.

    Closing the generator cancels the calls that have not started and waits for the others.
    """
    pool = ThreadPoolExecutor(thread_count, "prefetch")
    pending: deque[Future[Value]] = deque()
    try:
        for item in items:
            if len(pending) == (depth or thread_count):
                yield pending.popleft().result()
            pending.append(pool.submit(function, item))
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
