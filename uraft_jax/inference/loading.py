"""`uraft_jax.load_estimator`: from a shipped name or a weights file to an `Estimator`."""

import json
from functools import lru_cache
from pathlib import Path

import jax
from flax import linen as nn

from uraft_jax.config.tables import Table, from_table
from uraft_jax.errors import UraftError
from uraft_jax.inference.estimator import ApplyModel, Estimator, Model
from uraft_jax.inference.whole_frame import WholeFrame
from uraft_jax.models.compact.network import Compact
from uraft_jax.models.pretrained import load_network
from uraft_jax.models.raft.network import Raft32
from uraft_jax.models.registry import NETWORKS

CROSS_CORRELATION = "cross-correlation"


def load_estimator(
    model: str | Path = "compact", options: Table | None = None, network: nn.Module | None = None
) -> Estimator:
    """Load a model as weights and a pure function: `estimator.apply(estimator.params, frames_a, frames_b)`.

    Args:
        model: the name of a shipped model, "cross-correlation", or the path of a weights file.
        options: the settings of `cross-correlation`, or the tiling of an all-pairs network.
        network: your own Flax module, if `model` holds its weights.

    Returns:
        An estimator whose `params` are the caller's own, to modify or to donate.

    Raises:
        UraftError: if the model is unknown, the file is not a weights file, or an option is wrong.
    """
    name, options = str(model), options or {}
    if name == CROSS_CORRELATION:
        from uraft_jax.inference.cross_correlation.passes import CrossCorrelation

        return Estimator(name, "", {}, ApplyModel(from_table(CrossCorrelation, options)), is_builtin=True)
    network, params, weights_hash = load_network(name, network)
    apply = ApplyModel(_wrap_network(name, network, options))
    return Estimator(name, weights_hash, jax.device_put(params), apply, type(network) in NETWORKS.values())


def get_cached_estimator(model: str | Path, options: Table | None, network: nn.Module | None) -> Estimator:
    """As `load_estimator`, but the file is read once and the callers share the `params`."""
    # A training run rewrites its weights file, so the path alone does not identify them.
    modification_time = Path(model).stat().st_mtime_ns if Path(model).is_file() else None
    return _load_once(str(model), json.dumps(options), network, modification_time)


@lru_cache(maxsize=8)
def _load_once(name: str, options: str, network: nn.Module | None, _modification_time: int | None) -> Estimator:
    return load_estimator(name, json.loads(options), network)


def _wrap_network(name: str, network: nn.Module, options: Table) -> Model:
    if isinstance(network, Raft32):
        from uraft_jax.inference.tiling import Tiled, Tiling

        return Tiled(network, from_table(Tiling, options))
    if options:
        raise UraftError(f"{name}: this model has no options; got {', '.join(options)}")
    return WholeFrame(network.clone(unroll=False) if isinstance(network, Compact) else network)
