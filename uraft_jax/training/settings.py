"""The [train] section of a config."""

from dataclasses import dataclass
from typing import Literal

from uraft_jax.config.tables import require_at_least
from uraft_jax.errors import UraftError


@dataclass(frozen=True)
class TrainSettings:
    """The settings of the trainer, which are the same for every task."""

    steps: int = 10_000
    batch_size: int = 8
    """The size of the global batch, over all devices."""
    seed: int = 0
    steps_per_epoch: int = 1000
    """An epoch ends with validation and with an update of the plateau schedule."""
    validation_samples: int = 64
    """The maximum number of validation samples. 0 disables validation, which saves compiling it."""
    log_every: int = 50
    checkpoint_every: int = 1000
    init_from: str | None = None
    """A weights file or shipped name to start from."""
    init_partial: bool = False
    """Initialise the parameters that `init_from` lacks as usual, and ignore those that the model lacks."""
    parallelism: Literal["jit", "pmap"] = "jit"
    accumulation: int = 1
    """The number of microbatches in each device's shard of a batch, which divides the activation memory."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """The dtype of products in dense and convolutional layers. Weights, coordinates and losses stay float32."""
    remat: bool = False
    """Keep only the results of products for the backward pass, and recompute the rest."""
    max_nonfinite_steps: int = 10
    """This many consecutive non-finite steps stop the run, at the next logged step."""
    loader_threads: int = 4
    """The number of threads on each host that load samples, for a source that reads files."""
    profile_steps: tuple[int, int] | None = None
    """The first and last step of a profiler trace."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "steps", "batch_size", "steps_per_epoch", "log_every", "checkpoint_every")
        require_at_least(1, self, "accumulation", "max_nonfinite_steps", "loader_threads")
        require_at_least(0, self, "seed", "validation_samples")
        if self.seed >= 2**32:  # JAX would drop the higher bits
            raise UraftError(f"seed must be below {2**32}; got {self.seed}")
        if self.batch_size % self.accumulation:
            raise UraftError(
                f"batch_size = {self.batch_size} is not divisible by accumulation = {self.accumulation}"
            )
        if self.profile_steps and not 1 <= self.profile_steps[0] <= self.profile_steps[1]:
            raise UraftError(
                f"profile_steps must be [first, last] with 1 <= first <= last; got {list(self.profile_steps)}"
            )
