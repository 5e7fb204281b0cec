"""`truncate_gradient=False` against central differences, and on frames without texture."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from uraft_jax.models.compact.network import Compact
from uraft_jax.models.raft.network import Raft32

NETWORKS = {
    "compact": Compact(
        width=4,
        search=4,
        track_iterations=(0, 1),
        fit_iterations=1,
        solver_iterations=2,
        prefilter=3,
        uncertainty=True,
    ),
    "raft32": Raft32((4,), 4, 4, 4, (4, 4), (4, 4), 4, 4, radius=1, levels=2, iterations=2),
}
TEXTURE = np.float32(ndimage.gaussian_filter(np.random.default_rng(0).random((1, 16, 160, 1)), (0, 1, 1, 0)))
FRAMES = np.stack([TEXTURE, np.roll(TEXTURE, 1, 2)])


@cache
def sample_variables(name):
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(NETWORKS[name].init, jax.random.key(0), *FRAMES)
    variables = jax.tree.map(lambda leaf: np.float32(rng.normal(0, 0.2, leaf.shape)), shapes)
    if name == "compact":
        variables["params"]["prefilter"] = np.pad(np.ones((1, 1), np.float32), 1)
    return variables


def compute_loss(network, variables, frames):
    prediction = network.apply(variables, *frames, truncate_gradient=False)
    return jnp.sin(prediction.flow).mean() + (
        prediction.uncertainty.mean() if prediction.uncertainty is not None else 0
    )


@pytest.mark.parametrize("name", NETWORKS)
def test_the_gradient_matches_central_differences(name):
    """Along a random direction for the frames, and one for the parameters of each top-level module."""
    rng, step_size = np.random.default_rng(2), 1e-7
    inputs = jax.tree.map(np.float64, sample_variables(name)["params"] | {"frames": FRAMES})

    @jax.jit
    @jax.value_and_grad
    def evaluate(inputs):
        params = {key: value for key, value in inputs.items() if key != "frames"}
        return compute_loss(NETWORKS[name], {"params": params}, inputs["frames"])

    def evaluate_offset(key, direction, distance):
        return evaluate(inputs | {key: jax.tree.map(lambda x, dx: x + distance * dx, inputs[key], direction)})[0]

    with jax.enable_x64():
        _, gradients = evaluate(inputs)
        for key, value in inputs.items():
            direction = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), value)
            slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradients[key], direction)))
            difference = evaluate_offset(key, direction, step_size) - evaluate_offset(key, direction, -step_size)
            assert abs(slope) > 1e-4, key
            assert slope == pytest.approx(float(difference) / (2 * step_size), rel=1e-3), key


@pytest.mark.parametrize("name", NETWORKS)
def test_the_gradient_is_finite_on_black_and_constant_regions(name):
    # The region is wider than the contrast filters, so the local variance is exactly zero within it. The
    # prefilter's rounding errors would hide that.
    network = NETWORKS[name].clone(prefilter=0) if name == "compact" else NETWORKS[name]
    compute_gradients = jax.jit(jax.grad(lambda *arguments: compute_loss(network, *arguments), (0, 1)))
    for intensity in (0.0, 1.0):
        for width in (140, 160):
            frames = FRAMES.copy()
            frames[..., :width, :] = intensity
            gradients = compute_gradients(sample_variables(name), frames)
            assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients)), (intensity, width)
