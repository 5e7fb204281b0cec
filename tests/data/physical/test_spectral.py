import jax
import numpy as np
import pytest

from uraft_jax.data.physical import bank as bank_module
from uraft_jax.data.physical.bank import Bank, load_bank
from uraft_jax.data.physical.periodic import build_periodic_spline, sample_eddy_stream
from uraft_jax.data.physical.spectral import advance_scalar, sample_initial_condition

SMALL_BANK = Bank(resolution=32, runs=2, snapshots=2)


def compute_wavenumber(size):
    return np.hypot(*np.meshgrid(*[np.fft.fftfreq(size, 1 / size)] * 2))


def fit_energy_slope(streams, first, last):
    k = compute_wavenumber(streams.shape[-1])
    energy = np.bincount(k.round().astype(int).ravel(), (np.abs(np.fft.fft2(streams) * k) ** 2).mean(0).ravel())
    return np.polyfit(np.log(np.arange(first, last)), np.log(energy[first:last]), 1)[0]


@pytest.mark.parametrize("order", [1, 2], ids=["SQG", "Euler"])
def test_without_damping_both_invariants_are_conserved_while_the_flow_changes(order):
    start = sample_initial_condition(np.random.default_rng(0), 32, order, peak_wavenumber=2.0)
    before, after = (np.fft.irfft2(advance_scalar(start, time, order, damping=0.0)) for time in (0.0, 1.0))

    def compute_invariants(scalar):
        power = np.abs(np.fft.fft2(scalar)) ** 2
        return power.sum(), (power / np.maximum(compute_wavenumber(32), 1) ** order).sum()

    np.testing.assert_allclose(compute_invariants(after), compute_invariants(before), rtol=2e-3)
    assert (after - before).std() > 0.3 * before.std()


@pytest.mark.parametrize("order", [1, 2], ids=["SQG", "Euler"])
def test_two_mode_interaction_matches_the_analytic_tendency(order):
    x, y = np.meshgrid(*[np.arange(32) * 2 * np.pi / 32] * 2)
    scalar = np.cos(x) + 2**order * np.cos(2 * y)  # psi = cos x + cos 2y
    later = np.fft.irfft2(advance_scalar(np.complex64(np.fft.rfft2(scalar)), 0.002, order, damping=0.0))
    np.testing.assert_allclose((later - scalar) / 0.002, 2 * (2**order - 1) * np.sin(x) * np.sin(2 * y), atol=0.05)


@pytest.mark.slow
def test_spectra_are_those_of_decaying_turbulence():
    # Forced theory gives -5/3 and -3. Decaying flow forms vortices, and is known to be up to about 1 steeper.
    sqg, euler = (fit_energy_slope(load_bank(Bank(), order, "test"), 8, 45) for order in (1, 2))
    assert -2.7 < sqg < -5 / 3
    assert -4 < euler < -3


def test_bank_is_deterministic_and_cached_with_an_independent_test_split(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    load = load_bank.__wrapped__
    train, test = load(SMALL_BANK, 2, "train"), load(SMALL_BANK, 2, "test")
    assert train.shape == (4, 32, 32) and test.shape == (2, 32, 32)
    assert np.abs(np.corrcoef(train.reshape(4, -1), test.reshape(2, -1))[:4, 4:]).max() < 0.7

    (stored,) = tmp_path.rglob("*train*.npy")
    stored.write_bytes(stored.read_bytes()[:500])
    np.testing.assert_array_equal(load(SMALL_BANK, 2, "train"), train)
    monkeypatch.setattr(bank_module, "_solve_run", None)
    np.testing.assert_array_equal(load(SMALL_BANK, 2, "train"), train)


def test_spline_interpolates_across_the_periodic_boundary():
    def evaluate_wave(x, y):
        return np.sin(2 * np.pi * (2 * x - y))

    table = np.float32(evaluate_wave(*np.meshgrid(*[np.arange(32) / 32] * 2)))
    x, y = np.float32(np.random.default_rng(0).uniform(-2, 2, (2, 500)))
    spline = jax.jit(lambda: build_periodic_spline(jax.numpy.fft.rfft2(table))(x, y))
    np.testing.assert_allclose(spline(), evaluate_wave(x, y), atol=2e-4)


def test_random_eddies_have_unit_speed_and_roughly_kolmogorovs_slope():
    x, y = np.float32(np.meshgrid(*[np.arange(128) / 128] * 2))
    sample_stream = jax.jit(lambda key: sample_eddy_stream(key)(x, y))
    streams = np.stack([sample_stream(jax.random.key(seed)) for seed in range(16)])
    speed = (
        np.sqrt((np.abs(np.fft.fft2(streams) * 2 * np.pi * compute_wavenumber(128)) ** 2).mean((0, 1, 2))) / 128
    )
    assert speed == pytest.approx(1, abs=0.06)
    assert fit_energy_slope(streams, 7, 16) == pytest.approx(-5 / 3, abs=0.4)
