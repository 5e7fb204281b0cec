import numpy as np

from uraft_jax.cli.main import main
from uraft_jax.io.results import write_result
from uraft_jax.pipeline.labels import label_field


def test_default_png_is_in_the_result_directory_and_is_replaced_only_with_overwrite(tmp_path, capsys):
    result_path, image_path, ones = tmp_path / "run.nc", tmp_path / "run.png", np.ones((8, 12))
    write_result(label_field(ones, ones, ones, np.zeros((8, 12), np.uint8)), result_path)
    image_path.write_bytes(b"a camera frame")

    assert main(["plot", str(result_path)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert image_path.read_bytes() == b"a camera frame"

    assert main(["plot", str(result_path), "--overwrite"]) == 0
    assert image_path.read_bytes().startswith(b"\x89PNG")


def test_a_run_directory_is_plotted_as_learning_curves(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"step": 1, "loss": 2.0}\n{"step": 2, "loss": 1.0}\n')
    assert main(["plot", str(tmp_path)]) == 0
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
