import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from uraft_jax.cli.main import main


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ("a.npy missing.npy -o out.nc", "missing.npy.*no such file"),
        ("a.npy wide.npy -o out.nc", "a.npy.*64.*wide.npy.*80"),
        ("a.npy nan.npy -o out.nc", "nan.npy.*NaN"),
        ("a.npy a.npy -o out.nc --mask wide.npy", "wide.npy.*80"),
        ("a.npy a.npy -o out.nc --pixel-size 1mm --dt 0s", "dt .*0s"),
        ("a.npy a.npy -o out.nc --model nonesuch", "nonesuch"),
        ("a.npy a.npy -o old.nc", "old.nc.*--overwrite"),
        ("a.npy a.npy -o a.npy --overwrite", r"a.npy.*\.nc"),
        ("missing.npy a.npy -o nowhere/out.nc", "nowhere.* not exist"),
    ],
)
def test_invalid_input_prints_one_error_line_and_changes_no_file(
    tmp_path, monkeypatch, capsys, arguments, pattern
):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.ones((64, 64)))
    np.save("wide.npy", np.ones((64, 80)))
    np.save("nan.npy", np.full((64, 64), np.nan))
    Path("old.nc").write_text("an earlier result")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    assert main(["analyze", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(pattern, line)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_analysing_one_pair_imports_no_training_plotting_or_video_module():
    modules = "uraft_jax.pipeline.estimate, uraft_jax.analysis.summary, uraft_jax.io.results"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"av", "matplotlib", "optax", "orbax", "pims", "scipy.ndimage", "uraft_jax.data"} & set(loaded)


def test_a_pair_reaches_its_estimator_before_xarray_is_imported(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((64, 64)))
    code = "import sys; from uraft_jax.inference.program import Estimate; from uraft_jax.cli.main import main;"
    code += "Estimate.__call__ = lambda *_: sys.exit(print(*sys.modules)); main()"
    command = [sys.executable, "-c", code, "analyze", "a.npy", "a.npy", "-o", "out.nc", "--y-axis", "up"]
    loaded = subprocess.check_output(command, cwd=tmp_path, text=True).split()
    assert "flax" in loaded
    assert not {"xarray", "h5py"} & set(loaded)
