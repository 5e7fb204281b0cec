"""Learned particle image velocimetry: two images of tracer particles in, a velocity for every pixel out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from uraft_jax.errors import UraftError
from uraft_jax.version import __version__

if TYPE_CHECKING:
    from uraft_jax.analysis.export.files import export
    from uraft_jax.analysis.plot.files import plot
    from uraft_jax.analysis.stats.collect import statistics
    from uraft_jax.inference.loading import load_estimator
    from uraft_jax.io.recording import open_recording
    from uraft_jax.io.results import open_result
    from uraft_jax.pipeline.batch import estimate_batch
    from uraft_jax.pipeline.ensemble import ensemble
    from uraft_jax.pipeline.estimate import estimate
    from uraft_jax.pipeline.series.run import analyze
    from uraft_jax.tasks.finetune import finetune

__all__ = [
    "UraftError",
    "__version__",
    "analyze",
    "ensemble",
    "estimate",
    "estimate_batch",
    "export",
    "finetune",
    "load_estimator",
    "open_recording",
    "open_result",
    "plot",
    "statistics",
]

# Imported on first use, so that `uraft --help` loads no JAX and training loads no file reader.
_MODULE_BY_NAME = {
    "analyze": "uraft_jax.pipeline.series.run",
    "ensemble": "uraft_jax.pipeline.ensemble",
    "estimate": "uraft_jax.pipeline.estimate",
    "estimate_batch": "uraft_jax.pipeline.batch",
    "export": "uraft_jax.analysis.export.files",
    "finetune": "uraft_jax.tasks.finetune",
    "load_estimator": "uraft_jax.inference.loading",
    "open_recording": "uraft_jax.io.recording",
    "open_result": "uraft_jax.io.results",
    "plot": "uraft_jax.analysis.plot.files",
    "statistics": "uraft_jax.analysis.stats.collect",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'uraft_jax' has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)
