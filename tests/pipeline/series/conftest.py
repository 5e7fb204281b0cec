from pathlib import Path

import numpy as np
import pytest

from uraft_jax.io.results import read_result
from uraft_jax.pipeline.series import shard_file
from uraft_jax.pipeline.series.run import analyze
from uraft_jax.pipeline.series.shard_store import ShardStore


@pytest.fixture
def frames():
    return np.random.default_rng(0).integers(1, 200, (20, 24, 32), np.uint8)


@pytest.fixture
def interrupt_analysis(monkeypatch):
    """A function that analyses `frames/` until a KeyboardInterrupt at the fifth pair."""
    write = ShardStore.write

    def write_or_stop(store, index, field):
        if index >= 4:
            raise KeyboardInterrupt
        write(store, index, field)

    def interrupt(**settings):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(ShardStore, "write", write_or_stop)
            analyze("frames", "run.nc", **settings)
        assert not Path("run.nc").exists()

    return interrupt


@pytest.fixture
def patch_to_raise():
    """A function that patches `owner.name` to raise `error` once it has been called `after` times."""

    def inject_error(patch, owner, name, error, after=0):
        original, calls = getattr(owner, name), iter(range(after))

        def call_or_raise(*arguments, **keywords):
            if next(calls, None) is None:
                raise error
            return original(*arguments, **keywords)

        patch.setattr(owner, name, call_or_raise)

    return inject_error


@pytest.fixture
def assert_complete_result(frames):
    def check_result():
        result = read_result("run.nc")
        np.testing.assert_array_equal([result.u, result.v], [frames[::2], frames[1::2]])
        assert (result.failure == "").all() and not Path("run.nc.parts").exists()

    return check_result


@pytest.fixture
def written_indices(monkeypatch):
    """The index of each field that is written to a shard file."""
    indices, write = [], shard_file.write_field
    monkeypatch.setattr(
        shard_file, "write_field", lambda *arguments: (write(*arguments), indices.append(arguments[2]))
    )
    return indices
