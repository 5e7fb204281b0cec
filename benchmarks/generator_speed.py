"""Time the particle generator against SynthPix at the same size, density and particle diameter.

    uv run --with synthpix python benchmarks/generator_speed.py [--sizes 256 512 1024] [--density 0.05]

Both start from a given flow on the device, sample particles, move them, render two frames and add Gaussian noise,
in one compiled call. SynthPix reads its flows from files, so the row that also samples a random flow has no peer.
The rendering error is the largest deviation from the analytic Gaussian, as a fraction of the peak intensity.
Exits 1 if the required ratio is missed.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scenes import Scene, create_eddy_flow
from synthpix.data_generate import generate_images_from_flow
from synthpix.generate import img_gen_from_data
from synthpix.types import ImageGenerationSpecification
from targets import SYNTHPIX_TARGET, print_report

from uraft_jax.benchmark.machine import describe_machine
from uraft_jax.benchmark.tables import format_markdown_table
from uraft_jax.benchmark.timing import TimeSummary, time_interleaved
from uraft_jax.data.camera import Camera, simulate_camera
from uraft_jax.data.generator import Generator
from uraft_jax.data.particles import Particles, render_pair, render_particles
from uraft_jax.runtime.compilation import enable_compilation_cache

BORDER = 8  # px of padding around the frames, from which particles enter
PEAK_INTENSITY = 0.5
SYNTHPIX_DIAMETER_FACTOR = 0.5  # its diameter is two sigma of the Gaussian, and ours is four
OURS, OURS_WITH_FLOW, SYNTHPIX = "uraft", "uraft, with a random flow", "SynthPix"


def create_fixed_settings(scene: Scene) -> tuple[Particles, Camera]:
    zero_range, ranges = (0.0, 0.0), ((value, value) for value in (scene.density, scene.diameter))
    particles = Particles(
        *ranges,
        zero_range,
        (PEAK_INTENSITY, PEAK_INTENSITY),
        sheet_depth=zero_range,
        out_of_plane=zero_range,
        unpaired=zero_range,
    )
    return particles, Camera(noise=(scene.noise, scene.noise), faults=0, obstacles=0)


def generate_our_pairs(scene: Scene, keys: Array, flows: Array) -> Array:
    """Generate (batch, 2, y, x) intensities from 0 to 1 for the given `flows`."""
    particles, camera = create_fixed_settings(scene)

    def generate_pair(key: Array, flow: Array) -> Array:
        particle_key, camera_key = jax.random.split(key)
        return simulate_camera(
            camera_key, camera, render_pair(particle_key, particles, flow, jnp.ones(flow.shape[:2]), BORDER)
        )

    return jax.vmap(generate_pair)(keys, flows)


def generate_pairs_and_flows(scene: Scene, keys: Array, flows: Array) -> tuple[Array, Array]:
    """Generate frames A and B with random flows, as training does. `flows` gives only the size."""
    particles, camera = create_fixed_settings(scene)
    generator = Generator(size=flows.shape[1] - 2 * BORDER, particles=particles, camera=camera)
    batch = jax.vmap(generator.sample, (0, None))(keys, 0)
    return batch.frame_a, batch.frame_b


def generate_synthpix_pairs(scene: Scene, keys: Array, flows: Array) -> tuple[Array, Array]:
    """Generate frames A and B, each (batch, y, x) with intensities from 0 to 255."""
    specification = ImageGenerationSpecification(
        batch_size=len(flows),
        image_shape=(flows.shape[1] - 2 * BORDER,) * 2,
        img_offset=(BORDER, BORDER),
        seeding_density_range=(scene.density,) * 2,
        p_hide_img1=0.0,
        p_hide_img2=0.0,
        diameter_ranges=[(SYNTHPIX_DIAMETER_FACTOR * scene.diameter,) * 2],
        intensity_ranges=[(255 * PEAK_INTENSITY,) * 2],
        rho_ranges=[(0.0, 0.0)],
        noise_gaussian_std=255 * scene.noise,
    )
    return generate_images_from_flow(jax.random.key_data(keys), flows, specification, flows.shape[1:3])[:2]


def measure_rendering_errors(scene: Scene, size: int) -> dict[str, float]:
    """Measure each renderer's largest error for 20 particles of unit peak in the central half of a frame."""
    y, x = np.random.default_rng(0).uniform(size / 4, 3 * size / 4, (2, 20))
    rows, columns = np.mgrid[:size, :size]
    squared_distances = (
        (columns - particle_x) ** 2 + (rows - particle_y) ** 2 for particle_y, particle_x in zip(y, x, strict=True)
    )
    exact = sum(np.exp(-8 * squared_distance / scene.diameter**2) for squared_distance in squared_distances)
    ours = partial(render_particles, height=size, width=size, radius=create_fixed_settings(scene)[0].radius)
    theirs = partial(
        img_gen_from_data, image_shape=(size, size), max_diameter=SYNTHPIX_DIAMETER_FACTOR * scene.diameter
    )
    frames = {
        OURS: jax.jit(ours)(x, y, np.full(20, scene.diameter), np.ones(20)),
        SYNTHPIX: jax.jit(theirs)(np.stack([y, x], -1), intensities=np.ones(20)),
    }
    return {name: float(np.abs(frame - exact).max()) for name, frame in frames.items()}


