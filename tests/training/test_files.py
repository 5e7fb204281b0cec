"""The lock, TensorBoard's files, and a work directory in a bucket, which is a mock in memory."""

import errno
import io
import struct
import subprocess
import sys
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem
from PIL import Image
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import masked_crc32c

from uraft_jax.errors import UraftError
from uraft_jax.models.weights import load_weights
from uraft_jax.runtime import storage
from uraft_jax.training import lock, loop
from uraft_jax.training.checkpoints import CheckpointStore
from uraft_jax.training.tensorboard import EventLog

create_config = run_path(str(Path(__file__).with_name("toy.py")))["create_config"]


class MockBucket(MemoryFileSystem):
    cachable = False

    def _open(self, path, mode="rb", **options):
        assert "a" not in mode, "an object cannot be appended to"
        return super()._open(path, mode, **options)


@pytest.fixture
def bucket(monkeypatch):
    pytest.importorskip("gcsfs")
    filesystem = MockBucket()
    filesystem.store, filesystem.pseudo_dirs = {}, [""]
    monkeypatch.setattr(backend._FileSystemSpecBackend, "_get_filesystem", lambda self, name: filesystem)
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.01)
    return storage.resolve_location("gs://bucket/run")


def test_a_second_run_in_a_busy_directory_is_refused_and_touches_nothing(tmp_path):
    with lock.lock_workdir(tmp_path):
        for _ in range(2):
            with pytest.raises(UraftError, match="another run is using this directory"):
                loop.train(create_config(), tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == [".lock"]
    with lock.lock_workdir(tmp_path):
        pass


def test_a_lock_on_a_file_that_its_last_holder_removed_does_not_count(tmp_path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", lambda *_: (tmp_path / ".lock").unlink())
    with pytest.raises(UraftError, match="another run is using this directory"), lock.lock_workdir(tmp_path):
        pass


def test_the_lock_of_a_killed_process_is_free_without_cleanup(tmp_path):
    script = (
        "import pathlib, sys; from uraft_jax.training.lock import lock_workdir\n"
        "with lock_workdir(pathlib.Path(sys.argv[1])): print('locked', flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "locked\n"
        with pytest.raises(UraftError, match="another run is using this directory"), lock.lock_workdir(tmp_path):
            pass
        holder.kill()
    assert (tmp_path / ".lock").exists()
    with lock.lock_workdir(tmp_path):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_uses_a_lease(tmp_path, monkeypatch, error_number):
    def fail_to_lock(*_):
        raise OSError(error_number, "locks are not supported")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", fail_to_lock)
    monkeypatch.setattr(lock.time, "sleep", lambda seconds: None)
    with lock.lock_workdir(tmp_path):
        assert [path.name for path in tmp_path.iterdir()] == [".lease"]
    assert not list(tmp_path.iterdir())


def test_in_a_bucket_a_live_lease_is_respected_and_an_expired_one_taken_over(bucket, monkeypatch):
    lease = bucket / ".lease"
    lease.write_bytes(b"of a killed run")
    with lock.lock_workdir(bucket):
        assert lease.read_bytes() != b"of a killed run"
    assert not lease.exists()
    lease.write_bytes(b"first heartbeat")
    monkeypatch.setattr(lock.time, "sleep", lambda seconds: lease.write_bytes(b"second heartbeat"))
    with pytest.raises(UraftError, match="gs://bucket/run: another run"), lock.lock_workdir(bucket):
        pass


def test_a_run_in_a_bucket_resumes_and_keeps_every_row(bucket, tmp_path, monkeypatch):
    directories = []  # Orbax accesses a bucket with its own client, so it is given a local directory instead
    monkeypatch.setattr(
        loop, "CheckpointStore", lambda directory: directories.append(str(directory)) or CheckpointStore(tmp_path)
    )
    loop.train(create_config(steps=2), str(bucket))
    run = loop.train(create_config(steps=4), str(bucket))
    assert [row["step"] for row in run.history] == [1, 2, 3, 4]
    assert load_weights("gs://bucket/run/weights.safetensors").provenance["step"] == 4
    assert directories == ["gs://bucket/run/checkpoints"] * 2


def test_another_url_scheme_is_refused():
    with pytest.raises(UraftError, match="only local paths and gs://"):
        storage.resolve_location("s3://bucket/run")


def test_a_tilde_expands_to_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert storage.resolve_location("~/run") == tmp_path / "run"
    assert storage.resolve_location("~nobody-at-all") == Path("~nobody-at-all")


def read_events(path):
    content, events = io.BytesIO(path.read_bytes()), []
    while length := content.read(8):
        assert content.read(4) == struct.pack("<I", masked_crc32c(length))
        message = content.read(*struct.unpack("<Q", length))
        assert content.read(4) == struct.pack("<I", masked_crc32c(message))
        events.append(Event.FromString(message))
    return events


def test_tensorboards_own_messages_read_back_the_scalars_and_images(tmp_path):
    grey, rightward = np.arange(2 * 3 * 4).reshape(2, 3, 4, 1) / 255, np.ones((2, 3, 4, 2)) * (2, 0)
    images_by_name = {"frame": grey, "flow": rightward, "zero_flow": 0 * rightward}
    EventLog(tmp_path, start_step=100).write_step({"step": 300, "loss/match": 0.25}, images_by_name)
    version, restart, row = read_events(*tmp_path.iterdir())
    assert version.file_version == "brain.Event:2"
    assert (restart.step, restart.session_log.status) == (101, SessionLog.START)
    scalar, *images = row.summary.value
    assert (row.step, scalar.tag, scalar.simple_value) == (300, "loss/match", 0.25)
    assert (images[0].tag, images[0].image.height, images[0].image.width) == ("validation/frame", 3, 8)
    frame, flow, zero_flow = (
        np.array(Image.open(io.BytesIO(value.image.encoded_image_string))) for value in images
    )
    np.testing.assert_array_equal(frame[..., 1], np.hstack(list(np.arange(24).reshape(2, 3, 4))))
    assert (flow == (255, 64, 64)).all()
    assert (zero_flow == 255).all()


def test_weights_without_checkpoints_are_not_overwritten(tmp_path):
    (tmp_path / "weights.safetensors").write_bytes(b"a week of work")
    with pytest.raises(UraftError, match="no checkpoints to resume"):
        loop.train(create_config(), tmp_path)
    assert (tmp_path / "weights.safetensors").read_bytes() == b"a week of work"
