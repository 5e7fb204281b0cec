"""Measure how `uraft finetune` changes the AEE on synthetic recordings inside and outside the training range.

    uv run python benchmarks/finetuning.py [--cases inside striped] [--model compact]

Each recording has 8 pairs of 256 px, stored without ground truth. The error is the mean over 4 further pairs.
"""

import argparse
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np
from scipy import ndimage

import uraft_jax
from uraft_jax.data.camera import Camera
from uraft_jax.data.flows import RandomFlow
from uraft_jax.data.generator import Generator
from uraft_jax.data.particles import Particles
from uraft_jax.runtime.compilation import enable_compilation_cache

TUNING_PAIR_COUNT, TEST_PAIR_COUNT = 8, 4
BASE_GENERATOR = Generator(
    size=256,
    flow=RandomFlow(max_displacement=6, gradient=(0.08, 0.08), turbulent=1.0),
    particles=Particles(density=(0.05, 0.05), diameter=(3, 3), brightness=(0.5, 0.5), unpaired=(0.03, 0.03)),
    camera=Camera(noise=(0.01, 0.01), faults=0, obstacles=0),
)


def add_noise(frames: np.ndarray, sigma: float, strength: float) -> np.ndarray:
    """Add Gaussian noise of standard deviation `strength`, correlated over `sigma` px."""
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=frames.shape), sigma, axes=(-2, -1))
    return frames + strength * noise / noise.std()


def add_row_noise(frames: np.ndarray) -> np.ndarray:
    return frames + np.random.default_rng(0).normal(0, 0.1, (*frames.shape[:-1], 1))


CASES = {
    "inside": ("inside the range, particles 3 px across", lambda frames: frames),
    "tiny": ("inside the range, particles 1.5 px across", lambda frames: frames),
    "dim": ("inside the range, noise of 6%", lambda frames: add_noise(frames, 0, 0.06).clip(0, 1)),
    "tiny-dim": ("the same with particles 1.5 px across", lambda frames: add_noise(frames, 0, 0.06).clip(0, 1)),
    "defocused": (
        "particles 12 px across",
        lambda frames: add_noise(ndimage.gaussian_filter(frames, 2.9, axes=(-2, -1)), 0, 0.003),
    ),
    "streaked": (
        "particles 3 x 12 px",
        lambda frames: add_noise(ndimage.gaussian_filter1d(frames, 2.9), 0, 0.003),
    ),
    "grainy": ("spatially correlated intensifier noise", lambda frames: add_noise(frames, 1.2, 0.05)),
    "striped": ("noise along the sensor's rows", add_row_noise),
    "tiny-striped": ("the same with particles 1.5 px across", add_row_noise),
    "noisy": ("white noise of 20% of full scale", lambda frames: add_noise(frames, 0, 0.2)),
    "shadowgraph": ("dark particles on a bright background", lambda frames: 1 - frames),
}


@cache
def generate_pairs(diameter: float) -> tuple[np.ndarray, np.ndarray]:
    """Generate frames (pair, 2, y, x) and their ground-truth displacements (pair, y, x, 2)."""
    particles = replace(BASE_GENERATOR.particles, diameter=(diameter, diameter))
    sample = jax.jit(replace(BASE_GENERATOR, particles=particles).sample)
    keys = jax.random.split(jax.random.key(0), TUNING_PAIR_COUNT + TEST_PAIR_COUNT)
    pairs = [jax.device_get(sample(key, 0)) for key in keys]
    frames = np.array([(pair.frame_a, pair.frame_b) for pair in pairs])[..., 0]
    return frames, np.array([pair.flow for pair in pairs])


def measure_aee(model: str | Path, frames: np.ndarray, truths: np.ndarray) -> float:
    """Measure the average endpoint error of `model` in px. A NaN vector counts as zero displacement."""
    fields = [uraft_jax.estimate(a, b, model) for a, b in frames]
    flows = np.nan_to_num([np.stack([field.u, field.v], -1) for field in fields])
    return float(np.linalg.norm(flows - truths, axis=-1).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--model", default="compact")
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    args = parser.parse_args()
    enable_compilation_cache()
    print(
        "| Recording | Held-out error | Kept | AEE before (px) | AEE after (px) | Change | Time (s) |\n"
        + "|---" * 7
        + "|"
    )
    for case in args.cases:
        name, degrade = CASES[case]
        clean_frames, truths = generate_pairs(1.5 if case.startswith("tiny") else 3.0)
        frames = np.float32(degrade(clean_frames))
        with TemporaryDirectory() as directory:
            for pair_index, frame_index in np.ndindex(TUNING_PAIR_COUNT, 2):
                np.save(Path(directory, f"{pair_index}{'ab'[frame_index]}.npy"), frames[pair_index, frame_index])
            tuned_path, start = Path(directory, "tuned.safetensors"), time.perf_counter()
            result = uraft_jax.finetune(
                directory, tuned_path, args.model, overrides=args.overrides, progress=False
            )
            seconds = time.perf_counter() - start
            before, after = (
                measure_aee(model, frames[TUNING_PAIR_COUNT:], truths[TUNING_PAIR_COUNT:])
                for model in (args.model, tuned_path)
            )
        validation_change = "not tuned" if result.before is None else f"{result.after / result.before - 1:+.0%}"
        cells = [name, validation_change, "tuned" if result.improved else "original"]
        cells += [f"{before:.3f}", f"{after:.3f}", f"{after / before - 1:+.0%}", f"{seconds:.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
