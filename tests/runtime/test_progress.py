import time

import pytest

from uraft_jax.runtime.progress import ProgressReporter


@pytest.fixture(autouse=True)
def disable_terminal(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")


def test_a_message_is_printed_verbatim_on_standard_error(capsys):
    text = "[bold]frames/:smile:[/bold] " + 200 * "x"
    ProgressReporter(True).print_message(text)
    assert capsys.readouterr() == ("", text + "\n")


def test_a_log_gets_one_line_every_30_seconds(capsys, monkeypatch):
    clock = [0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr("rich.console.monotonic", lambda: clock[0])
    with ProgressReporter(True).track_progress("measuring", 10) as advance:
        for _ in range(9):
            clock[0] += 10
            advance()
    assert capsys.readouterr().err.splitlines() == [
        "measuring 4/10 pairs, 0:01:00 left",
        "measuring 8/10 pairs, 0:00:20 left",
    ]


def test_a_status_is_logged_at_once_with_the_total_count(capsys):
    with ProgressReporter(True).track_progress("step", 10, completed=4, status="compiling") as advance:
        advance(2)
        advance(status="loss 0.5")
    assert capsys.readouterr().err == "step 7/10  loss 0.5\n"


def test_a_terminal_gets_a_bar_with_the_status(capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "120"}.items():
        monkeypatch.setenv(name, value)
    with ProgressReporter(True).track_progress("pass {1} [a]", 4) as advance:
        advance(3, status="loss 0.5")
    output = capsys.readouterr().err
    assert all(text in output for text in ("pass {1} [a]", "3/4", "pairs,", "loss 0.5"))


def test_an_invisible_reporter_prints_nothing(capsys):
    reporter = ProgressReporter(False)
    reporter.print_message("note")
    with reporter.track_progress("step", 1) as advance:
        advance(status="loss 0.5")
    assert capsys.readouterr() == ("", "")
