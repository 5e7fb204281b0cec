"""Generate particle image pairs and their ground-truth fields on the device."""

import math
from dataclasses import dataclass, field
from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array

from uraft_jax.config.tables import Registry
from uraft_jax.contracts import Batch
from uraft_jax.data.camera import Camera, sample_seeding, simulate_camera
from uraft_jax.data.flows import Flow, RandomFlow
from uraft_jax.data.particles import Particles, render_pair
from uraft_jax.data.physical.mixture import FLOWS
from uraft_jax.errors import UraftError

_FFT_MULTIPLE = 8


@dataclass(frozen=True)
class Generator:
    """The source "generated"."""

    size: int = 96
    """The side length of the network's input crop, in pixels."""
    margin: int = 0
    """Additional pixels on every side, which a loss may sample when it warps."""
    flow: Annotated[Flow, Registry(FLOWS, default="random")] = field(default_factory=RandomFlow)
    """NaN marks a solid, which has no particles, a ground truth of 0 and a mask of 0."""
    particles: Particles = field(default_factory=Particles)
    camera: Camera = field(default_factory=Camera)
    curriculum_steps: int = 0
    """Displacements grow from a tenth to their full size over this many training steps."""

    def __post_init__(self) -> None:
        if self.size < 1 or self.margin < 0:
            raise UraftError(f"size must be >= 1 and margin >= 0; got size {self.size} and margin {self.margin}")

    def sample(self, key: Array, step: Array | int) -> Batch:
        """Generate one pair. This is a pure function, for `jax.vmap` and `jax.jit`.

        Args:
            key: The random key.
            step: The training step, for `curriculum_steps`.

        Returns:
            A `Batch` without a batch axis, with side length `size + 2 * margin`: frames from 0 to 1, the mask, and
            the displacement in pixels at the midpoint.
        """
        flow_key, seeding_key, particle_key, camera_key = jax.random.split(key, 4)
        side = self.size + 2 * self.margin
        influence_radius = self.flow.max_displacement / 2 + self.particles.diameter[1] / 2
        border = math.ceil(2 * influence_radius / _FFT_MULTIPLE) * _FFT_MULTIPLE // 2
        extent = side + 2 * border
        flow = self.flow(flow_key, extent, extent)
        is_fluid = ~jnp.isnan(flow[..., :1])
        flow = jnp.where(is_fluid, flow, 0)
        if self.curriculum_steps:
            flow *= jnp.minimum(0.1 + 0.9 * (step / self.curriculum_steps), 1.0)
        density = sample_seeding(seeding_key, self.camera, extent, extent) * is_fluid[..., 0]
        intensity = render_pair(particle_key, self.particles, flow, density, border)
        frame_a, frame_b = simulate_camera(camera_key, self.camera, intensity)[..., None]
        truth, mask = (array[border:-border, border:-border] for array in (flow, is_fluid.astype(jnp.float32)))
        return Batch(frame_a, frame_b, mask, truth, "midpoint", self.margin)
