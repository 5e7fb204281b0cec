"""The video reader. Sequential reads decode each frame once; random access seeks to the preceding key frame."""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from uraft_jax.io.readers.stack import Stack, check_size

_CACHED_FRAME_COUNT = 8  # consecutive pairs have a frame in common, and threads read slightly out of order


def open_video(path: Path) -> Stack:
    """Open the first video stream of a file that FFmpeg can decode."""
    video = _VideoReader(path)
    return Stack(video.length, video.read)


class _VideoReader:
    def __init__(self, path: Path) -> None:
        import av

        self._path = str(path.absolute())  # FFmpeg would parse the "a" of "a:b.mp4" as a protocol
        with av.open(self._path) as container:
            stream = container.streams.video[0]
            check_size(path, stream.codec_context.height, stream.codec_context.width)
            # The container's frame count may be absent or wrong. Counting packets requires no decoding.
            packets: list[Any] = [
                (packet.pts, packet.is_keyframe)
                for packet in container.demux(stream)
                if packet.size and not packet.is_discard
            ]
            # AVI stores no timestamps, so they are unreliable for a codec that reorders frames.
            can_seek = not (container.format.name == "avi" and stream.codec_context.has_b_frames)
        self.length = len(packets)
        sorted_packets = (
            sorted(packets) if can_seek and all(timestamp is not None for timestamp, _ in packets) else []
        )
        self._timestamps: list[Any] = [timestamp for timestamp, _ in sorted_packets]
        self._key_frames = [0, *(index for index, (_, is_key) in enumerate(sorted_packets) if is_key)]
        self._lock = threading.Lock()
        self._frame_cache: dict[int, Any] = {}
        self._decoder: Iterator[tuple[int, Any]] = iter(())
        self._next_index = self.length

    def read(self, index: int) -> np.ndarray:
        with self._lock:
            if index not in self._frame_cache:
                self._decode_up_to(index)
            return _convert_frame(self._frame_cache[index])

    def _decode_up_to(self, index: int) -> None:
        key_frame = self._key_frames[bisect_right(self._key_frames, index) - 1]
        if index < self._next_index or key_frame > self._next_index + _CACHED_FRAME_COUNT:
            self._decoder = self._decode_from(key_frame)
        self._next_index = self.length  # a generator that raises is exhausted, so the next read must restart it
        for frame_index, frame in self._decoder:
            self._frame_cache[frame_index] = frame
            if len(self._frame_cache) > _CACHED_FRAME_COUNT:
                del self._frame_cache[next(iter(self._frame_cache))]
            if frame_index >= index:
                self._next_index = frame_index + 1
                break
        if index not in self._frame_cache:
            raise ValueError(f"frame {index} cannot be decoded")

    def _decode_from(self, key_frame: int) -> Iterator[tuple[int, Any]]:
        import av

        with av.open(self._path) as container:
            stream = container.streams.video[0]
            if key_frame:
                container.seek(self._timestamps[key_frame], stream=stream)
            for decoded_count, frame in enumerate(container.decode(stream)):
                yield (bisect_left(self._timestamps, frame.pts or 0) if self._timestamps else decoded_count), frame


def _convert_frame(frame: Any) -> np.ndarray:
    is_high_bit_depth = frame.format.components[0].bits > 8
    pixels = frame.to_ndarray(format="gray16le" if is_high_bit_depth else "gray")
    return np.rot90(pixels, round(frame.rotation / 90))  # apply the display rotation, as players do
