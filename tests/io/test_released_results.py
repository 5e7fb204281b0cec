"""Results of format 1 must open in every later release. tests/fixtures/results/make.py gives their values."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from uraft_jax import UraftError
from uraft_jax.analysis.stats.collect import statistics
from uraft_jax.io.results import FORMAT_VERSION, read_result
from uraft_jax.models.weights import SHIPPED_DIRECTORY
from uraft_jax.pipeline.settings import Settings
from uraft_jax.schema import Flag

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "results" / "v1"
KINDS = ["pair", "series", "statistics"]
ROW, COLUMN = np.mgrid[2:16:4, 2:20:4]
MASKED = (ROW < 4) & (COLUMN < 4)
MEAN_U, V = (np.where(MASKED, np.nan, component) for component in (10 + COLUMN + 2 * ROW, 1 + COLUMN))  # pixels
FLUCTUATION = 4 * (-1) ** np.arange(8)[:, None, None]
assert_close = np.testing.assert_allclose


def test_current_format_has_its_fixtures():
    assert sorted(path.stem for path in FIXTURE_DIRECTORY.with_name(f"v{FORMAT_VERSION}").glob("*.nc")) == KINDS


def test_pair_has_its_pixels_and_its_settings():
    pair = read_result(FIXTURE_DIRECTORY / "pair.nc")
    assert_close([pair.u, pair.v, pair.uncertainty], [MEAN_U + 4, V, 0 * V + 0.1], 1e-6)
    assert_close(np.meshgrid(pair.x, pair.y), [COLUMN, ROW])
    np.testing.assert_array_equal(pair.flags, Flag.MASKED * MASKED)
    assert (pair.u.units, pair.y_axis, pair.frame_a, pair.format_version) == ("px", "down", "0a.npy", 1)
    settings = Settings(**json.loads(pair.settings))
    assert (settings.mask, settings.grid) == ("mask.npy", 4)


def test_series_has_its_velocities_times_and_failure():
    series = read_result(FIXTURE_DIRECTORY / "series.nc")
    assert_close([series.u[:8], series.v[:8]], [2 * (MEAN_U + FLUCTUATION), -2 * V + 0 * FLUCTUATION])
    assert_close(np.meshgrid(series.x, series.y), [1e-3 * COLUMN, 1e-3 * (15 - ROW)])
    assert_close(series.time, np.arange(9) / 10)
    assert series.u[8].isnull().all() and (series.flags[8] == Flag.FAILED).all()
    assert list(series.failure.data) == [*8 * [""], "8a.npy: is blank; every pixel is 0"]
    assert (series.u.units, series.y_axis, series.frame_b[3].item()) == ("m/s", "up", "3b.npy")
    assert_close(statistics(FIXTURE_DIRECTORY / "series.nc").u, 2 * MEAN_U)


def test_statistics_have_their_maps_and_curves():
    stats = read_result(FIXTURE_DIRECTORY / "statistics.nc")
    assert_close([stats.u, stats.v, stats.uu], [2 * MEAN_U, -2 * V, 64 + 0 * V])
    np.testing.assert_array_equal(stats["count"], 8 * ~MASKED)
    assert_close(stats.vorticity[2:], -2000 + 4000, 1e-5)  # dv/dx - du/dy, with y up
    assert_close(stats.profile_u, 2 * MEAN_U[-1])
    assert_close(stats.pod_energy, [1], 1e-5)
    assert stats.probe_u.idxmax() > 4 and stats.frequency.units == "Hz"  # it alternates, at 5 Hz
    assert stats.spectrum_u.max() < 1e-10  # the fluctuation is uniform along each line


@pytest.mark.parametrize("kind", KINDS)
def test_newer_and_truncated_files_have_distinct_errors(tmp_path, kind):
    content, path = (FIXTURE_DIRECTORY / f"{kind}.nc").read_bytes(), tmp_path / "a.nc"
    for byte_count in (0, 4, 9, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:byte_count])
        with pytest.raises(UraftError, match=r"a\.nc: the file is truncated"):
            read_result(path)
    path.write_bytes(content)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(UraftError, match=r"a\.nc: result format \d+ is newer .* upgrade"):
        read_result(path)


def test_weights_and_frame_files_are_identified_in_the_error(tmp_path):
    with pytest.raises(UraftError, match="is a weights file, not a result"):
        read_result(SHIPPED_DIRECTORY / "compact.safetensors")
    np.save(tmp_path / "a.npy", ROW)
    with pytest.raises(UraftError, match="holds frames, not a result"):
        read_result(tmp_path / "a.npy")
