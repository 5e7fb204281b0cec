"""Run a grid search over the weights of the paper's loss, then an ablation study. Prints Markdown tables.

    python benchmarks/loss_study.py [--steps 2400] [--seeds 4] [--set model.iterations=4 ...]

Every run trains a reduced `raft32-small` from scratch. Runs with one seed have the same initial weights and pairs.
The search and the ablations use different seeds, and different synthetic evaluation pairs.
"""

import argparse
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from uraft_jax.contracts import Batch
from uraft_jax.runtime.compilation import enable_compilation_cache
from uraft_jax.tasks.piv import PivConfig, load_config
from uraft_jax.training.task import Variables

REDUCED_MODEL_OVERRIDES = (
    "model={feature_width=16, correlation_widths=[16,16], motion_width=16, head_width=16, radius=2, iterations=2}",
    "data={size=16, margin=2, curriculum_steps=0, flow={max_displacement=2}}",
    "optimizer={learning_rate=8e-3, warmup_steps=20}",
)
GRID = {"smoothness": (0.06, 0.25, 1.0), "edge_sensitivity": (0.0, 5.0, 150.0), "consistency": (0.002, 0.05)}
EVALUATION_BATCH_COUNT = 64


class Variant(NamedTuple):
    """One setting of the loss. All fields but `normalisation` are traced, so one compiled step serves all."""

    smoothness: float
    edge_sensitivity: float
    consistency: float
    photometric: float = 1.0
    occlusion: bool = True
    warm_up: bool = True
    normalisation: str | None = "standardised"


def create_ablations(best: Variant) -> dict[str, Variant]:
    return {
        "Full loss": best,
        "No photometric term": best._replace(photometric=0.0),
        "No smoothness term": best._replace(smoothness=0.0),
        "No consistency term": best._replace(consistency=0.0),
        "No occlusion mask": best._replace(occlusion=False),
        "No warm-ups": best._replace(warm_up=False),
        "Volume only divided by sqrt(channels)": best._replace(normalisation="sqrt_channels"),
    }


def train_step(config: PivConfig, variant: Variant, state: tuple, batch: Batch, step: Array) -> tuple:
    steps, (variables, optimizer_state) = config.train.steps, state
    objective = replace(
        config.objective,
        **{name: getattr(variant, name) for name in (*GRID, "occlusion")},
        regulariser_start=variant.warm_up * (steps // 10),
        regulariser_ramp=variant.warm_up * (steps // 5),
        occlusion_start=variant.warm_up * (steps // 2),
    )
    task = replace(config, objective=objective).task()

    def compute_loss(params: Any) -> Array:
        terms = task.loss(Variables(params), batch, step, None)[0].terms
        return (variant.photometric * terms["photometric"] + terms["consistency"] + terms["smoothness"]).mean()

    rate = config.optimizer.compute_learning_rate(optimizer_state, step, steps)
    params, optimizer_state = config.optimizer.update(
        variables.params, jax.grad(compute_loss)(variables.params), optimizer_state, rate
    )
    return Variables(params), optimizer_state


class Study:
    def __init__(self, config: PivConfig) -> None:
        self.config, task = config, config.task()
        size = config.train.batch_size
        sample_batch = jax.jit(lambda key, i: task.batch(jax.random.split(jax.random.fold_in(key, i), size), i))
        self.get_batches = cache(lambda seed, count: [sample_batch(jax.random.key(seed), i) for i in range(count)])
        self.init = jax.jit(task.init, compiler_options={"xla_backend_optimization_level": 0})
        self.get_compiled = cache(self._compile_functions)

    def _compile_functions(self, normalisation: str) -> tuple[Callable, Callable]:
        config = replace(self.config, model=self.config.model.clone(normalisation=normalisation))
        return jax.jit(partial(train_step, config)), jax.jit(config.task().monitor)

    def measure_errors(
        self, variant: Variant, seeds: Sequence[int], evaluation_batches: Sequence[Batch]
    ) -> np.ndarray:
        """Train from each seed, and return each run's average endpoint error in px on `evaluation_batches`."""
        step_function, monitor = self.get_compiled(variant.normalisation)
        traced, errors = jax.device_put(variant._replace(normalisation=None)), []
        for seed in seeds:
            variables = self.init(jax.random.key(seed))
            state = variables, self.config.optimizer.init(variables.params)
            for step, batch in enumerate(self.get_batches(seed, self.config.train.steps)):
                state = step_function(traced, state, batch, step)
            errors.append(np.mean([monitor(state[0], batch)["aee"] for batch in evaluation_batches]))
        return np.array(errors)


def format_row(*labels: object, errors: np.ndarray) -> str:
    summary = f"{errors.mean():.3f} ({errors.min():.3f} to {errors.max():.3f})"
    return "| " + " | ".join([*map(str, labels), summary]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=2400)
    parser.add_argument("--seeds", type=int, default=4, help="seeds per ablation; the search uses one fewer")
    parser.add_argument("--set", dest="overrides", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    enable_compilation_cache()
    study = Study(
        load_config("raft32-small", [*REDUCED_MODEL_OVERRIDES, f"train.steps={args.steps}", *args.overrides])
    )
    search_seed_count = max(args.seeds - 1, 1)
    seeds = range(2, 2 + search_seed_count + args.seeds)  # 0 and 1 generate the evaluation pairs

    print("| Smoothness | Edge sensitivity | Consistency | AEE in px |\n|---|---|---|---|")
    errors_by_weights = {}
    for weights in itertools.product(*GRID.values()):
        errors_by_weights[weights] = study.measure_errors(
            Variant(*weights), seeds[:search_seed_count], study.get_batches(0, EVALUATION_BATCH_COUNT)
        )
        print(format_row(*weights, errors=errors_by_weights[weights]), flush=True)

    print("\n| Variant | AEE in px |\n|---|---|")
    evaluation_batches = study.get_batches(1, EVALUATION_BATCH_COUNT)
    # Means that are equal to three decimals are a tie, which is broken by the worst seed.
    best = min(
        errors_by_weights,
        key=lambda weights: (round(errors_by_weights[weights].mean(), 3), errors_by_weights[weights].max()),
    )
    for name, variant in create_ablations(Variant(*best)).items():
        print(
            format_row(name, errors=study.measure_errors(variant, seeds[search_seed_count:], evaluation_batches)),
            flush=True,
        )
    zero_flow_aee = np.mean([jnp.linalg.norm(batch.crop(batch.flow), axis=-1) for batch in evaluation_batches])
    print(f"| Zero flow | {zero_flow_aee:.3f} |")


if __name__ == "__main__":
    main()
