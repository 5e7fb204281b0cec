"""Payloads are written out from the protobuf wire format, and framed by tensorboardX."""

from contextlib import closing

import pytest
from tensorboardX.record_writer import RecordWriter

from uraft_jax import UraftError
from uraft_jax.io.tfrecord import RecordFile


def encode_field(field_number, *parts):
    """Encode a length-delimited field of fewer than 128 bytes."""
    payload = b"".join(parts)
    return bytes([field_number << 3 | 2, len(payload)]) + payload


def encode_bytes_feature(*values):
    return encode_field(1, *(encode_field(1, value) for value in values))


def encode_example(**features):
    entries = (encode_field(1, key.encode()) + encode_field(2, feature) for key, feature in features.items())
    return encode_field(1, *(encode_field(1, entry) for entry in entries))


def write_records(path, *payloads):
    with closing(RecordWriter(str(path))) as writer:
        for payload in payloads:
            writer.write(payload)
    return path


FLOAT_FEATURE = encode_field(2, encode_field(1, b"\0\0\x80\x3f"))
INTEGER_FEATURE = encode_field(3, encode_field(1, b"\x07"))


def test_bytes_features_are_read_in_any_record_order_and_in_the_order_of_the_keys(tmp_path):
    payloads = [
        encode_example(
            label=INTEGER_FEATURE,
            flow=encode_bytes_feature(b"\xff" * index),
            weight=FLOAT_FEATURE,
            target=encode_bytes_feature(bytes([index, 0]), b"second value"),
        )
        for index in range(3)
    ]
    records = RecordFile(write_records(tmp_path / "a.tfrecord", *payloads))
    assert len(records) == 3
    for index in (2, 0, 1):
        features = records.read_features(index, ("target", "flow"))
        assert list(features.items()) == [("target", bytes([index, 0])), ("flow", b"\xff" * index)]


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (b"", r"has no bytes feature 'flow', only \[\]"),
        (encode_example(flow=FLOAT_FEATURE, image=encode_bytes_feature(b"a")), r".* 'flow', only \['image'\]"),
        (encode_example(flow=encode_bytes_feature()), "has no bytes feature 'flow'"),
        (encode_example(flow=encode_bytes_feature(b"abc"))[:-1], r"is not a tf\.train\.Example"),
        (encode_example(flow=encode_bytes_feature()).replace(b"f", b"\xff"), r"is not a tf\.train\.Example"),
    ],
    ids=["empty", "floats", "no values", "truncated message", "key not UTF-8"],
)
def test_record_without_the_feature_is_rejected(tmp_path, payload, message):
    records = RecordFile(write_records(tmp_path / "a.tfrecord", payload))
    with pytest.raises(UraftError, match=rf"a\.tfrecord, record 0: {message}"):
        records.read_features(0, ["flow"])


def test_corruption_of_any_byte_is_detected(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", encode_example(flow=encode_bytes_feature(b"abc")))
    content = path.read_bytes()
    for offset, byte in enumerate(content):
        path.write_bytes(content[:offset] + bytes([byte ^ 1]) + content[offset + 1 :])
        with pytest.raises(UraftError, match="record 0: is corrupt"):
            RecordFile(path).read_features(0, ["flow"])


def test_empty_file_is_rejected(tmp_path):
    with pytest.raises(UraftError, match=r"a\.tfrecord: is empty"):
        RecordFile(write_records(tmp_path / "a.tfrecord"))
