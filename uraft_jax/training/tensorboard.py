"""TensorBoard event files. They are written through `AppendLog`, so they can be in a bucket."""

import struct
import time
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from uraft_jax.training.append_log import AppendLog
from uraft_jax.training.image_summaries import NamedImages, encode_png, render_montages
from uraft_jax.training.records import MetricsRow

# A new file is started above this size, which bounds each upload to a bucket.
_MAX_FILE_BYTES = 4_000_000


class EventLog:
    """Writes event files to `directory`. TensorBoard discards what an earlier run logged after `start_step`."""

    def __init__(self, directory: Path, start_step: int) -> None:
        self._directory = directory
        self._file = self._create_file()
        self._file.append(_encode_event(start_step + 1, session_log=SessionLog(status=SessionLog.START)))

    def write_step(self, row: MetricsRow, images: NamedImages) -> None:
        if self._file.byte_count > _MAX_FILE_BYTES:
            self.flush()
            self._file = self._create_file()
        values = [Summary.Value(tag=name, simple_value=value) for name, value in row.items() if name != "step"]
        for name, pixels in render_montages(images).items():
            height, width, channel_count = pixels.shape
            image = Summary.Image(
                height=height, width=width, colorspace=channel_count, encoded_image_string=encode_png(pixels)
            )
            values.append(Summary.Value(tag=f"validation/{name}", image=image))
        self._file.append(_encode_event(int(row["step"]), summary=Summary(value=values)))

    def flush(self) -> None:
        self._file.flush()

    def _create_file(self) -> AppendLog:
        name = f"events.out.tfevents.{time.time():.6f}.uraft"  # TensorBoard reads them in the order of their names
        return AppendLog(self._directory / name, _encode_event(0, file_version="brain.Event:2"))


def _encode_event(step: int, **fields: Any) -> bytes:
    """Encode an event as one record: its length and its message, each followed by a checksum."""
    message = Event(wall_time=time.time(), step=step, **fields).SerializeToString()
    parts = struct.pack("<Q", len(message)), message
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
