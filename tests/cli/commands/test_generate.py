import json
from unittest.mock import Mock

import jax
import numpy as np
import pytest

from uraft_jax.cli.main import main
from uraft_jax.data.directory import DirectorySource
from uraft_jax.data.tfds import Tfds

PLUGIN_SOURCE = """
from dataclasses import dataclass
import jax, jax.numpy as jnp
from uraft_jax.contracts import Batch

@dataclass(frozen=True)
class Translation:
    u: int = 1

    def sample(self, key, step):
        a = jax.random.uniform(key, (8, 12, 1))
        flow = jnp.ones((8, 12, 2)) * jnp.array([self.u, 0])
        return Batch(a, jnp.roll(a, self.u, 1), jnp.ones_like(a).at[0].set(0), flow)
"""


@pytest.fixture
def run_generate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plugin.py").write_text(PLUGIN_SOURCE)
    source = ["--set", "data.kind=plugin.py:Translation", "--set", "data.u=2"]
    return lambda directory, *options: main(
        ["generate", "smoke", "-o", directory, "--count", "3", *source, *options]
    )


def test_generated_pairs_are_read_back_from_the_directory_and_from_tfds(run_generate, tmp_path):
    assert run_generate("pairs") == run_generate("others", "--seed", "1") == 0
    pairs = DirectorySource("pairs").pairs()
    assert len({pair.frame_a.tobytes() for pair in [*pairs, *DirectorySource("others").pairs()]}) == 6
    np.testing.assert_array_equal(np.roll(pairs[2].frame_a, 2, 1), pairs[2].frame_b)
    assert np.isnan(pairs[2].flow[0]).all()
    assert (pairs[2].flow[1:] == (2, 0)).all()
    assert json.loads((tmp_path / "pairs" / "generated.json").read_text())["data"] == {
        "kind": "Translation",
        "u": 2,
    }

    pytest.importorskip("tensorflow_datasets")
    assert main(["prepare", "generated", "pairs", "--data-dir", "tfds"]) == 0
    for stored, pair in zip(sorted(Tfds("generated", "tfds").pairs(), key=lambda p: p.name), pairs, strict=True):
        np.testing.assert_equal(stored[1:], pair[1:])


def test_the_compiled_program_does_not_depend_on_the_seed(run_generate, monkeypatch):
    programs, jit = set(), jax.jit

    def record_jit(function):
        return lambda *arguments: (
            programs.add(jit(function).lower(*arguments).as_text()) or jit(function)(*arguments)
        )

    monkeypatch.setattr("uraft_jax.data.export.jax", Mock(wraps=jax, jit=record_jit))
    assert run_generate("pairs") == run_generate("others", "--seed", "1") == 0
    assert len(programs) == 1


def test_a_non_empty_output_directory_is_rejected(run_generate, capsys):
    assert run_generate(".") == 1
    assert "empty" in capsys.readouterr().err


def test_a_source_that_reads_files_is_rejected(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stored.toml").write_text('[data]\nkind = "folder"\npath = "pairs"\n')
    assert main(["generate", "stored.toml", "-o", "output"]) == 1
    assert "data.kind = 'folder' reads files" in capsys.readouterr().err
    assert not (tmp_path / "output").exists()


def test_ctrl_c_leaves_no_partial_output_and_the_command_can_be_rerun(run_generate, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("uraft_jax.io.flow_files.write_flo", Mock(side_effect=[None, KeyboardInterrupt]))
        assert run_generate("pairs") == 130
    assert not (tmp_path / "pairs").exists()
    assert run_generate("pairs") == 0
    assert len(list((tmp_path / "pairs").iterdir())) == 3 * 3 + 1
