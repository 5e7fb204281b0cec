"""Properties of every command: an example in its help, one-line errors, and no partial output after Ctrl-C."""

import argparse
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from uraft_jax.cli.main import build_parser, main
from uraft_jax.models.weights import SHIPPED_DIRECTORY
from uraft_jax.pipeline.series.run import analyze
from uraft_jax.pipeline.series.shard_store import ShardStore

ROOT = Path(__file__).parents[2]
RESULT_FIXTURES = ROOT / "tests" / "fixtures" / "results" / "v1"
ENTRY_POINT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["scripts"]["uraft"]
CALL_ENTRY_POINT = f"import pkgutil; pkgutil.resolve_name({ENTRY_POINT!r})()"


def iterate_parsers(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from iterate_parsers(child)


COMMANDS = [parser.prog for parser in iterate_parsers(build_parser())]


@pytest.fixture
def snapshot_files(echo):
    """Populate the working directory, and return a function that reads the content of every path in it."""
    shutil.copytree(RESULT_FIXTURES, ".", dirs_exist_ok=True)
    shutil.copy(SHIPPED_DIRECTORY / "raft32-small.safetensors", "w.safetensors")
    for directory in ("frames", "empty", "run"):
        Path(directory).mkdir()
    for name in ("a", "b", "frames/1a", "frames/1b", "frames/2a", "frames/2b"):
        np.save(name, np.arange(1.0, 321).reshape(16, 20))
    Path("text.txt").write_text("hello")
    Path("run/metrics.jsonl").write_text('{"step": 1}\n')
    content = Path("series.nc").read_bytes()
    Path("corrupt.nc").write_bytes(content[:100] + bytes(5000) + content[5100:])
    return lambda: {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_whose_options_exist(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split()[1:], "--help"])
    examples = re.findall(r"^(?:Example: |  )(?:srun )?(uraft .*)", capsys.readouterr().out, re.MULTILINE)
    assert any(example.startswith(command) for example in examples)
    for example in examples:
        build_parser().parse_args(shlex.split(example)[1:])


def test_help_imports_no_large_library():
    code = "import sys, uraft_jax.cli.main as cli; cli.build_parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "numpy", "xarray", "matplotlib", "rich"} & set(loaded)


@pytest.mark.parametrize("command", COMMANDS)
def test_unknown_option_prints_one_line_that_names_the_commands_help(command, capsys):
    assert main([*command.split()[1:], "--nonesuch"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f"see `{command} --help`")


def test_negative_numbers_may_have_an_exponent():
    assert build_parser().parse_args(["plot", "a.nc", "--limits", "-1e-3", "-.5e-3"]).limits == [-1e-3, -5e-4]


# For errors raised outside `uraft_jax.cli`, a pattern has only the offending value and the key term.
ERROR_PATTERN_BY_COMMAND = {
    "anlyze": "invalid choice: 'anlyze'",
    "analyze a.npy b.npy": "required: -o",
    "analyze a.npy b.npy -o o.nc --grid fine": "--grid: invalid int",
    "analyze a.npy b.npy -o o.nc --mask ''": "empty",
    "analyze a.npy b.npy -o o.nc --like w.safetensors": "w.safetensors.*weights file",
    "analyze a.npy b.npy -o o.nc --ensemble": "at least 2 .*pairs",
    "analyze 'a\n.npy' b.npy -o o.nc": "no such file",
    "analyze '' -o o.nc": "empty",
    "analyze empty -o o.nc": "empty.*no image",
    "analyze frames -o pair.nc": "pair.nc.*--overwrite",
    "benchmark --frame 0": "HEIGHTxWIDTH",
    "benchmark --plot a.png": "--plot requires --scaling",
    "demo -o a.gif": r"a.gif.*\.png",
    "evaluate task1 --set train.steps=1": "must start with data. or model.",
    "evaluate task1 --fields nowhere": "error: nowhere: ",
    "export series.nc -o a.xls": r"a.xls.*\.csv",
    "export series.nc -o a.csv --pair 9": r"pair\b.*\b9\b",
    "export corrupt.nc -o a.csv": "corrupt.nc.*truncated",
    "generate smoke -o text.txt/pairs": "text.txt/pairs: ",
    "generate smoke -o pairs --count 0": r"count\b.*\b0\b",
    "generate smoke -o pairs --set dta.size=64": "must start with data.",
    "import-weights empty -o a.safetensors": "empty: .*a file",
    "import-weights text.txt -o a.safetensors": "text.txt.*PyTorch checkpoint",
    "plot a.npy": "a.npy.*frames.*result",
    "plot pair.nc --kind curl": "kind.*vorticity",
    "plot pair.nc -o a.mp4": "series",
    "plot run": "run.*step",
    "prepare coco frames": "invalid choice",
    "rope collect data --length 0": r"length\b.*\b1\b",
    "stats w.safetensors": "w.safetensors.*weights file",
    "stats statistics.nc": "already .*statistics",
    "stats pair.nc --pod 1": "series",
    "superres upscale w.safetensors a.png -o b.gif": r"b.gif.*\.png",
    "train smoke": "--workdir is required",
    "train nonesuch --workdir work": "nonesuch.*shipped config",
}


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("command", ERROR_PATTERN_BY_COMMAND)
def test_invalid_command_prints_one_error_line_and_changes_no_file(snapshot_files, capsys, command):
    before = snapshot_files()
    assert main(shlex.split(command)) in (1, 2)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("uraft: error: ") and re.search(ERROR_PATTERN_BY_COMMAND[command], line)
    assert snapshot_files() == before


@pytest.mark.parametrize(("status", "expected_output"), [(1, ["ran", "waited"]), (130, ["ran"])])
def test_exit_handlers_are_skipped_only_after_ctrl_c(status, expected_output):
    code = (
        "import atexit, uraft_jax.cli.main as cli; atexit.register(print, 'waited');"
        f"cli.main = lambda: print('ran') or {status}; {CALL_ENTRY_POINT}"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (process.returncode, process.stdout.split()) == (status, expected_output)


@pytest.mark.skipif(os.name != "posix", reason="needs EPIPE")
@pytest.mark.parametrize(("arguments", "length"), [("--help", 0), ("demo", 10), ("demo", 100_000)])
def test_a_closed_output_pipe_ends_the_command_without_a_message(monkeypatch, arguments, length):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    code = "from uraft_jax.cli.commands import demo;"
    code += f"demo.run = lambda _: print('x' * {length}); {CALL_ENTRY_POINT}"
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        process = subprocess.run([sys.executable, "-c", code, arguments], stdout=pipe, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.skipif(os.name != "posix", reason="needs EPIPE")
def test_another_broken_pipe_is_a_failure():
    code = "import os; from uraft_jax.cli.commands import demo;"
    code += "reader, writer = os.pipe(); os.close(reader);"
    code += f"demo.run = lambda _: os.write(writer, b'x'); {CALL_ENTRY_POINT}"
    process = subprocess.run([sys.executable, "-c", code, "demo"], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (1, "uraft: error: [Errno 32] Broken pipe\n")


def interrupt_after(monkeypatch, owner, name, call_count=1):
    """Patch `owner.name` to raise `KeyboardInterrupt` when its call number `call_count` returns."""
    function, results = getattr(owner, name), []

    def call_and_interrupt(*arguments, **keywords):
        results.append(function(*arguments, **keywords))
        if len(results) >= call_count:
            raise KeyboardInterrupt
        return results[-1]

    monkeypatch.setattr(owner, name, call_and_interrupt)


@pytest.mark.parametrize(
    ("command", "writer", "call_count"),
    [
        ("analyze a.npy b.npy -o pair.nc --overwrite", "xarray:Dataset.to_netcdf", 1),
        ("stats series.nc -o statistics.nc --overwrite", "xarray:Dataset.to_netcdf", 1),
        ("plot pair.nc --kind flags -o a.svg", "matplotlib.figure:Figure.savefig", 1),
        ("plot series.nc --kind flags -o a.mp4", "matplotlib.backends.backend_agg:FigureCanvasAgg.draw", 2),
        ("export series.nc -o a.pvd", "xarray:Dataset.sortby", 3),
        ("export series.nc -o a.nc", "xarray:Dataset.sortby", 3),
    ],
)
def test_ctrl_c_while_writing_changes_no_file(snapshot_files, monkeypatch, capsys, command, writer, call_count):
    before, (owner, _, name) = snapshot_files(), writer.rpartition(".")
    interrupt_after(monkeypatch, pkgutil.resolve_name(owner), name, call_count)
    assert main(command.split()) == 130
    assert capsys.readouterr().err == "uraft: interrupted\n"
    assert snapshot_files() == before


def test_ctrl_c_while_merging_shards_keeps_only_complete_parts(snapshot_files, monkeypatch):
    before = snapshot_files()
    with monkeypatch.context() as patch:
        interrupt_after(patch, ShardStore, "fetch", 2)
        assert main(["analyze", "frames", "-o", "a.nc"]) == 130
    new_suffixes = sorted(path.suffix for path in snapshot_files().keys() - before.keys() if path.is_file())
    assert new_suffixes == [".record", ".record", ".shard"]
    assert analyze("frames", "a.nc").skipped == 2
