import re

from PIL import Image

from uraft_jax.cli.main import main


def test_the_demo_trains_analyses_and_plots(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path / "demo.png"), "--steps", "200"]) == 0
    initial_aee, final_aee, shipped_aee = map(float, re.findall(r"([\d.]+) px", capsys.readouterr().out))
    assert final_aee < 0.8 * initial_aee
    assert shipped_aee < 0.15
    assert Image.open(tmp_path / "demo.png").width > 1000
