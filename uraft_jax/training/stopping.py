"""Stop a run at a safe point, on a scheduler's SIGTERM or on Ctrl-C."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import jax
from jax.experimental import multihost_utils


class Preempted(SystemExit):
    """Raised after SIGTERM, once the run is saved at `step`. Uncaught, it exits with the status of SIGTERM."""

    STATUS = 128 + signal.SIGTERM

    def __init__(self, step: int) -> None:
        super().__init__(self.STATUS)
        self.step = step


@contextmanager
def watch_for_preemption() -> Iterator[Callable[[int], bool]]:
    """Yield a predicate to call with each completed step, which is true where all processes must stop."""
    if jax.distributed.is_initialized():  # JAX then handles SIGTERM itself
        yield multihost_utils.reached_preemption_sync_point
    else:
        received_signals: list[int] = []
        with _install_handler(signal.SIGTERM, lambda: received_signals.append(signal.SIGTERM)):
            yield lambda step: bool(received_signals)


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Defer Ctrl-C until the block ends. A second Ctrl-C interrupts immediately, in case the block hangs."""
    received_signals: list[int] = []

    def record_interrupt() -> None:
        received_signals.append(signal.SIGINT)
        if len(received_signals) > 1:
            raise KeyboardInterrupt

    with _install_handler(signal.SIGINT, record_interrupt):
        yield
    if received_signals:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def _install_handler(signal_number: int, handler: Callable[[], None]) -> Iterator[None]:
    """Handle a signal with `handler` during the block."""
    if threading.current_thread() is not threading.main_thread():  # only it can install handlers
        yield
        return
    previous_handler = signal.signal(signal_number, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(signal_number, previous_handler or signal.SIG_DFL)
