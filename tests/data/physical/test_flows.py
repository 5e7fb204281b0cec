from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, ndimage

from uraft_jax.data.physical.bank import Bank
from uraft_jax.data.physical.mixture import FLOWS, Mixture, Part
from uraft_jax.data.physical.pathlines import integrate_displacement
from uraft_jax.data.physical.profiles import build_turbulent_profile, solve_blasius
from uraft_jax.data.random_scalars import ScalarSampler

KEYS = jax.random.split(jax.random.key(0), 6)
STREAMWISE = np.linspace(-1, 6, 40, dtype=np.float32)
ANGLES = np.linspace(0, 2 * np.pi, 40, dtype=np.float32)
FLOOR, CEILING = (STREAMWISE, 0 * STREAMWISE), (STREAMWISE, 0 * STREAMWISE + 2)
SURFACES = {
    "laminar-layer": [FLOOR],
    "turbulent-layer": [FLOOR],
    "channel": [FLOOR, CEILING],
    "backstep": [
        (abs(STREAMWISE), 0 * STREAMWISE),
        CEILING,
        (-abs(STREAMWISE), 0 * STREAMWISE + 1),
        (0 * ANGLES + 1e-4, ANGLES / 7),
    ],
    "cylinder": [(np.cos(ANGLES), np.sin(ANGLES))],
}


def compute_scene_velocity(scene, x, y):
    d_dx, d_dy = jax.grad(lambda x, y: scene.stream(x, y).sum(), (0, 1))(x, y)
    return d_dy, -d_dx


@pytest.mark.parametrize("kind", SURFACES)
def test_velocity_is_zero_on_surfaces(kind):
    x, y = np.concatenate(SURFACES[kind], axis=1)

    @jax.jit
    def compute_speeds(key):
        scene = FLOWS[kind]().scene(key, ScalarSampler(key))
        return jnp.hypot(*compute_scene_velocity(scene, np.append(x, x[0] + 1), np.append(y, np.float32(1.6))))

    for key in KEYS:
        *on_surfaces, free_stream = np.asarray(compute_speeds(key))
        assert np.max(on_surfaces) < 0.005 and free_stream > 0.1


def test_wavy_floor_has_no_slip_and_reverse_flow_behind_its_crests():
    x, y = np.float32(np.meshgrid(np.linspace(0, 3, 60), np.linspace(0, 0.5, 2000)))

    @jax.jit
    def evaluate_scene(key):
        scene = FLOWS["wavy-channel"]().scene(key, ScalarSampler(key))
        return *compute_scene_velocity(scene, x, y), scene.solid(x, y)

    u, v, solid = map(np.asarray, evaluate_scene(KEYS[0]))
    floor = solid.sum(0)
    assert np.ptp(floor) > 500
    assert np.hypot(u, v)[floor, np.arange(60)].max() < 0.01
    assert u[~solid].min() < -0.02


@pytest.mark.parametrize(
    "kind",
    ["cylinder", "sqg"]
    + [
        pytest.param(kind, marks=pytest.mark.slow)
        for kind in ("backstep", "channel", "turbulence", "laminar-layer", "turbulent-layer", "wavy-channel")
    ],
)
def test_rotated_and_mirrored_flows_are_divergence_free_and_bounded(kind):
    bank = {"bank": Bank(32, 1, 1)} if kind in ("turbulence", "sqg") else {}
    flow = FLOWS[kind](max_displacement=4.0, speed=(1.0, 1.0), view=(400.0, 400.0), **bank)
    sample_velocity = jax.jit(lambda key: flow.sample_velocity(key, 380, 400))
    for key in KEYS:
        velocity, solid = map(np.asarray, sample_velocity(key))
        (u_y, v_y), (u_x, v_x) = np.moveaxis(np.gradient(velocity, axis=(0, 1)), -1, 1)
        interior = ndimage.binary_erosion(~solid[..., 0], iterations=2)
        assert (u_x + v_y)[interior].std() < 0.03 * (v_x - u_y)[interior].std()
        assert 2 < np.linalg.norm(velocity, axis=-1).max() < 4.001
        assert not velocity[solid[..., 0]].any()


def test_laminar_profile_has_blasius_thicknesses():
    height = np.linspace(0, 3, 3001, dtype=np.float32)
    speed, eta = np.asarray(jax.jit(jax.vmap(jax.grad(solve_blasius())))(height)), 4.91 * height
    assert np.trapezoid(1 - speed, eta) == pytest.approx(1.7208, abs=2e-3)
    assert np.trapezoid(speed * (1 - speed), eta) == pytest.approx(0.6641, abs=2e-3)


def test_turbulent_profile_has_a_viscous_and_a_logarithmic_layer():
    flux, friction = build_turbulent_profile(1000.0, wake=0.0)
    y_plus = np.float32([1, 60])
    speeds = jax.jit(jax.vmap(jax.grad(flux)))(y_plus / 1000) / friction
    np.testing.assert_allclose(speeds, [1, np.log(60) / 0.41 + 5.5], rtol=0.03)


def test_displacements_are_chords_of_the_pathlines_that_scipy_integrates():
    def compute_velocity(position):
        x, y = position[0] - 32, position[1] - 32
        return np.stack([-y, x]) * 0.6 / (1 + (x**2 + y**2) / 15**2)

    grid = np.mgrid[:64, :64][::-1]
    straight = np.moveaxis(compute_velocity(grid), 0, -1)
    curved = np.asarray(jax.jit(integrate_displacement)(np.float32(straight)))
    for y, x in [(32, 44), (25, 30), (45, 45)]:
        midpoint, displacement = np.array([x, y]), curved[y, x]
        path = integrate.solve_ivp(
            lambda _, position: compute_velocity(position), (0, 1), midpoint - displacement / 2, rtol=1e-8
        )
        np.testing.assert_allclose(path.y[:, -1], midpoint + displacement / 2, atol=0.012)
    assert np.abs(curved - straight).max() > 3 * 0.012  # straight-line displacements would fail


@dataclass(frozen=True)
class Drift:
    max_displacement: float

    def __call__(self, key, height, width):
        return jnp.full((height, width, 2), self.max_displacement / 2)


def test_mixture_samples_its_parts_in_proportion_to_their_weights():
    mixture = Mixture((Part(Drift(2.0), 3), Part(Drift(4.0), 1), Part(Drift(6.0), 0)))
    fields = jax.jit(jax.vmap(lambda key: mixture(key, 2, 3)))(jax.random.split(KEYS[0], 2000))
    np.testing.assert_allclose(np.bincount(np.int32(fields[:, 0, 0, 0])) / 2000, [0, 0.75, 0.25], atol=0.03)
    assert mixture.max_displacement == 6
