"""Train a network. Rerunning the command resumes the run.

Examples:
  uraft train smoke --workdir runs/smoke --set train.steps=200
  srun uraft train cluster-16-gpus --workdir /shared/runs/a
  uraft train cluster-tpu-pod --dry-run --devices 256
"""

import argparse
import os
import sys
from typing import TYPE_CHECKING

from uraft_jax.cli.options import add_overrides_argument
from uraft_jax.errors import UraftError

if TYPE_CHECKING:
    from uraft_jax.training.cluster import ClusterPlan
    from uraft_jax.training.task import RunConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="training config: a TOML file or a shipped name")
    parser.add_argument(
        "--workdir", metavar="DIR", help="run directory, local or gs://, for weights, logs and checkpoints"
    )
    add_overrides_argument(parser, "override a config key, such as train.batch_size=8")
    multi_host = parser.add_argument_group("multi-host training (configured automatically under srun)")
    multi_host.add_argument("--tpu-pod", action="store_true", help="join the other workers of this TPU pod")
    multi_host.add_argument("--coordinator", metavar="HOST:PORT", help="address on which process 0 listens")
    multi_host.add_argument(
        "--processes", metavar="N", type=int, help="total number of processes; requires --coordinator"
    )
    multi_host.add_argument(
        "--process-id", metavar="I", type=int, help="zero-based index of this process; requires --coordinator"
    )
    planning = parser.add_argument_group("cost estimation")
    planning.add_argument(
        "--dry-run",
        action="store_true",
        help="lower the training step for a cluster and report its costs, without training",
    )
    planning.add_argument("--devices", metavar="N", type=int, help="number of devices for --dry-run (default: 1)")
    planning.add_argument("--platform", choices=("tpu", "gpu"), help="device type for --dry-run (default: tpu)")


def run(args: argparse.Namespace) -> int | None:
    from uraft_jax.runtime.compilation import enable_compilation_cache
    from uraft_jax.tasks import load_config
    from uraft_jax.training.cluster import join_cluster

    if not args.dry_run:
        if args.devices is not None or args.platform:
            raise UraftError("--devices and --platform require --dry-run; training uses all available devices")
        if not args.workdir:
            raise UraftError("--workdir is required: the directory for weights, logs and checkpoints")
        join_cluster(_create_cluster_plan(args))  # before load_config: a plugin may use a device on import
    enable_compilation_cache()
    config = load_config(args.config, args.overrides)
    return _report_dry_run(config, args) if args.dry_run else _run_training(config, args.workdir)


def _create_cluster_plan(args: argparse.Namespace) -> ClusterPlan | None:
    from uraft_jax.training import cluster

    explicit = (args.coordinator, args.processes, args.process_id)
    if explicit == (None, None, None):
        return cluster.build_tpu_pod_plan() if args.tpu_pod else cluster.build_slurm_plan(os.environ)
    if None in explicit or args.tpu_pod:
        raise UraftError(
            "--coordinator, --processes and --process-id must be given together, and exclude --tpu-pod"
        )
    return cluster.build_explicit_plan(*explicit)


def _run_training(config: RunConfig, workdir: str) -> int:
    from uraft_jax.training.hosts import is_leader
    from uraft_jax.training.loop import train
    from uraft_jax.training.stopping import Preempted

    try:
        result = train(config, workdir)
    except Preempted as preemption:
        if is_leader():
            print(
                f"uraft: stopped; checkpoint saved at step {preemption.step}; rerun the command to resume",
                file=sys.stderr,
            )
        return preemption.STATUS
    if is_leader():
        print(f"Weights after {config.train.steps} steps: {result.weights}")
        if result.best:
            print(f"Weights with the lowest validation loss: {result.best}")
    return 0


def _report_dry_run(config: RunConfig, args: argparse.Namespace) -> int:
    from uraft_jax.training.dry_run import Platform, estimate_memory, lower_train_step

    device_count = 1 if args.devices is None else args.devices
    platform: Platform = args.platform or "tpu"
    cost = lower_train_step(config, device_count, platform)
    print(
        f"The step lowers for {device_count} {platform.upper()} devices, with no host callback. Nothing was run."
    )
    print(f"  samples      {config.train.batch_size} per step, {cost.samples_per_device} per device")
    print(f"  parameters   {cost.parameter_count:,}")
    gigaflops = cost.flops / 1e9
    print(f"  operations   {gigaflops:,.3f} GFLOP per device, {gigaflops * device_count:,.3f} in total, per step")
    print(f"  collectives  {', '.join(cost.collectives) or 'none'}")
    print(
        f"  exchanged    {cost.bytes_sent / 1e6:,.3f} MB sent per device and step, with ring collectives",
        flush=True,
    )
    megabytes = estimate_memory(config, device_count) / 1e6
    print(f"  memory       {megabytes:,.1f} MB per device, estimated with the local compiler")
    return 0
