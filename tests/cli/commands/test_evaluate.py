import json
import re

import numpy as np
import pytest
from PIL import Image

from uraft_jax.analysis.evaluation.cases import cases, open_source
from uraft_jax.cli.main import main


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Write pairs in Cai's layout with displacement (1, 1), and fields with error number * (0.03, 0.04)."""
    monkeypatch.chdir(tmp_path)
    for directory in ("pairs", "external"):
        (tmp_path / directory).mkdir()
    for number, name in enumerate(["SQG_00001", "SQG_00002", "backstep_Re800_00001"], 1):
        for frame_number in (1, 2):
            Image.fromarray(np.eye(20, 24, frame_number, np.uint8)).save(f"pairs/{name}_img{frame_number}.png")
        np.save(f"pairs/{name}_flow.npy", np.ones((20, 24, 2)))
        np.save(f"external/{name}.npy", np.ones((20, 24, 2)) + number * np.array([0.03, 0.04]))
    return tmp_path


def test_external_fields_are_scored_by_class_in_text_and_json(working_directory, capsys):
    assert main(["evaluate", "pairs", "--fields", "external", "--json", "scores.json"]) == 0
    assert ["SQG", "2", "7.50", "100.0%", "0.0%", *"----"] in map(str.split, capsys.readouterr().out.splitlines())
    stored = json.loads((working_directory / "scores.json").read_text())
    assert stored["measured"]["external/"]["backstep"]["aee"] == pytest.approx(0.15)
    assert stored["published"]["aee"]["URAFT-PIV"]["SQG"] == 0.132


def test_pairs_limits_each_class(working_directory):
    assert [case.group for case in cases(open_source("pairs"), pairs=1)] == ["backstep", "SQG"]


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        (["nowhere/pairs"], "nowhere/pairs.*task1, task2"),
        (["pairs", "--fields", "missing"], "error: missing: "),
        (["pairs", "--fields", "external", "--set", "data.truth=false"], "backstep_Re800_00001.*(true|truth)"),
        (["pairs", "--set", "size=64"], "must start with data. or model."),
        (["task1", "--set", "data.sise=64"], "data.sise.*data.size"),
        (["task1", "--pairs", "0"], "--pairs must be at least 1"),
        (["task1", "--seed", "-1"], "--seed must be"),
        (["task1", "--json", "old.json"], "--overwrite"),
        (["task1", "--figures", "old.json"], "is not a directory"),
    ],
)
def test_invalid_input_prints_one_error_line_and_overwrites_nothing(working_directory, capsys, arguments, pattern):
    (working_directory / "old.json").write_text("original")
    assert main(["evaluate", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(pattern, line) and (working_directory / "old.json").read_text() == "original"


@pytest.mark.slow
def test_a_config_is_scored_on_its_test_split(tmp_path):
    config = tmp_path / "sqg.toml"
    config.write_text(
        "[data]\nkind = 'task1'\nsize = 32\nflow = {kind = 'sqg', bank = {resolution = 32, runs = 1}}"
    )
    default, test = (next(cases(open_source(config, overrides))) for overrides in ([], ["data.flow.split=test"]))
    np.testing.assert_array_equal(default.truth, test.truth)
    assert default.group == "sqg" and default.truth.any()


@pytest.mark.slow
def test_a_model_is_scored_on_generated_pairs_and_the_figures_are_written(tmp_path):
    options = ["--model", "cross-correlation", "--set", "model.window=24", "--set", "data.flow.kind=cylinder"]
    outputs = ["--json", str(tmp_path / "scores.json"), "--figures", str(tmp_path / "figures")]
    assert main(["evaluate", "task1", "--pairs", "2", *options, *outputs]) == 0
    scores = json.loads((tmp_path / "scores.json").read_text())["measured"]["cross-correlation"]["cylinder"]
    assert scores["pairs"] == 2 and 0 < scores["aee"] < 0.2 and scores["good"] > 0.9
    assert sorted(path.name for path in (tmp_path / "figures").iterdir()) == [
        f"figure{number}.png" for number in (2, 3, 4)
    ]
