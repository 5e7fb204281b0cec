"""Exclusive use of a work directory by one run, with nothing to remove by hand after a crash."""

import errno
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from uraft_jax.errors import UraftError
from uraft_jax.runtime.storage import is_remote, remove_new_empty_directories, write_atomically

HEARTBEAT_SECONDS = 10.0
"""The interval at which a run renews its lease."""
_MISSED_HEARTBEAT_LIMIT = 3
_LOCKING_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # Lustre and NFS, with some mount options


@contextmanager
def lock_workdir(workdir: Path) -> Iterator[None]:
    """Hold `workdir` exclusively: with a file lock, or with a lease in a bucket or where locks are unsupported.

    Args:
        workdir: created if necessary, and in that case removed again if the block leaves it empty.

    Raises:
        UraftError: a live run is using `workdir`, or `workdir` is a file.
    """
    with remove_new_empty_directories(workdir):
        if not is_remote(workdir):
            if workdir.is_file():
                raise UraftError(f"{workdir}: is a file; expected a directory as the work directory")
            workdir.mkdir(parents=True, exist_ok=True)
            lock_path = workdir / ".lock"
            if lock := _acquire_file_lock(lock_path):
                try:
                    yield
                finally:
                    # Before the release, so that no other run holds the file. On Windows the release removes it.
                    with suppress(OSError):
                        lock_path.unlink()
                    lock.release()
                return
            lock_path.unlink(missing_ok=True)
        with _hold_lease(workdir / ".lease"):
            yield


def _create_busy_error(workdir: Path) -> UraftError:
    return UraftError(f"{workdir}: another run is using this directory; wait for it, or use another")


def _acquire_file_lock(lock_path: Path) -> filelock.BaseFileLock | None:
    """Acquire an operating system lock, which ends with its process. Return None if locks are unsupported."""
    # filelock's soft lock would outlive a run that crashed on another host.
    lock = filelock.FileLock(lock_path, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise _create_busy_error(lock_path.parent) from None
    except OSError as error:
        if error.errno in _LOCKING_UNSUPPORTED:
            return None
        raise
    return lock


@contextmanager
def _hold_lease(lease_path: Path) -> Iterator[None]:
    """Hold a lease by rewriting its file periodically. Polling for a change needs no synchronised clocks."""
    if previous_token := _read_lease(lease_path):
        for _ in range(_MISSED_HEARTBEAT_LIMIT):
            time.sleep(HEARTBEAT_SECONDS)
            if _read_lease(lease_path) not in (previous_token, None):
                raise _create_busy_error(lease_path.parent)
    token = _renew_lease(lease_path)
    time.sleep(HEARTBEAT_SECONDS / 5)  # of two runs that start together, the last writer keeps the lease
    if _read_lease(lease_path) != token:
        raise _create_busy_error(lease_path.parent)
    stop_event = threading.Event()

    def send_heartbeats() -> None:
        while not stop_event.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):  # the next heartbeat retries
                _renew_lease(lease_path)

    heartbeat_thread = threading.Thread(target=send_heartbeats, daemon=True)
    heartbeat_thread.start()
    try:
        yield
    finally:
        stop_event.set()
        heartbeat_thread.join()
        lease_path.unlink(missing_ok=True)


def _renew_lease(lease_path: Path) -> bytes:
    write_atomically(lease_path, token := uuid.uuid4().hex.encode())
    return token


def _read_lease(lease_path: Path) -> bytes | None:
    try:
        return lease_path.read_bytes()
    except FileNotFoundError:
        return None
