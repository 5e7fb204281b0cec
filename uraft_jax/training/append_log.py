"""An append-only log file, local or in a bucket."""

import time
from pathlib import Path

from uraft_jax.runtime.storage import is_remote, write_atomically

_UPLOAD_INTERVAL_SECONDS = 60


class AppendLog:
    """A file that starts with `content`. A bucket cannot append, so there it is uploaded whole, periodically."""

    def __init__(self, path: Path, content: bytes) -> None:
        write_atomically(path, content)
        self.byte_count = len(content)
        self._path, self._chunks, self._upload_time = path, [content], time.monotonic()

    def append(self, content: bytes) -> None:
        self.byte_count += len(content)
        if not is_remote(self._path):
            with self._path.open("ab") as file:
                file.write(content)
            return
        self._chunks.append(content)
        if time.monotonic() - self._upload_time > _UPLOAD_INTERVAL_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Upload the file if it is remote and has grown since the last upload."""
        if len(self._chunks) > 1:
            self._chunks, self._upload_time = [b"".join(self._chunks)], time.monotonic()
            write_atomically(self._path, self._chunks[0])
