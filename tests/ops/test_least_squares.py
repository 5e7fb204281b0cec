import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads

from uraft_jax.models.compact.stencils import DIVERGENCE, IDENTITY, QUADRANTS, build_difference_stencil
from uraft_jax.ops.least_squares import QuadraticTerm, apply_stencil, build_interior_mask, solve_least_squares

HEIGHT, WIDTH = 7, 9


def sample_terms(seed):
    rng = np.random.default_rng(seed)
    terms = []
    for stencil in (IDENTITY, QUADRANTS[1], DIVERGENCE, build_difference_stencil(2, -2, 3)):
        inside = 1 if stencil is QUADRANTS[1] else np.asarray(build_interior_mask(stencil, HEIGHT, WIDTH))
        weight = rng.uniform(0.5, 1, (1, 2, HEIGHT, WIDTH)) * inside
        off_diagonal = rng.uniform(-0.4, 0.4, (1, 1, HEIGHT, WIDTH)) * inside
        rhs = rng.normal(size=weight.shape) * inside
        terms.append(QuadraticTerm(stencil, *map(jnp.float32, (weight, off_diagonal, rhs))))
    return terms


def solve_densely(terms):
    hessian, rhs = np.zeros((2 * HEIGHT * WIDTH,) * 2), np.zeros(2 * HEIGHT * WIDTH)
    for term in jax.device_get(terms):
        for y, x in np.ndindex(HEIGHT, WIDTH):
            rows = np.zeros((2, 2, HEIGHT, WIDTH))
            for dy, dx, u, v in term.stencil:
                if 0 <= y + dy < HEIGHT and 0 <= x + dx < WIDTH:
                    rows[:, :, y + dy, x + dx] = np.diag([u, v])
            rows = rows.reshape(2, -1)
            weight = np.diag(term.diagonal[0, :, y, x]) + term.off_diagonal[0, 0, y, x] * (1 - np.eye(2))
            hessian += rows.T @ weight @ rows
            rhs += rows.T @ term.rhs[0, :, y, x]
    return np.linalg.solve(hessian, rhs).reshape(1, 2, HEIGHT, WIDTH)


def test_the_solver_reaches_the_dense_solution():
    terms = sample_terms(0)
    np.testing.assert_allclose(jax.jit(lambda: solve_least_squares(terms, 60))(), solve_densely(terms), atol=1e-4)


def test_the_solvers_gradient_matches_finite_differences():
    stencils, arrays = zip(*((term[0], term[1:]) for term in sample_terms(1)), strict=True)
    solve = jax.jit(
        lambda arrays: solve_least_squares(
            [QuadraticTerm(s, *a) for s, a in zip(stencils, arrays, strict=True)], 3
        )
    )
    check_grads(solve, (arrays,), order=1, modes=["rev"], eps=1e-3, atol=2e-2, rtol=2e-2)


def test_the_divergence_stencil_is_exact_for_a_linear_field():
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    field = jnp.float32([[0.3 * x - y, 2 * x + 0.5 * y]])
    np.testing.assert_allclose(apply_stencil(DIVERGENCE, field).sum(1)[0, 1:-1, 1:-1], 0.8, atol=1e-5)
