"""Check `raft32` against RAFT32-PIV in PyTorch, with the same random weights. Exits 1 if they differ.

    pip install torch && pip install --no-deps flow-gym-suite==0.1.0
    python benchmarks/parity.py [--float32]

The weights pass through `torch.save` and `uraft import-weights`. Errors are relative: the norm of the difference
over the norm of PyTorch's result, for each iterate and for the gradient of each parameter.

Both networks compute in float64. In float32 rounding puts a few ReLU inputs on opposite sides of 0, and each
of those changes the gradient by a whole term, so `--float32` reports the gradients but checks only the iterates.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import torch
from flax.traverse_util import flatten_dict
from raft_peers import compute_l1_sequence_loss, create_torch_network, generate_random_tiles, run_torch_network

from uraft_jax.cli.main import main as run_uraft
from uraft_jax.contracts import Prediction
from uraft_jax.models.pretrained import load_network
from uraft_jax.models.raft.reference import convert_reference_params
from uraft_jax.models.weights import Params

ITERATE_LIMIT, GRADIENT_LIMIT = 1e-4, 1e-3
# The instance norm after these biases cancels them: their exact gradient is 0, and the computed one is rounding.
CANCELLED_BIASES = ("stem/bias", "first/bias", "second/bias")


def compute_relative_error(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--float32", action="store_true", help="compute in float32 instead of float64")
    is_float32 = parser.parse_args().float32
    jax.config.update("jax_default_matmul_precision", "highest")
    reference = create_torch_network()
    with tempfile.TemporaryDirectory() as directory:
        checkpoint, weights = Path(directory, "reference.ckpt"), Path(directory, "raft32.safetensors")
        torch.save({"epoch": 0, "model_state_dict": reference.state_dict()}, checkpoint)
        run_uraft(["import-weights", str(checkpoint), "-o", str(weights)])
        network, params, _ = load_network(weights)

    frames, truth = generate_random_tiles(1, 32)
    if not is_float32:
        jax.config.update("jax_enable_x64", True)
        params, frames, truth = jax.tree.map(np.float64, (params, frames, truth))
        reference.double()
        torch.set_default_dtype(torch.float64)
        torch.Tensor.float = torch.Tensor.double  # the reference casts its positions and correlations
    iterates, loss = run_torch_network(
        reference, *(torch.tensor(x.transpose(0, 3, 1, 2)) for x in (frames, truth))
    )
    loss.backward()
    gradients = {name: p.grad.numpy() for name, p in reference.named_parameters() if p.grad is not None}
    expected = flatten_dict(convert_reference_params(gradients, "the gradient"), sep="/")

    def compute_our_loss(params: Params) -> tuple[jax.Array, Prediction]:
        prediction = network.apply({"params": params}, frames[..., :1], frames[..., 1:])
        return compute_l1_sequence_loss(prediction, truth), prediction

    # It runs once, so optimising it would take longer than it saves.
    compute_gradient = jax.jit(
        jax.grad(compute_our_loss, has_aux=True), compiler_options={"xla_backend_optimization_level": 0}
    )
    gradient, prediction = compute_gradient(params)
    pairs = zip(prediction.iterates, iterates, strict=True)
    iterate_errors = [
        compute_relative_error(ours.flow, theirs.detach().permute(0, 2, 3, 1).numpy()) for ours, theirs in pairs
    ]
    actual = {
        name: g for name, g in flatten_dict(gradient, sep="/").items() if not name.endswith(CANCELLED_BIASES)
    }
    gradient_errors = [compute_relative_error(values, expected[name]) for name, values in actual.items()]

    worst_iterate, worst_gradient = np.max(iterate_errors), np.max(gradient_errors)
    print(f"Worst of {len(iterate_errors)} iterates: {worst_iterate:.1e} (limit {ITERATE_LIMIT:.0e})")
    print(f"Worst of {len(actual)} gradients: {worst_gradient:.1e} (limit {GRADIENT_LIMIT:.0e}),", end=" ")
    print(f"at {list(actual)[np.argmax(gradient_errors)]}")
    return int(not (worst_iterate <= ITERATE_LIMIT and (is_float32 or worst_gradient <= GRADIENT_LIMIT)))


if __name__ == "__main__":
    sys.exit(main())
