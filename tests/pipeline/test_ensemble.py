import json

import numpy as np
import pytest

from uraft_jax import UraftError
from uraft_jax.cli.main import main
from uraft_jax.io.results import read_result
from uraft_jax.pipeline.ensemble import ensemble
from uraft_jax.schema import Flag

HEIGHT, WIDTH = 64, 96


def render_sparse_pair(random):
    """Render about one particle in every two windows of 16 px, in the shear flow u = 2 + 0.05 y, v = -1.3."""
    x, y = random.uniform(-8, WIDTH + 8, 18), random.uniform(-8, HEIGHT + 8, 18)

    def compute_profiles(length, centres):
        return np.exp(-0.5 * ((np.arange(length)[:, None] - centres) / 0.8) ** 2)

    frames = [
        compute_profiles(HEIGHT, y - 1.3 * t) @ compute_profiles(WIDTH, x + t * (2 + 0.05 * y)).T
        for t in (-0.5, 0.5)
    ]
    return (150 * np.array(frames) + random.normal(10, 1.5, (2, HEIGHT, WIDTH))).clip(0, 255).astype(np.uint8)


@pytest.mark.slow
def test_sparse_shear_flow_is_measured_around_a_mask_and_a_bad_pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    frames = np.concatenate([render_sparse_pair(random) for _ in range(80)])
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[:, 80:] = True
    frames[:, mask], frames[5] = 255, 0
    np.save("run.npy", frames)
    np.save("wall.npy", mask)
    command = "analyze run.npy -o mean.nc --pairing double-frame --ensemble --mask wall.npy --set search=32"
    assert main(command.split()) == 1
    field = read_result("mean.nc")
    assert (field.pairs, list(json.loads(field.failures))) == (79, ["2"])
    np.testing.assert_array_equal(field.flags == Flag.MASKED, mask)
    inner = field.sel(x=slice(8, 70), y=slice(8, 55))
    error = np.hypot(inner.u - (2 + 0.05 * inner.y), inner.v + 1.3)
    assert error.mean(skipna=False) < 0.1
    assert (inner.flags == 0).mean() > 0.95
    assert 1 / 3 < inner.uncertainty.mean() / (error.mean() / 1.25) < 3  # 1.25 sigma is the mean of a 2D error


@pytest.mark.parametrize(
    ("arguments", "cause"), [({"model": "compact"}, "cross-correlation"), ({"options": {"window": 7}}, "multiple")]
)
def test_wrong_ensemble_is_refused(arguments, cause):
    with pytest.raises(UraftError, match=cause):
        ensemble("unread", **arguments)
