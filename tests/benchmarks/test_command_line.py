from argparse import Namespace

import pytest


@pytest.mark.parametrize(
    ("quadratic_seconds", "leaked_bytes", "expected_misses"), [(0, 0, 0), (2e-6, 0, 1), (0, 6e4, 1)]
)
def test_a_leak_or_quadratic_time_is_not_hidden_by_the_start_up(
    import_script, monkeypatch, quadratic_seconds, leaked_bytes, expected_misses
):
    def analyse_series(work_directory, model, pair_count, size):
        return import_script("processes").ResourceUsage(
            10 + 0.005 * pair_count + quadratic_seconds * pair_count**2, 5e8 + leaked_bytes * pair_count
        )

    monkeypatch.setattr(import_script("command_line"), "analyse_series", analyse_series)
    report = import_script("command_line").measure_memory(
        None, Namespace(model="", long_pairs=2000, long_size=128)
    )
    assert report.count("MISSED") == expected_misses
