"""Fixtures that run the `sh` and `python` code blocks of a Markdown page in order."""

import ast
import os
import re
import runpy
import shlex
import sys
from pathlib import Path
from string import Template

import pytest

from uraft_jax.cli.main import build_parser, main

ROOT = Path(__file__).parents[2]
_CODE_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_LAUNCHERS = re.compile(r"^(?:uv run (?:--\w+ \S+ )*|srun )")
_FILE_NAME = re.compile(r"# (\w+\.py)\n")
_EXTERNAL_PROGRAMS = {"cd", "gcloud", "git", "pip", "pytest", "sbatch", "uv"}


@pytest.fixture
def save_files(tmp_path):
    """`save_files(page)` writes to `tmp_path` each block that starts with a file name, such as `# my_loss.py`."""

    def save_page_files(page):
        for _, code in _CODE_BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
            if name := _FILE_NAME.match(code):
                (tmp_path / name[1]).write_text(code, encoding="utf-8")

    return save_page_files


@pytest.fixture
def run_page(tmp_path, monkeypatch, save_files):
    """`run_page("docs/plots.md")` runs a page in `tmp_path`, in this process, and returns its Python variables.

    Args:
        replace: Substitutions to apply to every block first, for example to shorten a training run.
        parse_only: A command or Python block that contains one of these strings is parsed but not run.

    Commands of other programs, such as pip, are skipped. `$NAME` comes from the environment.
    """
    monkeypatch.chdir(tmp_path)

    def run_code_blocks(page, replace=None, parse_only=()):
        text, variables = (ROOT / page).read_text(encoding="utf-8"), {}
        blocks = _CODE_BLOCK.findall(text)
        assert blocks, f"{page} has no example"
        save_files(page)
        for old in replace or {}:
            assert any(old in code for _, code in blocks), f"{page} no longer has {old!r}"
        for language, code in blocks:
            for old, new in (replace or {}).items():
                code = code.replace(old, new)
            for example in [code] if language == "python" else code.replace("\\\n", " ").splitlines():
                should_run = not any(substring in example for substring in parse_only)
                if language == "sh":
                    _run_command(example, should_run, monkeypatch)
                elif should_run:
                    exec(example, variables)
                else:
                    ast.parse(example)
        return variables

    return run_code_blocks


def _run_command(line, should_run, monkeypatch):
    words = shlex.split(Template(_LAUNCHERS.sub("", line)).safe_substitute(os.environ), comments=True)
    match words:
        case ["uraft", *arguments] if should_run:
            assert main(arguments) == 0, line
        case ["uraft", *arguments]:
            build_parser().parse_args(arguments)
        case ["python", script, *arguments]:
            assert (ROOT / script).is_file(), line
            if should_run:
                monkeypatch.setattr(sys, "argv", [script, *arguments])
                runpy.run_path(str(ROOT / script), run_name="__main__")
        case [program, *_]:
            assert program in _EXTERNAL_PROGRAMS, f"unknown program in: {line}"
