"""The examples of the pages on training. A tiny network or a smoke config replaces those that take minutes."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
from PIL import Image

from uraft_jax.cli.main import build_parser
from uraft_jax.tasks import load_config
from uraft_jax.training.records import read_metrics

ROOT = Path(__file__).parents[2]
PAGES = [f"docs/{name}.md" for name in ("training", "data", "flows", "cluster", "research", "superres", "rope")]
TINY_MODEL = "model.kind=examples/network.py:Differential"


@pytest.fixture
def examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.syspath_prepend(tmp_path)


def find_matches(pattern, paths):
    return [match for path in paths for match in re.findall(pattern, (ROOT / path).read_text(encoding="utf-8"))]


@pytest.mark.parametrize("arguments", find_matches(r'uraft (train [a-z][^`"#\n]* --[^`"#\n]*)', PAGES))
def test_every_training_command_parses_and_its_config_loads(
    arguments, examples, save_files, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    save_files("docs/research.md")
    args = build_parser().parse_args(shlex.split(arguments))
    load_config(args.config, args.overrides)


@pytest.mark.parametrize("text", find_matches(r"(?s)```toml\n(.*?)```", PAGES))
def test_every_config_fragment_loads(tmp_path, text):
    (tmp_path / "fragment.toml").write_text(
        text if "extends" in tomllib.loads(text) else f'extends = "smoke"\n{text}'
    )
    load_config(tmp_path / "fragment.toml")


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.stem)
def test_every_shipped_config_starts_with_a_comment_and_loads(path):
    assert path.read_text(encoding="utf-8").startswith("# ")
    load_config(path.stem)


@pytest.mark.slow
def test_training_page(run_page, examples):
    replacements = {
        "uraft train smoke": f"uraft train smoke --set {TINY_MODEL}",
        '"train.steps=20"': f'"train.steps=20", "{TINY_MODEL}"',
    }
    run = run_page("docs/training.md", replacements, parse_only=["uraft train compact"])["run"]
    assert [row["step"] for row in run.history] == [5, 10, 15, 20]


@pytest.mark.slow
def test_data_page(run_page, examples, tmp_path):
    pytest.importorskip("tensorflow_datasets")
    tiny_options = f"--set {TINY_MODEL} --set train.steps=1 --set data.size=16"
    replacements = {
        "--count 1000 --set data.size=256": "--count 2 --set data.size=16",
        "~/PIV_dataset": "pairs",
        "data.data_dir=tfds": f"data.data_dir=tfds {tiny_options}",
    }
    run_page("docs/data.md", replacements, parse_only=["compact-unsupervised"])
    assert (tmp_path / "runs" / "cai" / "weights.safetensors").is_file()


@pytest.mark.slow
def test_cluster_page(run_page, examples, capsys):
    run_page("docs/cluster.md", {"--dry-run": f"--dry-run --set {TINY_MODEL}"}, parse_only=["--coordinator"])
    output = capsys.readouterr().out
    assert "lowers for 256 TPU devices" in output and "lowers for 16 GPU devices" in output


@pytest.mark.slow
def test_research_page(run_page, examples, tmp_path):
    replacements = {workdir: f"{workdir} --set {TINY_MODEL}" for workdir in ("runs/divergence", "runs/huber")}
    variables = run_page(
        "docs/research.md", replacements, parse_only=["network.toml"]
    )  # tests/examples runs those
    assert variables["params"]["Conv_1"]["kernel"].shape[-1] == 32
    assert read_metrics(tmp_path / "runs" / "huber" / "metrics.jsonl")[-1]["loss/huber"] > 0


@pytest.mark.slow
def test_superres_page(run_page, tmp_path):
    Image.new("RGB", (16, 16), "teal").save(tmp_path / "small.png")
    run_page("docs/superres.md", {"superres-small": "superres-smoke --set loss.adversarial=0"})
    with Image.open(tmp_path / "large.png") as large:
        assert large.size == (64, 64)
    assert (tmp_path / "comparison.png").is_file()


@pytest.mark.slow
def test_rope_page(run_page, require_renderer, tmp_path):
    replacements = {
        "sudo apt-get": "#",
        "rope-small": "rope-smoke",
        "--animation": "--episodes 2 --animation",
        "--trajectories 20000": "--trajectories 2",
    }
    run_page("docs/rope.md", replacements, parse_only=["rope-paper"])
    assert (tmp_path / "episode.gif").is_file()
    assert (tmp_path / "rope-data" / "part-00000.npz").is_file()
