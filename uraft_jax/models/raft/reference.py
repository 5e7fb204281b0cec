"""Conversion of the parameters of RAFT32-PIV, the PyTorch network that `raft32` reproduces."""

from collections.abc import Mapping

import jax
import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.models.raft.network import Raft32
from uraft_jax.models.weights import Params, fill_params

_STEM_KEY = "fnet.conv1.weight"
_BLOCK_LAYERS = {"first": "conv1", "second": "conv2", "skip": "downsample.0"}
_MOTION_LAYERS = {
    "correlation_0": "convc1",
    "correlation_1": "convc2",
    "flow_0": "convf1",
    "flow_1": "convf2",
    "joined": "conv",
}
_HEAD_LAYERS = {"hidden": "conv1", "output": "conv2"}


def convert_reference_params(tensors: Mapping[str, np.ndarray], origin: str) -> Params:
    """Convert a PyTorch state dict of RAFT32-PIV. Its unused mask head is dropped.

    Args:
        tensors: The state dict. The names may have any common prefix, such as `model_state_dict.module.`.
        origin: The name of its file, for error messages.

    Returns:
        The parameters of `Raft32()`.

    Raises:
        UraftError: If a tensor is missing, has the wrong shape or is not finite.
    """
    prefixes = [name.removesuffix(_STEM_KEY) for name in tensors if name.endswith(_STEM_KEY)]
    if len(prefixes) != 1:
        raise UraftError(f"{origin}: expected the weights of one RAFT32-PIV network, found {len(prefixes)}")
    network = Raft32()

    def get_tensor(name: str, rank: int) -> np.ndarray:
        values = tensors.get(prefixes[0] + name)
        if values is None or values.ndim != rank:
            raise UraftError(f"{origin}: not a RAFT32-PIV checkpoint: it lacks a {rank}-D tensor {name}")
        if not np.isfinite(values := values.astype(np.float32)).all():
            raise UraftError(f"{origin}: tensor {name} contains values that are not finite")
        return values

    def convert_conv(name: str) -> Params:
        return {
            "kernel": get_tensor(f"{name}.weight", 4).transpose(2, 3, 1, 0),
            "bias": get_tensor(f"{name}.bias", 1),
        }

    def convert_convs(parent: str, names: Mapping[str, str]) -> Params:
        return {flax_name: convert_conv(f"{parent}.{torch_name}") for flax_name, torch_name in names.items()}

    def convert_encoder(name: str) -> Params:
        block_count = len(network.encoder_widths)
        blocks = {
            f"block_{i}": convert_convs(f"{name}.layer{i // 2 + 1}.{i % 2}", _BLOCK_LAYERS)
            for i in range(block_count)
        }
        return blocks | convert_convs(name, {"stem": "conv1", "output": "conv2"})

    def convert_gru(number: int) -> Params:
        gates = [convert_conv(f"update_block.gru.conv{gate}{number}") for gate in "zrq"]
        if len({gate["kernel"].shape for gate in gates}) > 1:
            raise UraftError(f"{origin}: not a RAFT32-PIV checkpoint: its GRU's gates differ in shape")
        return _regroup_gates(gates, network)

    params = {
        "feature_encoder": convert_encoder("fnet"),
        "context_encoder": convert_encoder("cnet"),
        "motion_encoder": convert_convs("update_block.encoder", _MOTION_LAYERS),
        "gru": {"along_x": convert_gru(1), "along_y": convert_gru(2)},
        "head": convert_convs("update_block.flow_head", _HEAD_LAYERS),
    }
    tile = jax.ShapeDtypeStruct((1, 32, 32, 1), np.float32)
    expected = jax.eval_shape(network.clone(iterations=1).init, jax.random.key(0), tile, tile)["params"]
    return fill_params(expected, params, origin)


def _regroup_gates(gates: list[Params], network: Raft32) -> Params:
    """Group the convolutions of the update gate, reset gate and candidate by input, as `ConvGRU` does."""
    kernel, bias = (np.concatenate([gate[name] for gate in gates], -1) for name in ("kernel", "bias"))
    width = network.hidden_width
    hidden, context, motion = np.split(kernel, [width, width + network.context_width], 2)
    return {
        "from_context": {"kernel": context, "bias": bias},
        "from_motion": {"kernel": motion},
        "from_hidden": {"kernel": hidden[..., : 2 * width]},
        "from_reset_hidden": {"kernel": hidden[..., 2 * width :]},
    }
