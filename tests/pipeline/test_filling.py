import tracemalloc

import numpy as np
import pytest

from uraft_jax.pipeline import filling
from uraft_jax.pipeline.filling import fill_gaps
from uraft_jax.pipeline.labels import label_field
from uraft_jax.schema import Flag


def create_noise_with_gaps(shape, gap_fraction, masked_fraction=0.0):
    rng = np.random.default_rng(0)
    flags = np.where(
        rng.random(shape) < masked_fraction, Flag.MASKED, Flag.NO_PARTICLES * (rng.random(shape) < gap_fraction)
    )
    components = np.where(flags, np.nan, rng.normal(5, 1, (3, *shape))).astype(np.float32)
    return label_field(*components, flags.astype(np.uint8))


@pytest.mark.parametrize("batch_size", [1, 50, 10**6])
@pytest.mark.parametrize(("shape", "gap_fraction"), [((21, 24), 0.3), ((24, 21), 0.9), ((1, 40), 0.5)])
def test_values_are_those_of_a_dense_solver_however_patches_are_grouped(
    monkeypatch, batch_size, shape, gap_fraction
):
    monkeypatch.setattr(filling, "_BATCH_SIZE", batch_size)
    field = create_noise_with_gaps(shape, gap_fraction, masked_fraction=0.1)
    filled = fill_gaps(field, 64)
    gaps = filled["flags"].data & Flag.FILLED != 0
    points = np.argwhere(gaps | (field["flags"].data == 0))
    adjacency = np.abs(points[:, None] - points).sum(axis=-1) == 1
    laplacian, unknown = np.diag(adjacency.sum(axis=1)) - adjacency, gaps[*points.T]
    assert unknown.sum() > 10
    for name in "uv":
        rhs = -laplacian[unknown][:, ~unknown] @ field[name].data[*points[~unknown].T]
        np.testing.assert_allclose(
            filled[name].data[gaps], np.linalg.solve(laplacian[unknown][:, unknown], rhs), 1e-7
        )
        np.testing.assert_array_equal(filled[name].data[~gaps], field[name].data[~gaps])


def test_an_unflagged_nan_affects_no_other_patch():
    field = create_noise_with_gaps((20, 20), 0.3)
    field["flags"][:10] = 0
    assert np.isfinite(fill_gaps(field, 64).u).all()


@pytest.mark.parametrize(
    ("gap_fraction", "bytes_per_vector"), [(0.5, 40), (0.8, 100)], ids=["many patches", "one patch"]
)
def test_memory_is_a_few_times_that_of_the_field(monkeypatch, gap_fraction, bytes_per_vector):
    monkeypatch.setattr(filling, "_BATCH_SIZE", 2000)
    field = create_noise_with_gaps((300, 300), gap_fraction)
    tracemalloc.start()
    try:
        filled = fill_gaps(field, 64)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert np.isfinite(filled.u).all() and peak < bytes_per_vector * field.u.size


def test_a_third_component_and_a_scalar_are_filled_like_the_others():
    field = create_noise_with_gaps((20, 20), 0.3)
    filled = fill_gaps(field.assign(w=2 * field.u, p=field.v + 1), 64)
    np.testing.assert_allclose([filled.w, filled.p], [2 * filled.u, filled.v + 1], 1e-6)
    assert np.isfinite(filled.w).all()
