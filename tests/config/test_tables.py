import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from flax import linen as nn

from uraft_jax.config.files import read_config
from uraft_jax.config.tables import Registry, from_table, require_at_least, to_table
from uraft_jax.errors import UraftError


@dataclass(frozen=True)
class Schedule:
    steps: int = 10
    rate: float = 0.5
    shape: Literal["flat", "cosine"] = "flat"
    start: str | None = None
    bounds: tuple[float, float] = (0.0, 1.0)
    shuffle: bool = False

    def __post_init__(self):
        require_at_least(1, self, "steps")


class Wide(nn.Module):
    widths: tuple[int, ...] = (8,)


class Deep(nn.Module):
    depth: int


@dataclass(frozen=True)
class Experiment:
    model: Annotated[nn.Module, Registry({"wide": Wide, "deep": Deep})]
    train: Schedule = Schedule()


@pytest.fixture
def load_experiment(tmp_path):
    (tmp_path / "base.toml").write_text('[model]\nkind = "wide"\nwidths = [1, 2]\n[train]\nsteps = 3\nrate = 2')
    (tmp_path / "run.toml").write_text('extends = "base.toml"\n[train]\nsteps = 4')
    return lambda *overrides: from_table(Experiment, read_config(tmp_path / "run.toml", overrides))


def test_a_file_overrides_its_base_and_set_overrides_both(load_experiment):
    assert load_experiment() == Experiment(Wide((1, 2)), Schedule(steps=4, rate=2.0))
    changed = load_experiment(
        "train.steps=5", "train.start=runs/a=b.bin", "train.bounds=[1, 2e1]", "train.shuffle=true"
    )
    assert changed.train == Schedule(5, 2.0, "flat", "runs/a=b.bin", (1.0, 20.0), True)
    assert load_experiment("train.start=x", "train.start=none").train.start is None


def test_a_name_that_looks_like_a_date_stays_text(load_experiment):
    assert load_experiment("train.start=2024-01-05").train.start == "2024-01-05"


def test_the_typical_types_of_a_flax_module_are_read():
    class TypicalModule(nn.Module):
        features: Sequence[int] = ()
        kernel: int | tuple[int, int] | None = None
        options: dict | None = None

    assert from_table(TypicalModule, {"features": [4, 8], "kernel": [3, 5]}) == TypicalModule((4, 8), (3, 5))
    assert from_table(TypicalModule, {"kernel": 3}).kernel == 3
    with pytest.raises(UraftError, match=r"options has the type .* set it from Python"):
        from_table(TypicalModule, {"options": 1})


def test_another_kind_drops_the_settings_of_the_old_one(load_experiment):
    assert load_experiment("model.depth=2", "model.kind=deep").model == Deep(2)
    assert load_experiment("model.kind=wide").model == Wide((1, 2))


def test_the_resolved_config_survives_json(load_experiment):
    table = json.loads(json.dumps(to_table(load_experiment())))
    assert table["model"] == {"kind": "wide", "widths": [1, 2]}
    assert table["train"]["shape"] == "flat"
    assert from_table(Experiment, table) == load_experiment()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.stpes=1", "unknown key train.stpes; the nearest valid key is train.steps"),
        ("trian.steps=1", "unknown key trian; the nearest valid key is train"),
        ("model.name=x", "unknown key model.name; the valid keys here are widths"),
        ("steps=1", "unknown key steps; the nearest valid key is train.steps"),
        ("model.kind=mine.py", "the class name is missing; expected mine.py:Name"),
        ("train.steps=1.5", "train.steps must be an integer; got 1.5"),
        ("train.steps=true", "train.steps must be an integer; got True"),
        ("train.start=2024", "must be a string; got 2024; quote it"),
        ("train.steps=0", "train.steps must be at least 1; got 0"),
        ("train.rate=fast", "train.rate must be a number; got 'fast'"),
        ("train.shape=round", "train.shape must be one of flat, cosine; got 'round'"),
        ("train.bounds=[1]", "train.bounds must be a list of 2 values"),
        ("model.widths=[1, 2.5]", "model.widths[1] must be an integer"),
        ("model.kind=tall", "model.kind must be one of wide, deep; got 'tall'"),
        ("model.kind=deep", "missing key model.depth"),
        ("train=3", "train must be a table"),
        ("train.steps", "expected section.key=value"),
    ],
)
def test_an_invalid_override_is_named(load_experiment, override, message):
    with pytest.raises(UraftError) as error_info:
        load_experiment(override)
    assert message in str(error_info.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [("[train", "not valid TOML"), ('extends = "bad.toml"', "extends itself"), ('extends = "x"', "smoke")],
)
def test_an_invalid_file_is_refused(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(UraftError, match=message):
        read_config(tmp_path / "bad.toml")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "notepad.toml").write_bytes(b"\xef\xbb\xbf[train]\r\n\r\nsteps = 3 # \xc2\xb5s\r\n")
    assert read_config(tmp_path / "notepad.toml") == {"train": {"steps": 3}}


def test_a_base_may_be_in_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "base.toml").write_text("steps = 3")
    (tmp_path / "run.toml").write_text('extends = "~/base.toml"')
    assert read_config(tmp_path / "run.toml") == {"steps": 3}


def test_a_kind_may_be_a_class_in_a_file_beside_the_config(tmp_path):
    (tmp_path / "random.py").write_text("from flax import linen\nclass Mine(linen.Module):\n  depth: int\nx = 1")
    (tmp_path / "base.toml").write_text('[model]\nkind = "random.py:Mine"\ndepth = 2')
    table = read_config(tmp_path / "base.toml", [f"model.kind={tmp_path}/random.py:Mine"])
    assert to_table(from_table(Experiment, table))["model"] == {"kind": "Mine", "depth": 2}
    for kind, message in {
        "none.py:A": "no such file",
        "random.py:A": "defines no A",
        "random.py:x": "must be",
    }.items():
        with pytest.raises(UraftError, match=message):
            read_config(tmp_path / "base.toml", [f"model.kind={tmp_path / kind}"])
