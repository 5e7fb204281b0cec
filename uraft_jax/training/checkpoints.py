"""Orbax checkpoints of the training state. Orbax never lists a checkpoint whose write did not finish."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from jax.sharding import Sharding

from uraft_jax.errors import UraftError
from uraft_jax.runtime.storage import is_remote
from uraft_jax.training.state import TrainState
from uraft_jax.training.stopping import defer_interrupt

_WRITE_FAILURE = "could not write a checkpoint"


@dataclass
class _LatestAndBestPolicy:
    """An Orbax preservation policy that keeps the latest checkpoint and that of `best_step`."""

    best_step: int = 0

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        return [checkpoint.step in (checkpoints[-1].step, self.best_step) for checkpoint in checkpoints]


class CheckpointStore:
    """The checkpoints in one directory. Every process must call every method.

    A save runs in the background until the next `save`, `wait_until_finished` or `close`, which raise
    `UraftError` if it failed.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._policy = directory, _LatestAndBestPolicy()
        options = ocp.CheckpointManagerOptions(preservation_policy=self._policy, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(
            directory if is_remote(directory) else directory.resolve(), options=options
        )

    @property
    def latest_step(self) -> int:
        """The step of the latest checkpoint, or 0 if there is none."""
        return self._manager.latest_step() or 0

    def save(self, step: int, state: TrainState, best_step: int) -> None:
        """Start saving `state`. Once it is complete, all other checkpoints but that of `best_step` are removed."""
        self._policy.best_step = best_step
        with self._translate_errors(_WRITE_FAILURE):
            self._manager.save(step, args=ocp.args.StandardSave(state))

    def restore(self, abstract_state: TrainState, sharding: Sharding) -> TrainState:
        """Restore the latest checkpoint, whichever devices it was saved from.

        Args:
            abstract_state: the expected shapes and dtypes.
            sharding: the sharding of every restored array.

        Returns:
            The restored state.

        Raises:
            UraftError: the checkpoint is corrupt, or does not match `abstract_state`.
        """
        target = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), abstract_state
        )
        arguments = ocp.args.PyTreeRestore(target, ocp.checkpoint_utils.construct_restore_args(target))
        registry = ocp.type_handlers.create_type_handler_registry((jax.Array, _CheckedArrayReader()))
        problem = f"checkpoint {self.latest_step} is truncated, corrupt or from another network"
        with (
            self._translate_errors(problem, Exception),  # what Orbax raises for an array that it cannot decode
            ocp.CheckpointManager(
                self._manager.directory,
                options=ocp.CheckpointManagerOptions(read_only=True),
                item_handlers=ocp.PyTreeCheckpointHandler(type_handler_registry=registry),
            ) as reader,
        ):
            return reader.restore(self.latest_step, args=arguments)

    def wait_until_finished(self) -> None:
        with self._translate_errors(_WRITE_FAILURE):
            self._manager.wait_until_finished()

    def close(self) -> None:
        with self._translate_errors(_WRITE_FAILURE):
            self._manager.close()

    @contextmanager
    def _translate_errors(self, problem: str, *extra_types: type[Exception]) -> Iterator[None]:
        """Raise Orbax's errors as a one-line `UraftError` that starts with `problem`, and defer Ctrl-C."""
        # TensorStore raises ValueError, for a full disk too.
        error_types: tuple[type[Exception], ...] = (OSError, ValueError, *extra_types)
        try:
            with defer_interrupt():  # an interrupted Orbax logs a traceback and leaves a partial checkpoint
                yield
        except error_types as error:
            cause = " ".join(str(error).split()).partition(" [source locations")[0]
            raise UraftError(f"{self._directory}: {problem}: {cause[:400]}") from error


class _CheckedArrayReader(ocp.type_handlers.ArrayHandler):
    """Reads with Orbax's default handler, but names an array of the wrong shape and leaves no read pending."""

    async def deserialize(self, infos: Sequence[Any], args: Any = None) -> Sequence[jax.Array]:
        handler = ocp.type_handlers.get_type_handler(jax.Array)
        try:
            return await _await_with_subtasks(handler.deserialize(infos, args))
        except ValueError as error:
            for stored, expected in zip(await _await_with_subtasks(handler.metadata(infos)), args, strict=True):
                if stored.shape != expected.global_shape:
                    raise ValueError(
                        f"{stored.name} has shape {stored.shape}, but the model needs {expected.global_shape}"
                    ) from error
            raise


async def _await_with_subtasks[Result](operation: Awaitable[Result]) -> Result:
    """Await `operation` and every task that it starts, even if it fails.

    After one failed read Orbax closes its event loop with the others pending, and each prints a traceback.
    """
    earlier_tasks = asyncio.all_tasks()
    try:
        return await operation
    finally:
        while subtasks := asyncio.all_tasks() - earlier_tasks:
            await asyncio.gather(*subtasks, return_exceptions=True)
