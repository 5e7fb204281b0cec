import os
import sys
from pathlib import Path

import pytest

import uraft_jax
from uraft_jax.io.frames import read_frame
from uraft_jax.io.listing import list_images
from uraft_jax.models.weights import load_weights
from uraft_jax.runtime.filesystem import atomic_path, expand_home, get_cache_directory, remove_temporary_files
from uraft_jax.tasks import load_config


@pytest.mark.parametrize(
    ("load", "name"),
    [(read_frame, "a.png"), (list_images, "."), (load_config, "a.toml"), (load_weights, "a.safetensors")],
)
def test_a_file_in_an_inaccessible_directory_is_not_reported_as_missing(tmp_path, monkeypatch, load, name):
    def deny_stat(path, real_stat=os.stat, **options):  # root may enter any real directory
        if Path(path).parent == tmp_path:
            raise PermissionError(13, "Permission denied", str(path))
        return real_stat(path, **options)

    (tmp_path / "a.png").touch()
    monkeypatch.setattr(os, "stat", deny_stat)
    with pytest.raises(PermissionError):
        load(tmp_path / name)


def test_a_tilde_is_the_home_directory_unless_it_starts_an_ordinary_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert expand_home("~/pairs") == tmp_path / "pairs"
    assert expand_home("~old/pairs") == Path("~old/pairs")


@pytest.mark.skipif(sys.platform != "linux", reason="other platforms have their own cache directories")
def test_the_cache_directory_follows_the_xdg_specification(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert get_cache_directory() == tmp_path / "xdg" / "uraft"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert get_cache_directory() == tmp_path / ".cache" / "uraft"


def test_every_tilde_is_expanded_in_one_module():
    sources = Path(uraft_jax.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if b"expanduser" in path.read_bytes()] == ["filesystem.py"]


def test_a_file_changes_only_when_its_writing_succeeds(tmp_path):
    path = tmp_path / "new" / "field.nc"
    with atomic_path(path) as temporary_path:
        temporary_path.write_text("complete")
        assert not path.exists()
    with pytest.raises(OSError, match="disk full"), atomic_path(path) as temporary_path:
        temporary_path.write_text("part")
        raise OSError("disk full")
    assert path.read_text() == "complete"
    assert list(path.parent.iterdir()) == [path]


def test_only_what_a_killed_writer_left_is_removed(tmp_path):
    path, user_path = tmp_path / "run[1].nc", tmp_path / ".run[1].original.nc"
    with atomic_path(path) as temporary_path:
        temporary_path.write_text("complete")
    temporary_path.write_text("part")
    user_path.write_text("kept")
    remove_temporary_files(path)
    assert set(tmp_path.iterdir()) == {path, user_path}
