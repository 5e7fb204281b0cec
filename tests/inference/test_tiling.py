"""Tiling, around a mock network whose output is known."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, map_coordinates

from uraft_jax.contracts import Iterate, Prediction
from uraft_jax.errors import UraftError
from uraft_jax.inference.tiling import Tiled, Tiling, create_blend_window, list_tile_starts
from uraft_jax.models.raft.network import Raft32


@dataclass(frozen=True)
class Echo:
    """Returns its two frames, so that the result shows which pixels each tile was given."""

    anchor: str = "frame_a"

    def clone(self, stored_volume):
        return self

    def apply(self, variables, a, b):
        return Prediction((Iterate(jnp.concatenate([a, b], -1)),), self.anchor)


def run_model(model, a, b):
    return np.asarray(jax.jit(model)({}, *(np.float32(x)[None, ..., None] for x in (a, b))).flow[0])


@pytest.mark.parametrize(("shape", "size", "stride"), [((45, 71), 32, 8), ((17, 50), 24, 24)])
def test_blending_returns_every_pixel_to_its_position(shape, size, stride):
    frames = np.random.default_rng(0).random((2, *shape))
    result = run_model(Tiled(Echo(), Tiling(size, stride, pre_shift=0)), *frames)
    np.testing.assert_allclose(result, np.stack(frames, -1), atol=1e-5)


@pytest.mark.parametrize(("anchor", "fraction"), [("frame_a", 0), ("midpoint", 0.5)])
def test_shifted_tiles_show_the_same_particles_and_stay_inside_the_frame(monkeypatch, anchor, fraction):
    u, v = 24, -10
    monkeypatch.setattr(
        "uraft_jax.inference.tiling.estimate_coarse_flow", lambda *_: jnp.ones((1, 4, 6, 1)) * np.r_[u, v]
    )
    y, x = np.mgrid[:64, :96]
    result = run_model(Tiled(Echo(anchor), Tiling()), x + 2 * y, (x - u) + 2 * (y - v)) - (u, v)
    # Each pixel whose match is outside the frame takes the nearest one's result.
    x_in_a, y_in_a = np.clip(x - fraction * u, 0, 95 - u), np.clip(y - fraction * v, -v, 63)
    np.testing.assert_allclose(result, np.stack([x_in_a + 2 * y_in_a] * 2, -1), atol=1e-3)


def test_the_pre_shift_follows_a_sheared_flow_of_24_px():
    y, x = np.mgrid[:128, :160].astype(float)
    u, v = 24 - 0.06 * y, -9.0
    particles = gaussian_filter((np.random.default_rng(0).random(y.shape) < 0.04).astype(float), 0.8)
    frames = [map_coordinates(particles, [y - t * v, x - t * u], mode="grid-wrap") for t in (-0.5, 0.5)]
    # The search ignores the gain, and so faint an echo leaves only the pre-shift.
    result = run_model(Tiled(Echo("midpoint"), Tiling()), *(1e-3 * frame for frame in frames))
    assert np.hypot(result[..., 0] - u, result[..., 1] - v)[16:-16, 24:-24].max() < 2


def test_memory_does_not_grow_with_the_number_of_tiles():
    network = Raft32((4,), 4, 4, 4, (4, 4), (4, 4), 4, 4, radius=1, levels=1, iterations=1)
    tile, frame = (jax.ShapeDtypeStruct((1, side, side, 1), np.float32) for side in (32, 1024))
    params = jax.eval_shape(network.init, jax.random.key(0), tile, tile)["params"]
    compiled = jax.jit(Tiled(network, Tiling(pre_shift=0))).lower(params, frame, frame).compile()
    # The volumes of all 3,969 tiles would take 15 GiB.
    assert compiled.memory_analysis().temp_size_in_bytes < 100 * 2**20


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(0, 100), st.integers(1, 40))
def test_tiles_give_every_pixel_some_weight(size, extra, stride):
    total = np.zeros(size + extra)
    for start in list_tile_starts(size + extra, size, min(stride, size)):
        total[start : start + size] += create_blend_window(size)
    assert total.min() > 0


def test_windows_at_half_overlap_add_up_to_one():
    np.testing.assert_allclose(create_blend_window(32).reshape(2, 16).sum(0), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"size": 4}, "size must be at least 8"), ({"stride": 33}, "stride must"), ({"pre_shift": -1}, "pre_shift")],
)
def test_a_wrong_setting_is_refused(options, message):
    with pytest.raises(UraftError, match=message):
        Tiling(**options)
