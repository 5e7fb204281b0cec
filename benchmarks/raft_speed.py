"""Time the full-size `raft32` against RAFT32-PIV in PyTorch and in Flax (flowgym), interleaved in one process.

    pip install torch && pip install --no-deps flow-gym-suite==0.1.0
    python benchmarks/raft_speed.py [--batch 2] [--repeats 5] [--json FILE]

All run 12 iterations in float32 on the same tiles, on a GPU if JAX has one (then both sides use TF32).
A training step is the L1 sequence loss, its gradient, clipping and Adam. A peer that is not installed is skipped.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import numpy as np
from raft_peers import (
    compute_l1_sequence_loss,
    create_flax_network,
    create_torch_network,
    generate_random_tiles,
    run_torch_network,
)

from uraft_jax.benchmark.timing import time_interleaved
from uraft_jax.models.raft.network import Raft32
from uraft_jax.training.optimizer import Optimizer

Calls = dict[tuple[str, str], Callable[[], Any]]
"""By (workload, implementation), a function that returns JAX arrays or else blocks until the device is idle."""


def create_random_variables(network: Any, *inputs: Any) -> Any:
    """Sample the variables with NumPy, because compiling an initialisation takes longer than the measurement."""
    rng, shapes = np.random.default_rng(0), jax.eval_shape(network.init, jax.random.key(0), *inputs)
    return jax.device_put(jax.tree.map(lambda leaf: rng.normal(0, 0.02, leaf.shape).astype("f4"), shapes))


def build_uraft_calls(frames: np.ndarray, truth: np.ndarray) -> Calls:
    network, optimizer = Raft32(), Optimizer()
    a, b, target = jax.device_put((frames[..., :1], frames[..., 1:], truth))
    variables = create_random_variables(network, a, b)
    forward = jax.jit(lambda variables, a, b: network.apply(variables, a, b).flow)

    @jax.jit
    def step(variables: Any, optimizer_state: Any, a: jax.Array, b: jax.Array, target: jax.Array) -> Any:
        gradient = jax.grad(lambda v: compute_l1_sequence_loss(network.apply(v, a, b), target))(variables)
        return optimizer.update(variables, gradient, optimizer_state, optimizer.learning_rate)

    optimizer_state = jax.jit(optimizer.init)(variables)
    return {
        ("forward", "uraft"): lambda: forward(variables, a, b),
        ("training step", "uraft"): lambda: step(variables, optimizer_state, a, b, target),
    }


def build_pytorch_calls(frames: np.ndarray, truth: np.ndarray) -> Calls:
    import torch

    device = "cpu" if jax.default_backend() == "cpu" else "cuda"
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    network = create_torch_network().to(device)
    tensors = [torch.tensor(x.transpose(0, 3, 1, 2).copy(), device=device) for x in (frames, truth)]
    optimizer = torch.optim.Adam(network.parameters(), 1e-4)

    def forward() -> None:
        with torch.inference_mode():
            run_torch_network(network, *tensors)[1].item()

    def step() -> None:
        optimizer.zero_grad()
        run_torch_network(network, *tensors)[1].backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        torch.get_device_module(device).synchronize()

    return {("forward", "PyTorch"): forward, ("training step", "PyTorch"): step}


def build_flowgym_calls(frames: np.ndarray, truth: np.ndarray) -> Calls:
    network, inputs = create_flax_network(), jax.device_put((256 * frames, np.zeros_like(truth)))
    variables, forward = create_random_variables(network, *inputs), jax.jit(network.apply)
    return {("forward", "flowgym"): lambda: forward(variables, *inputs)}


def time_calls(runs: Calls, repeats: int, clock: Callable[[], float]) -> list[dict[str, Any]]:
    """Return one row per run. Its `ratio` is the median, over the rounds, of its time divided by ours."""
    calls = {"/".join(name): runs[name] for name in sorted(runs)}
    time_interleaved(calls, 1)  # compiles
    seconds = dict(zip(sorted(runs), time_interleaved(calls, repeats, clock).values(), strict=True))
    return [
        {
            "work": work,
            "implementation": implementation,
            "seconds": times,
            "ratio": float(np.median(np.divide(times, seconds[work, "uraft"]))),
        }
        for (work, implementation), times in seconds.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--batch", type=int, default=2, help="tiles per call (default: %(default)s)")
    parser.add_argument("--size", type=int, default=32, help="tile side in px (default: %(default)s)")
    parser.add_argument("--repeats", type=int, default=5, help="timed calls per run (default: %(default)s)")
    parser.add_argument(
        "--cpu-time", action="store_true", help="measure CPU time, for a loaded machine; pin to one core"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows to this JSON file")
    args = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU

    tiles, runs = generate_random_tiles(args.batch, args.size), Calls()
    for implementation, build_calls, required_packages in (
        ("uraft", build_uraft_calls, ()),
        ("PyTorch", build_pytorch_calls, ("torch", "flowgym")),
        ("flowgym", build_flowgym_calls, ("flowgym",)),
    ):
        if missing := [name for name in required_packages if find_spec(name) is None]:
            print(f"{implementation} is not measured: {' and '.join(missing)} not installed")
        else:
            runs |= build_calls(*tiles)
    rows = time_calls(runs, args.repeats, time.process_time if args.cpu_time else time.perf_counter)
    setup = {"device": jax.devices()[0].device_kind, "batch": args.batch, "size": args.size}
    setup["clock"] = "CPU time" if args.cpu_time else "wall"
    print(*(f"{key}: {value}" for key, value in setup.items()), sep=", ")
    for row in rows:
        low, median, high = 1e3 * np.percentile(row["seconds"], [0, 50, 100])
        times = f"{median:8.1f} ms ({low:.1f} to {high:.1f})"
        print(f"{row['work']:14} {row['implementation']:8} {times}  {row['ratio']:.2f}x our time")
    if args.json:
        args.json.write_text(json.dumps(setup | {"rows": rows}, indent=1))


if __name__ == "__main__":
    main()
