"""The stages around the estimator. `apply_echo` returns frame A as u and frame B as v."""

import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from tests.echo import apply_echo
from uraft_jax.inference.postprocessing import Postprocess, Thresholds
from uraft_jax.inference.preprocessing import Corrections, DewarpMap, Pairs, Preprocess, Region, dewarp_frames
from uraft_jax.inference.program import DeviceProgram, Estimate, SharedInputs
from uraft_jax.schema import Flag

FRAMES = np.random.default_rng(0).integers(0, 4096, (2, 3, 40, 48), np.uint16)


@given(st.integers(0, 2**32 - 1), st.integers(1, 5))
@settings(max_examples=5, derandomize=True, deadline=None)
def test_the_program_equals_its_steps_in_numpy(seed, grid):
    random = np.random.default_rng(seed)
    region = Region(*random.integers(0, 10, 2).tolist(), *random.integers(30, 40, 2).tolist())
    backgrounds = np.float32(random.integers(0, 2000, (2, 40, 48)))
    fixed_mask, masks = random.random((40, 48)) < 0.1, random.random((3, 40, 48)) < 0.1
    thresholds = Thresholds(v_limits=(-3000.5, 0), scales=(2.0, -2.0))
    program = DeviceProgram(Preprocess(region), Estimate(apply_echo, False), Postprocess(grid))
    fields = program(SharedInputs(Corrections(fixed_mask, backgrounds), {}, thresholds), Pairs(*FRAMES, masks))

    kept = np.s_[..., region.top + grid // 2 : region.bottom : grid, region.left + grid // 2 : region.right : grid]
    masked = (fixed_mask | masks)[kept]
    u, v = np.where(masked, np.nan, np.maximum(FRAMES - backgrounds[:, None], 0)[kept])
    np.testing.assert_array_equal([fields.u, fields.v], [u, v])
    np.testing.assert_array_equal(fields.flags, Flag.MASKED * masked + Flag.OUT_OF_LIMITS * (2 * v > 3000.5))


def test_nothing_returns_to_the_host_between_the_stages_and_the_estimator_compiles_once():
    traced_dtypes = []

    def apply_and_record(params, frames_a, frames_b, mask):
        traced_dtypes.append(frames_a.dtype)
        return apply_echo(params, frames_a, frames_b, mask)

    for dtype, grid, corrections in (
        (np.uint8, 1, Corrections()),
        (np.uint16, 4, Corrections(None, FRAMES[:, 0])),
    ):
        program = DeviceProgram(
            Preprocess(Region(0, 0, 48, 40)), Estimate(apply_and_record, False), Postprocess(grid)
        )
        shared, pairs = jax.device_put((SharedInputs(corrections, {}, Thresholds()), Pairs(*FRAMES.astype(dtype))))
        with jax.transfer_guard("disallow"):
            assert program(shared, pairs).u.shape == (3, 40 // grid, 48 // grid)
    assert traced_dtypes == [np.float32]


def test_dewarping_is_scipys_cubic_spline():
    y, x = np.float32(np.random.default_rng(1).uniform(0, 39, (2, 40, 48)))
    dewarped = jax.jit(dewarp_frames)(DewarpMap(x, y, x < 0), FRAMES[0])
    expected = [ndimage.map_coordinates(np.float64(frame), [y, x], mode="mirror") for frame in FRAMES[0]]
    np.testing.assert_allclose(dewarped, expected, atol=4096 * 1e-3)
