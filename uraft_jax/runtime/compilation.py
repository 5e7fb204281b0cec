"""Reduce the cost of compilation: JAX's persistent cache saves time, and trimming the heap saves memory."""

import ctypes
import os
import platform
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import jax

from uraft_jax.runtime.filesystem import get_cache_directory

# JAX records this event just before it reads the compilation cache.
_CACHE_READ_EVENT = "/jax/compilation_cache/compile_requests_use_cache"


def count_usable_cores() -> int:
    """Count the cores that this process may run on, which a scheduler may limit."""
    return os.process_cpu_count() or 1


def release_compiler_memory() -> None:
    """Return to the system the 0.7 GB that XLA frees after compiling an estimator, which glibc would retain."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def enable_compilation_cache() -> None:
    """Cache compiled programs in the user's cache directory, unless `JAX_COMPILATION_CACHE_DIR` is set.

    Call it before the first compilation. `JAX_ENABLE_COMPILATION_CACHE=false` disables the cache.
    """
    if jax.config.values["jax_compilation_cache_dir"] or not jax.config.values["jax_enable_compilation_cache"]:
        return
    # XLA partitions its loops by the core count, which JAX's cache key does not include.
    directory = get_cache_directory() / f"jax-{count_usable_cores()}-cores"
    with suppress(OSError):  # a read-only home directory only costs speed
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # private: the entries are run as code
        jax.config.update("jax_compilation_cache_dir", str(directory))
        # JAX's default threshold is 1 s, but even a small program loads ten times as fast as it compiles.
        if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.01)


@contextmanager
def run_during_compilation(callback: Callable[[], object]) -> Iterator[None]:
    """Run `callback` in a thread whenever JAX reads its cache in this block, and wait for it at the end.

    XLA loads or compiles without the GIL, so the callback adds no time; started earlier it would slow the tracing.
    It may never run, and its exceptions are discarded, so it must only do early what is done later anyway.
    """
    calling_thread = threading.get_ident()

    def handle_event(event: str, **_: object) -> None:
        if event == _CACHE_READ_EVENT and threading.get_ident() == calling_thread:
            executor.submit(callback)

    with ThreadPoolExecutor(1) as executor:
        jax.monitoring.register_event_listener(handle_event)
        try:
            yield
        finally:
            jax.monitoring.unregister_event_listener(handle_event)
