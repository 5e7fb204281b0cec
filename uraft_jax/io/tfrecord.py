"""Random access to TFRecord files of `tf.train.Example` messages, with checksum verification.

A record is a little-endian uint64 length, its masked CRC-32C, the payload, and the payload's masked CRC-32C.
"""

from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import google_crc32c
from google.protobuf import descriptor_pb2, message_factory, text_format
from google.protobuf.message import DecodeError

from uraft_jax.errors import UraftError
from uraft_jax.io.paths import check_input

_LENGTH_BYTES, _CHECKSUM_BYTES = 8, 4
_HEADER_BYTES = _LENGTH_BYTES + _CHECKSUM_BYTES
_CHECKSUM_MASK_DELTA = 0xA282EAD8
_GZIP_MAGIC = b"\x1f\x8b"

# The subset of TensorFlow's example.proto and feature.proto that holds byte strings.
# Float and integer features are parsed as unknown fields.
_EXAMPLE_DESCRIPTOR = """
    name: "example.proto" syntax: "proto3"
    message_type { name: "BytesList" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
    message_type { name: "Feature" field { name: "bytes_list" number: 1 type_name: ".BytesList" } }
    message_type {
        name: "Features"
        field { name: "feature" number: 1 label: LABEL_REPEATED type_name: ".Features.FeatureEntry" }
        nested_type {
            name: "FeatureEntry" options { map_entry: true }
            field { name: "key" number: 1 type: TYPE_STRING }
            field { name: "value" number: 2 type_name: ".Feature" }
        }
    }
    message_type { name: "Example" field { name: "features" number: 1 type_name: ".Features" } }
"""
_Example: Any = message_factory.GetMessages(
    [text_format.Parse(_EXAMPLE_DESCRIPTOR, descriptor_pb2.FileDescriptorProto())]
)["Example"]


class RecordFile:
    """An indexed TFRecord file. Opening it reads every record header, so truncation is detected immediately.

    Raises:
        UraftError: `path` is missing, empty, compressed or truncated, or has a corrupt record header.
    """

    def __init__(self, path: Path) -> None:
        check_input(path)
        self.path, self._offsets, file_size = path, array("q", [0]), path.stat().st_size
        if not file_size:
            raise UraftError(f"{path}: is empty; expected at least one record")
        with path.open("rb", buffering=0) as file:
            while (start := self._offsets[-1]) < file_size:
                file.seek(start)
                header, name = file.read(_HEADER_BYTES), self.get_record_name(len(self))
                length, checksum = header[:_LENGTH_BYTES], header[_LENGTH_BYTES:]
                if len(header) == _HEADER_BYTES and compute_checksum(length) != checksum:
                    if header.startswith(_GZIP_MAGIC):
                        raise UraftError(f"{name}: is compressed; decompress it with gunzip")
                    raise UraftError(f"{name}: is corrupt, or the file is not a TFRecord file")
                end = start + _HEADER_BYTES + int.from_bytes(length, "little") + _CHECKSUM_BYTES
                if end > file_size:
                    raise UraftError(f"{name}: is truncated; the file ends at byte {file_size:,} of {end:,}")
                self._offsets.append(end)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def get_record_name(self, index: int) -> str:
        """Return the name of record `index`, for messages."""
        return f"{self.path}, record {index}"

    def read_features(self, index: int, keys: Sequence[str]) -> dict[str, bytes]:
        """Read bytes features from one record.

        Args:
            index: The record's index in the file, from 0.
            keys: The feature names.

        Returns:
            The first byte string of each feature, in the order of `keys`.

        Raises:
            UraftError: The checksum does not match, the payload is not a `tf.train.Example`, or a key is missing.
        """
        name, start = self.get_record_name(index), self._offsets[index] + _HEADER_BYTES
        with self.path.open("rb") as file:
            file.seek(start)
            payload = file.read(self._offsets[index + 1] - _CHECKSUM_BYTES - start)
            checksum = file.read(_CHECKSUM_BYTES)
        if compute_checksum(payload) != checksum:
            raise UraftError(f"{name}: is corrupt; its checksum does not match")
        try:
            features = _Example.FromString(payload).features.feature
        except DecodeError as error:
            raise UraftError(f"{name}: is not a tf.train.Example ({error})") from error
        byte_strings = {key: values[0] for key in features if (values := features[key].bytes_list.value)}
        if missing := [key for key in keys if key not in byte_strings]:
            raise UraftError(f"{name}: has no bytes feature {missing[0]!r}, only {sorted(byte_strings)}")
        return {key: byte_strings[key] for key in keys}


def compute_checksum(data: bytes) -> bytes:
    """Compute the masked CRC-32C of `data`: rotated right by 15 bits, plus a constant, little-endian."""
    crc = google_crc32c.value(data)
    return (((crc >> 15 | crc << 17) + _CHECKSUM_MASK_DELTA) % 2**32).to_bytes(_CHECKSUM_BYTES, "little")
