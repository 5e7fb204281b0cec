"""Particle images rendered in NumPy, independently of the package's generator."""

import numpy as np


def render_pair(displace, shape, seed=0):
    """Render (2, y, x) uint8 frames of Gaussian particles with the midpoint displacement `displace(x, y)`."""
    random, (height, width) = np.random.default_rng(seed), shape
    count = int(0.05 * (width + 20) * (height + 20))
    x, y = random.uniform(-10, width + 10, count), random.uniform(-10, height + 10, count)
    intensity = random.uniform(100, 200, count)
    u, v = displace(x, y)

    def compute_profiles(length, centres):
        return np.exp(-0.5 * ((np.arange(length)[:, None] - centres) / 0.7) ** 2)

    frames = [
        (intensity * compute_profiles(height, y + time * v)) @ compute_profiles(width, x + time * u).T
        for time in (-0.5, 0.5)
    ]
    return np.clip(frames, 0, 255).round().astype(np.uint8)


def render_batch(displacements, shape):
    """Render `frames_a` and `frames_b`, (batch, y, x), with a uniform displacement (u, v) for each pair."""
    pairs = [render_pair(lambda x, y, each=each: each, shape, seed) for seed, each in enumerate(displacements)]
    return np.stack(pairs, 1)
