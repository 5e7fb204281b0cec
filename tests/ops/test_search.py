import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from uraft_jax.ops.search import build_cost_volume, search_displacement

jitted_search = jax.jit(lambda a, b: search_displacement(a, b, 4, 8))


def test_the_volume_matches_a_naive_loop():
    a, b = np.float32(np.random.default_rng(0).normal(size=(2, 8, 12)))
    volume = jax.jit(lambda a, b: build_cost_volume(a, b, 2, 4, jnp.multiply))(
        a[None, ..., None], b[None, ..., None]
    )
    a, b = np.pad(a, 2), np.pad(b, 2)
    for index, (dy, dx) in enumerate(np.array(list(np.ndindex(5, 5))) - 2):
        up, left = -dy // 2, -dx // 2
        product = np.roll(a, (-up, -left), (0, 1)) * np.roll(b, (-up - dy, -left - dx), (0, 1))
        np.testing.assert_allclose(
            volume[0, index], product[2:-2, 2:-2].reshape(2, 4, 3, 4).mean((1, 3)), atol=1e-5
        )


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(-4, 4), st.integers(-4, 4))
def test_any_displacement_within_the_radius_is_found(dx, dy):
    a = np.float32(np.random.default_rng(1).normal(size=(1, 32, 40, 1)))
    flow = jitted_search(a, np.roll(a, (dy, dx), (1, 2)))
    np.testing.assert_allclose(np.moveaxis(np.asarray(flow), 1, -1) - [dx, dy], 0, atol=0.05)


def test_a_faint_pattern_is_found_by_the_wider_window_and_a_clear_one_keeps_its_own_displacement():
    rng = np.random.default_rng(2)
    pattern, noise_a, noise_b = np.float32(rng.normal(size=(3, 1, 96, 96, 1)))
    a, b = 0.38 * pattern + noise_a, 0.38 * np.roll(pattern, 3, 2) + noise_b
    a[:, :24, :24], b[:, :24, :24] = pattern[:, :24, :24], np.roll(pattern, -5, 1)[:, :24, :24]
    flow = np.asarray(jax.jit(lambda a, b: search_displacement(a, b, 8, 8))(a, b))[0].transpose(1, 2, 0)
    assert (np.abs(flow[6:] - [3, 0]).max(-1) < 0.5).mean() > 0.9
    np.testing.assert_allclose(flow[:2, :2] - [0, -5], 0, atol=0.1)
