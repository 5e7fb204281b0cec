import jax
import jax.numpy as jnp
import numpy as np
import pytest

from uraft_jax.ops.halfway import (
    compute_rigid_residual,
    compute_splines,
    estimate_particle_covariance,
    estimate_particle_variance,
    warp_to_midpoint,
)

SIZE, SIGMA = 48, 1.2
GRID = np.stack(np.mgrid[:SIZE, :SIZE][::-1], -1) - SIZE / 2


@jax.jit
def compute_residuals(frames, flow):
    aligned = warp_to_midpoint(*compute_splines(frames), flow)
    variance = estimate_particle_variance(aligned)
    return variance.squeeze(), aligned.b - aligned.a, compute_rigid_residual(aligned, flow, variance)


def render_rigid_pair(gradient, covariance=((SIGMA**2, 0), (0, SIGMA**2)), spacing=8):
    """Render particles that move with a linear flow, and return the frames and that flow."""
    centres = GRID[spacing // 2 :: spacing, spacing // 2 :: spacing].reshape(-1, 2)
    centres = centres + np.random.default_rng(0).uniform(-0.5, 0.5, centres.shape)
    displacements = centres @ np.transpose(gradient)
    offsets = (GRID[:, :, None] - centres - time * displacements for time in (-0.5, 0.5))
    squares = ((offset @ np.linalg.inv(covariance) * offset).sum(-1) for offset in offsets)
    frames = [np.exp(-square / 2).sum(-1, keepdims=True) for square in squares]
    return jnp.float32(frames), jnp.float32(GRID @ np.transpose(gradient)).transpose(2, 0, 1)[None]


@pytest.mark.parametrize("gradient", [[[0.1, 0], [0, -0.1]], [[0, 0.15], [0, 0]], [[0.06, 0], [0, 0.06]]])
def test_allowing_for_rigid_particles_removes_most_of_the_residual_at_the_true_flow(gradient):
    variance, plain, rigid = compute_residuals(*render_rigid_pair(gradient))
    assert variance == pytest.approx(SIGMA**2, rel=0.15)
    assert rigid[0, 6:-6, 6:-6].std() < 0.3 * plain[0, 8:-8, 8:-8].std()


@pytest.mark.parametrize("covariance", [[[6, 0], [0, 1.5]], [[4, -2], [-2, 3]]], ids=["horizontal", "oblique"])
def test_streaks_need_their_covariance(covariance):
    @jax.jit
    def compute_streak_residual(frames, flow):
        aligned = warp_to_midpoint(*compute_splines(frames), flow)
        estimate = estimate_particle_covariance(aligned)
        return jnp.ravel(jnp.array(estimate)), compute_rigid_residual(aligned, flow, estimate)

    pair = render_rigid_pair([[0.05, 0.08], [-0.06, -0.05]], covariance, spacing=16)
    (xx, yy, xy), streak_residual = compute_streak_residual(*pair)
    np.testing.assert_allclose([[xx, xy], [xy, yy]], covariance, atol=0.3)
    assert streak_residual.std() < 0.25 * compute_residuals(*pair)[2].std()
