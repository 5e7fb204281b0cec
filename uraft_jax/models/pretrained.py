"""Loading a trained network from a weights file or by the name of a shipped model."""

from pathlib import Path

from flax import linen as nn

from uraft_jax.config.tables import Registry
from uraft_jax.errors import UraftError
from uraft_jax.models.registry import NETWORKS
from uraft_jax.models.weights import Params, load_weights


def load_network(name_or_path: str | Path, network: nn.Module | None = None) -> tuple[nn.Module, Params, str]:
    """Load a trained network. Run it as `network.apply({"params": params}, frame_a, frame_b)`.

    Args:
        name_or_path: The name of a shipped model, or the path or URL of a weights file.
        network: The module to use instead of the one that the file describes. Loading never runs code, so the
            weights of a user-defined network require it.

    Returns:
        The network, its parameters and the file's SHA-256.

    Raises:
        UraftError: If the file cannot be read, or its model kind is unknown or differs from that of `network`.
    """
    weights = load_weights(name_or_path)
    kind = weights.model_config.get("kind")
    if network is not None:
        if (expected_kind := Registry(NETWORKS).describe(network)["kind"]) != kind:
            raise UraftError(f"{name_or_path}: the file has model kind {kind}; network has kind {expected_kind}")
        return network, weights.params, weights.sha256
    try:
        return Registry(NETWORKS).build(weights.model_config, "model"), weights.params, weights.sha256
    except UraftError as error:
        hint = "" if kind in list(NETWORKS) else "; from Python, pass a network of your own as network="
        raise UraftError(f"{name_or_path}: not the weights of a known PIV network: {error}{hint}") from error
