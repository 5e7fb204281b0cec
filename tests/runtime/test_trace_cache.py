from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import uraft_jax
from uraft_jax.runtime.trace_cache import cache_trace

SHAPE = jax.ShapeDtypeStruct((3,), np.float32)


@pytest.fixture(autouse=True)
def enable_private_cache(tmp_path, monkeypatch):
    values = jax.config.values | {"jax_compilation_cache_dir": str(tmp_path), "jax_enable_compilation_cache": True}
    monkeypatch.setattr(type(jax.config), "values", values)


def test_a_second_request_is_served_without_tracing():
    traces = []

    def double(x):
        traces.append(x)
        return 2 * x

    for _ in range(2):
        np.testing.assert_array_equal(cache_trace(double, "double", SHAPE)(np.float32([1, 2, 3])), [2, 4, 6])
    assert len(traces) == 1


def test_another_name_or_shape_is_traced_again():
    cache_trace(lambda x: 2 * x, "double", SHAPE)
    assert cache_trace(lambda x: 3 * x, "triple", SHAPE)(np.ones(3, np.float32)).tolist() == [3, 3, 3]
    assert cache_trace(lambda x: 2 * x, "double", SHAPE.update(shape=(1,)))(np.ones(1, np.float32)).tolist() == [2]


def flip_middle_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda content: b"", lambda content: content[: len(content) // 2], flip_middle_bit]
)
def test_a_corrupt_entry_is_rebuilt(tmp_path, damage):
    cache_trace(lambda x: 2 * x, "double", SHAPE)
    (entry_path,) = (tmp_path / "traced").iterdir()
    entry_path.write_bytes(damage(entry_path.read_bytes()))
    # The factor shows which call's function was traced: the second replaces the entry, and the third loads it.
    assert cache_trace(lambda x: 3 * x, "double", SHAPE)(np.ones(3, np.float32)).tolist() == [3, 3, 3]
    assert cache_trace(lambda x: 4 * x, "double", SHAPE)(np.ones(3, np.float32)).tolist() == [3, 3, 3]


def test_an_edit_to_a_source_file_of_another_subpackage_invalidates_the_entry(monkeypatch):
    cache_trace(lambda x: 2 * x, "double", SHAPE)
    edited_path, real_stat = Path(uraft_jax.__file__).parent / "models" / "weights.py", Path.stat

    def get_status(path, **options):
        return SimpleNamespace(st_mtime_ns=0) if path == edited_path else real_stat(path, **options)

    monkeypatch.setattr(Path, "stat", get_status)
    assert cache_trace(lambda x: 3 * x, "double", SHAPE)(np.ones(3, np.float32)).tolist() == [3, 3, 3]
