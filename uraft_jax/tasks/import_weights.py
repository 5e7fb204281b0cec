"""Conversion of a RAFT32-PIV checkpoint to a weights file, which analysis and `train.init_from` accept."""

import hashlib
from pathlib import Path

from uraft_jax.config.tables import Registry
from uraft_jax.contracts import Anchor
from uraft_jax.io.paths import check_input, check_output
from uraft_jax.io.torch_checkpoint import read_tensors
from uraft_jax.models.raft.network import Raft32
from uraft_jax.models.raft.reference import convert_reference_params
from uraft_jax.models.registry import NETWORKS
from uraft_jax.models.weights import save_weights


def import_weights(checkpoint: Path, output: Path, anchor: Anchor = "midpoint", overwrite: bool = False) -> None:
    """Convert a PyTorch checkpoint of RAFT32-PIV to a weights file, without running code from it.

    Args:
        checkpoint: A file written by `torch.save`.
        output: The `.safetensors` file to write.
        anchor: The position to which the vectors of the training labels refer: "midpoint" or "frame_a".
        overwrite: Whether to replace an existing `output`.

    Raises:
        UraftError: If `checkpoint` is missing or not a RAFT32-PIV checkpoint, or if `output` exists and
            `overwrite` is false.
    """
    check_input(checkpoint)
    check_output(output, (".safetensors",), overwrite, checkpoint)
    params = convert_reference_params(read_tensors(checkpoint), str(checkpoint))
    provenance = {"imported_from": checkpoint.name, "sha256": hashlib.sha256(checkpoint.read_bytes()).hexdigest()}
    save_weights(output, params, Registry(NETWORKS).describe(Raft32(anchor=anchor)), provenance)
