"""The steps of `uraft demo`: unsupervised training, analysis with the default model, and a figure of both."""

from collections.abc import Iterable
from tempfile import TemporaryDirectory
from typing import NamedTuple

import jax
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from uraft_jax.analysis.plot import draw_field
from uraft_jax.analysis.plot.maps import draw_map
from uraft_jax.data.camera import Camera
from uraft_jax.data.flows import RandomFlow
from uraft_jax.data.generator import Generator
from uraft_jax.data.particles import Particles
from uraft_jax.pipeline.estimate import estimate
from uraft_jax.tasks.piv import load_config
from uraft_jax.training.loop import train

_NOISY_PAIR_GENERATOR = Generator(
    size=256,
    flow=RandomFlow(gradient=(0.15, 0.15), turbulent=1.0),
    particles=Particles(density=(0.06, 0.06), diameter=(3.0, 3.0), brightness=(0.7, 0.7), unpaired=(0.05, 0.05)),
    camera=Camera(noise=(0.04, 0.04), faults=0.0, obstacles=0.0),
)


class Measurement(NamedTuple):
    """The analysis of one generated pair."""

    frame_a: np.ndarray
    """(y, x) intensities."""
    field: xr.Dataset
    """The estimated displacements, in pixels."""
    error: xr.DataArray
    """(y, x) endpoint error, in pixels."""


def train_demo_network(overrides: Iterable[str] = ()) -> dict[int, float]:
    """Train a randomly initialised network without labels, in a temporary directory.

    Args:
        overrides: Settings of the config `demo` to replace, each as `section.key=value`.

    Returns:
        The average endpoint error on the validation pairs, in pixels, by training step.
    """
    with TemporaryDirectory() as workdir:
        history = train(load_config("demo", overrides), workdir).history
    return {int(row["step"]): row["validation/aee"] for row in history if "validation/aee" in row}


def analyze_demo_pair(seed: int = 0) -> Measurement:
    """Analyse a noisy generated pair with the default model.

    Args:
        seed: The random seed of the pair.

    Returns:
        Frame A, the estimated field and its endpoint error.
    """
    pair = jax.device_get(jax.jit(_NOISY_PAIR_GENERATOR.sample)(jax.random.key(seed), 0))
    field = estimate(pair.frame_a[..., 0], pair.frame_b[..., 0])
    error = ((field.u - pair.flow[..., 0]) ** 2 + (field.v - pair.flow[..., 1]) ** 2) ** 0.5
    return Measurement(pair.frame_a[..., 0], field, error.assign_attrs(long_name="error", units="px"))


def create_demo_figure(error_by_step: dict[int, float], measurement: Measurement) -> Figure:
    """Plot the learning curve, frame A, the estimated field and its endpoint error in four panels."""
    figure = Figure(figsize=(10, 8.5), layout="constrained")
    curve_axes, frame_axes, field_axes, error_axes = figure.subplots(2, 2).flat
    curve_axes.plot(list(error_by_step), list(error_by_step.values()), marker=".")
    curve_axes.set(
        title="Training from scratch without labels", xlabel="step", ylabel="average endpoint error (px)", ylim=0
    )
    frame_axes.imshow(measurement.frame_a, cmap="gray")
    frame_axes.set(title="Frame A of a noisy generated pair", xlabel="x (px)", ylabel="y (px)")
    draw_field(field_axes, measurement.field, arrows=24)
    field_axes.set_title("Displacement estimated by the default model")
    draw_map(error_axes, measurement.error, (0, 0.5), "magma")
    error_axes.set_title(f"Endpoint error: {float(measurement.error.mean()):.3f} px on average")
    return figure