def compare_generators(
    scene: Scene, size: int, batch: int, rounds: int, clock: Callable[[], float]
) -> list[dict[str, str]]:
    pixels = np.arange(size + 2 * BORDER)
    flows = jnp.stack([create_eddy_flow(BORDER, seed)(pixels[None], pixels[:, None]) for seed in range(batch)])
    keys = jax.random.split(jax.random.key(0), batch)
    generators = {
        OURS: generate_our_pairs,
        OURS_WITH_FLOW: generate_pairs_and_flows,
        SYNTHPIX: generate_synthpix_pairs,
    }
    calls = {
        name: partial(jax.jit(partial(generate, scene)), keys, flows) for name, generate in generators.items()
    }
    mean_intensity = {name: np.mean(call()) / (255 if name == SYNTHPIX else 1) for name, call in calls.items()}
    summaries = {
        name: TimeSummary.from_seconds(seconds) for name, seconds in time_interleaved(calls, rounds, clock).items()
    }
    errors = measure_rendering_errors(scene, size)
    rows = [
        {"Size (px)": f"{size} x {size}", "Generator": name}
        | summary.format_cells()
        | {
            "Pairs/s": f"{batch / summary.median:.0f}",
            "Mean intensity": f"{mean_intensity[name]:.3f}",
            "Rendering error": f"{errors.get(name, errors[OURS]):.2%}",
            "Time / ours": f"{summary.median / summaries[OURS].median:.2f}",
        }
        for name, summary in summaries.items()
    ]
    rows[-1]["Status"] = SYNTHPIX_TARGET.format_status(summaries[SYNTHPIX].median / summaries[OURS].median)
    return rows


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--sizes", nargs="+", type=int, default=[256, 1024], help="frame sides in px (default: 256 1024)"
    )
    parser.add_argument(
        "--density", type=float, default=Scene().density, help="particles per pixel (default: %(default)s)"
    )
    parser.add_argument(
        "--diameter",
        type=float,
        default=Scene().diameter,
        help="particle image diameter in px, at 1/e^2 (default: %(default)s)",
    )
    parser.add_argument("--batch", type=int, default=4, help="pairs per call (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=7, help="timed calls per generator (default: %(default)s)")
    parser.add_argument(
        "--cpu-time", action="store_true", help="measure CPU time, for a loaded machine; pin to one core"
    )
    args = parser.parse_args(argv)
    if not min(*args.sizes, args.density, args.diameter, args.batch, args.rounds) > 0:
        parser.error("--sizes, --density, --diameter, --batch and --rounds must be positive")
    enable_compilation_cache()
    scene, clock = Scene(args.density, args.diameter), time.process_time if args.cpu_time else time.perf_counter
    rows = [row for size in args.sizes for row in compare_generators(scene, size, args.batch, args.rounds, clock)]
    setup = f"{scene.density:g} particles per pixel of {scene.diameter:g} px, {args.batch} pairs per call"
    machine = f"{describe_machine('synthpix')}; {'CPU' if args.cpu_time else 'wall'} time"
    return print_report(f"{machine}; {setup}\n\n{format_markdown_table(rows)}")


if __name__ == "__main__":
    sys.exit(main())
