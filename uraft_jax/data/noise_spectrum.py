"""Estimate the particle and noise spectra of a recording from aligned pairs, which have zero displacement."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from uraft_jax.data.pairs import Pair

_TILE_SIZE = 32
_MIN_SIGNAL_RATIO = 0.01  # relative to the noise; a smaller signal estimate is sampling error
_BLUR_SIGMA = 0.5  # pixels: keeps sharpened particles wide enough to interpolate
_LARGE_PARTICLE_CORRELATION = 0.9  # the correlation of adjacent pixels, for particles about 6 px across
_NOISE_FRACTION_THRESHOLD = 0.8
_WAVENUMBERS = 2 * np.pi * np.array(np.meshgrid(*[np.fft.fftfreq(_TILE_SIZE)] * 2))


def needs_prefilter(aligned_pairs: Sequence[Pair]) -> bool:
    """Return whether the particles are large, or the frame difference is dominated by background noise."""
    sum_power, difference_power = _sum_spectra(aligned_pairs)
    signal = sum_power - difference_power
    has_large_particles = (signal * np.cos(_WAVENUMBERS)).sum(
        (1, 2)
    ).max() > _LARGE_PARTICLE_CORRELATION * signal.sum()
    return bool(
        has_large_particles
        or np.mean([_estimate_noise_fraction(pair) for pair in aligned_pairs]) >= _NOISE_FRACTION_THRESHOLD
    )


def fit_matched_filter(aligned_pairs: Sequence[Pair]) -> np.ndarray | None:
    """Fit the filter that maximises the particles' signal-to-noise ratio.

    It weights each wavenumber as the maximum-likelihood delay estimator does (Knapp and Carter, 1976), so it
    sharpens large particles and suppresses correlated noise, such as stripes or coarse grain.

    Args:
        aligned_pairs: Pairs with zero displacement, at least 32 x 32 pixels.

    Returns:
        A (31, 31) float32 kernel, or None if the noise power is zero at any wavenumber.
    """
    sum_power, difference_power = _sum_spectra(aligned_pairs)
    if not difference_power.min() > 0:
        return None
    noise = 2 * difference_power
    signal = np.maximum(sum_power - difference_power, _MIN_SIGNAL_RATIO * noise)
    gain = np.sqrt(signal / (noise * (2 * signal + noise))) * np.exp(
        -np.square(_WAVENUMBERS).sum(0) * _BLUR_SIGMA**2 / 2
    )
    return np.fft.fftshift(np.fft.ifft2(gain / gain.max()).real)[1:, 1:].astype(np.float32)


def _estimate_noise_fraction(pair: Pair) -> float:
    """Return the mean squared frame difference in the background, divided by its mean over all pixels."""
    is_unmasked = np.ones(pair.frame_a.shape, bool) if pair.mask is None else ~pair.mask
    if not is_unmasked.any():
        return 1.0
    a, b = (frame / (frame[is_unmasked].std() + 1e-30) for frame in (pair.frame_a, pair.frame_b))
    squared_difference, laplacian_energy = (
        np.square(a - b)[is_unmasked],
        ndimage.uniform_filter(ndimage.laplace(a + b) ** 2)[is_unmasked],
    )
    return float(
        squared_difference[laplacian_energy <= np.median(laplacian_energy)].mean()
        / (squared_difference.mean() + 1e-30)
    )


def _sum_spectra(aligned_pairs: Sequence[Pair]) -> np.ndarray:
    return np.sum([_compute_pair_spectra(pair) for pair in aligned_pairs], 0)


def _compute_pair_spectra(pair: Pair) -> np.ndarray:
    """Return the (2, tile, tile) power spectra of the frames' sum and difference, summed over unmasked tiles."""
    mask = np.zeros(pair.frame_a.shape, bool) if pair.mask is None else pair.mask
    a, b, mask_tiles = (
        sliding_window_view(array, (_TILE_SIZE, _TILE_SIZE))[:: _TILE_SIZE // 2, :: _TILE_SIZE // 2]
        for array in (pair.frame_a, pair.frame_b, mask)
    )
    if not (is_unmasked := ~mask_tiles.any((2, 3))).any():
        return np.zeros((2, _TILE_SIZE, _TILE_SIZE))
    a, b = (tiles - tiles.mean((1, 2), keepdims=True) for tiles in (a[is_unmasked], b[is_unmasked]))
    a, b = (tiles / (tiles.std() + 1e-30) for tiles in (a, b))
    window = np.hanning(_TILE_SIZE + 2)[1:-1].astype(np.float32)
    return np.array(
        [np.square(abs(np.fft.fft2(array * np.outer(window, window)))).sum(0) for array in (a + b, a - b)]
    )
