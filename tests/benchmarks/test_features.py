import pytest

from uraft_jax.cli.main import build_parser


def test_every_feature_command_line_parses(import_script, monkeypatch, tmp_path):
    features, parser, parsed = import_script("features"), build_parser(), []

    def parse_command(_, *arguments):
        parsed.append(parser.parse_args(list(map(str, arguments))))
        return import_script("processes").ResourceUsage(1, 1)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(features, "run_process", parse_command)
    monkeypatch.setattr(
        features, "PYTHON_FUNCTIONS", dict.fromkeys(features.PYTHON_FUNCTIONS, lambda *_, **__: None)
    )
    rows = [features.measure_feature(name, 8, 81, 83) for name in features.FEATURES]
    assert len(parsed) == sum("Command (s)" in row for row in rows) > 20


@pytest.mark.parametrize("only", [["stast"], ["stats", "stast"]])
def test_a_prefix_that_matches_no_feature_is_rejected(import_script, capsys, only):
    with pytest.raises(SystemExit, match="2"):
        import_script("features").main(["--only", *only])
    assert "no feature starts with 'stast'" in capsys.readouterr().err


@pytest.mark.slow
def test_table_has_a_row_for_each_feature_and_input(import_script, capsys):
    import_script("features").main(["--only", "stats --pod", "read a video", "--inputs", "8x81x83", "9x81x83"])
    rows = [line.split(" | ")[:2] for line in capsys.readouterr().out.splitlines()[4:]]
    assert rows == [[name, f"{n} x 83 x 81"] for name in ("| stats --pod", "| read a video") for n in (8, 9)]
