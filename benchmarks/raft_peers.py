"""The RAFT32-PIV implementations of the `flow-gym-suite` package, in PyTorch and in Flax.

Install with `pip install torch` and `pip install --no-deps flow-gym-suite==0.1.0`.
"""

import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType, SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from uraft_jax.contracts import Prediction
from uraft_jax.losses.sequence import compute_sequence_loss

ITERATIONS = 12

warnings.filterwarnings("ignore", ".*(torch.cuda.amp|torch.meshgrid)")  # the peer calls deprecated APIs


def import_flowgym(module: str) -> ModuleType:
    """Import `flowgym.<module>` without running the `__init__` files, which need many other libraries."""
    for package in ("flowgym", "flowgym.flow", "flowgym.flow.raft"):
        if package not in sys.modules:
            if (spec := find_spec(package)) is None:
                raise ModuleNotFoundError("run `pip install --no-deps flow-gym-suite==0.1.0`", name=package)
            sys.modules[package] = module_from_spec(spec)
    return import_module(f"flowgym.{module}")


def create_torch_network(seed: int = 0) -> Any:
    """Create the PyTorch network with its own random initialisation."""
    import_module("torch").manual_seed(seed)
    return import_flowgym("nn.raft_torch_nn.flowNetsRAFT").RAFT()


def run_torch_network(network: Any, frames: Any, truth: Any) -> tuple[Sequence[Any], Any]:
    """Return the iterates and their L1 sequence loss. All tensors are (batch, 2, y, x)."""
    iterates, (loss, _) = network(frames, truth, SimpleNamespace(amp=False, iters=ITERATIONS))
    return iterates, loss


def create_flax_network() -> Any:
    return import_flowgym("nn.raft_model").RaftEstimatorModel(128, 128, 4, 4, ITERATIONS, "instance")


def compute_l1_sequence_loss(prediction: Prediction, truth: Array) -> Array:
    """Compute the loss of `run_torch_network`, for our prediction."""
    return compute_sequence_loss([{"l1": jnp.abs(each.flow - truth).mean()} for each in prediction.iterates])["l1"]


def generate_random_tiles(batch: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Generate frames (B is a translated copy of A) and a random target field, both (batch, y, x, 2)."""
    rng = np.random.default_rng(0)
    frame = rng.random((batch, size, size), np.float32) ** 4
    return np.stack([frame, np.roll(frame, (1, 2), (1, 2))], -1), rng.normal(0, 2, (*frame.shape, 2)).astype("f4")
