import json
import sys

import numpy as np
import pytest


@pytest.mark.parametrize(("ratio", "status"), [(2.99, 1), (3, 0), (6, 0), (np.nan, 1)])
def test_only_a_miss_of_the_required_ratio_fails_a_script(import_script, ratio, status):
    targets = import_script("targets")
    assert targets.print_report(targets.SpeedTarget(required=3, goal=6).format_status(ratio)) == status


def test_peak_memory_excludes_the_parent_process(import_script):
    run_process = import_script("processes").run_process
    small, large = (run_process(sys.executable, "-c", f"b'x' * {count}") for count in (1, 10**8))
    assert small.peak_bytes < 5e7  # far below that of this process
    assert large.peak_bytes - small.peak_bytes == pytest.approx(1e8, rel=0.1)


def test_a_failed_command_raises_instead_of_returning_a_time(import_script):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        import_script("processes").run_process(sys.executable, "-c", "1 / 0")


@pytest.mark.parametrize(("platform", "misses", "unmeasured"), [("gpu", 2, 0), ("cpu", 0, 4)])
def test_gpu_targets_are_checked_only_on_a_gpu(import_script, tmp_path, platform, misses, unmeasured):
    device = {"machine": "", "platform": platform, "model": "m", "size": 1024, "aee": 0.02}
    (tmp_path / "device.json").write_text(json.dumps(device | {"pairs_per_second": {"on the device": 575}}))
    pytorch_row = {"work": "training step", "implementation": "PyTorch", "ratio": 1.9}
    (tmp_path / "raft32.json").write_text(json.dumps({"rows": [pytorch_row]}))
    np.savez(tmp_path / "device.npz", u=[0.03], v=[0.04], flags=[0])
    np.savez(tmp_path / "cpu.npz", u=[0.0], v=[0.0], flags=[0])
    summary = import_script("accelerator").format_summary(tmp_path)
    assert "0.05000 px" in summary
    assert (summary.count("MISSED"), summary.count("unmeasured")) == (misses, unmeasured)
    assert ("0.50x RapidPIV" in summary) == (platform == "gpu")


def test_the_accelerator_command_reports_a_timeout_for_each_stage(import_script, tmp_path):
    assert import_script("accelerator").main([str(tmp_path), "--minutes", "0"]) == 1
    assert (tmp_path / "report.md").read_text().count("MISSED: timeout") == 5


@pytest.mark.slow
def test_the_accelerator_command_runs_on_a_cpu(import_script, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))  # the two stages compile one program
    results = tmp_path / "results"
    options = "--size 64 --rounds 2 --skip raft32 float32 bfloat16"
    assert import_script("accelerator").main([str(results), *options.split()]) == 0
    assert "| 0.00000 px | unmeasured on a GPU |" in (results / "report.md").read_text()
    assert list(results.glob("profile/**/*.xplane.pb"))


@pytest.mark.parametrize(("power", "expected"), [(1, 1), (2, 2.25)])
def test_growth_is_the_ratio_of_the_time_per_pixel(import_script, power, expected):
    smaller, larger = (import_script("scenes").Pair(*np.zeros((3, side, side))) for side in (4, 6))
    durations = []
    growth = import_script("estimators").measure_growth(
        lambda a, b: durations.append(a.size**power), smaller, larger, 3, lambda: sum(durations)
    )
    assert growth == pytest.approx(expected)
