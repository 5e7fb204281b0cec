"""A profiler trace of a range of steps, for TensorBoard's profile tab or for Perfetto."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax

from uraft_jax.runtime.storage import write_atomically


@contextmanager
def profile_steps(step_range: tuple[int, int] | None, directory: Path) -> Iterator[Callable[[int, Any], None]]:
    """Record a profiler trace of some training steps.

    Args:
        step_range: the first and last step of the trace, or None for no trace.
        directory: the local or remote directory of the trace.

    Yields:
        A function to call at the start and after every step, with the number of completed steps and their result.
    """
    first_step, last_step = step_range or (0, 0)
    with ExitStack() as active_trace:

        def update_profiler(step: int, result: Any) -> None:
            if step == first_step - 1:
                jax.block_until_ready(result)
                active_trace.enter_context(_record_trace(directory))
            elif step == last_step:
                jax.block_until_ready(result)
                active_trace.close()

        yield update_profiler


@contextmanager
def _record_trace(directory: Path) -> Iterator[None]:
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # an event for every Python call would hide the kernels
    with TemporaryDirectory() as local_directory:  # the profiler cannot write to a bucket
        with jax.profiler.trace(local_directory, profiler_options=options):
            yield
        for path in filter(Path.is_file, Path(local_directory).rglob("*")):
            write_atomically(directory / path.relative_to(local_directory).as_posix(), path.read_bytes())
