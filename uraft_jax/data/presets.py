"""Generated substitutes for the paper's two data sets. Overriding one key in a config keeps the other defaults."""

from dataclasses import dataclass, field
from typing import Annotated

from uraft_jax.config.tables import Registry
from uraft_jax.data.camera import Camera
from uraft_jax.data.flows import Flow
from uraft_jax.data.generator import Generator
from uraft_jax.data.particles import Particles
from uraft_jax.data.physical.mixture import FLOWS, Task1Flows, Task2Flows
from uraft_jax.data.random_scalars import Range


@dataclass(frozen=True)
class IdealParticles(Particles):
    """Task I particles. The paper gives only the peak intensities; the density and diameter are chosen here."""

    density: Range = (0.05, 0.1)
    diameter: Range = (1.0, 4.0)
    diameter_spread: Range = (0.0, 0.0)
    brightness: Range = (200 / 255, 1.0)
    sheet_depth: Range = (0.0, 0.0)
    out_of_plane: Range = (0.0, 0.0)
    unpaired: Range = (0.0, 0.0)


@dataclass(frozen=True)
class IdealCamera(Camera):
    noise: Range = (0.0, 0.0)
    faults: float = 0.0
    obstacles: float = 0.0


@dataclass(frozen=True)
class Task1(Generator):
    """The source "task1": dense, bright particles without noise, with displacements up to 10 px."""

    flow: Annotated[Flow, Registry(FLOWS, default="task1")] = field(default_factory=Task1Flows)
    particles: IdealParticles = field(default_factory=IdealParticles)
    camera: IdealCamera = field(default_factory=IdealCamera)


@dataclass(frozen=True)
class RealisticParticles(Particles):
    """Task II particles: fewer, dimmer and more varied in size. The paper gives no values for these."""

    density: Range = (0.01, 0.05)
    diameter: Range = (1.5, 5.0)
    diameter_spread: Range = (0.2, 0.5)
    brightness: Range = (0.4, 1.0)
    sheet_depth: Range = (0.5, 1.5)
    out_of_plane: Range = (0.0, 0.4)
    unpaired: Range = (0.0, 0.1)


@dataclass(frozen=True)
class RealisticCamera(Camera):
    noise: Range = (0.015, 0.05)
    faults: float = 0.3
    obstacles: float = 0.0


@dataclass(frozen=True)
class Task2(Generator):
    """The source "task2": sparse particles with noise and varying illumination, with displacements up to 24 px."""

    flow: Annotated[Flow, Registry(FLOWS, default="task2")] = field(default_factory=Task2Flows)
    particles: RealisticParticles = field(default_factory=RealisticParticles)
    camera: RealisticCamera = field(default_factory=RealisticCamera)


PRESETS: dict[str, type[Generator]] = {"task1": Task1, "task2": Task2}
