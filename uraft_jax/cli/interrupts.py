"""Reliable delivery of `KeyboardInterrupt`, so that Ctrl-C always stops a command."""

import _thread
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_RETRY_DELAY_SECONDS = 0.05  # lets the finaliser return first


def is_interrupt(error: BaseException | None) -> bool:
    """Return whether `error`, or an exception in its `__cause__` chain, is a `KeyboardInterrupt`.

    An interrupt raised in a callback from C, as in h5py, surfaces as the cause of a `SystemError`.
    """
    return error is not None and (isinstance(error, KeyboardInterrupt) or is_interrupt(error.__cause__))


@contextmanager
def retry_dropped_interrupts() -> Iterator[None]:
    """Interrupt the main thread again whenever a `KeyboardInterrupt` is raised in a finaliser.

    Python prints and discards exceptions from finalisers and from garbage-collector callbacks such as JAX's.
    """
    previous_hook = sys.unraisablehook

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(_RETRY_DELAY_SECONDS, _thread.interrupt_main).start()
        else:
            previous_hook(unraisable)

    sys.unraisablehook = handle_unraisable
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook
