"""The settings of `uraft benchmark`. The argument parser imports this module, so it must not import JAX."""

import re
from argparse import ArgumentTypeError
from dataclasses import dataclass

from uraft_jax.config.tables import require_at_least
from uraft_jax.errors import UraftError

WORKLOAD_NAMES = ("generation", "forward", "training", "analysis")


@dataclass(frozen=True)
class BenchmarkSettings:
    """What to time. The network, crop size, batch size and precision come from a training config.

    The field names are the keys of `settings` in the JSON output.
    """

    workloads: tuple[str, ...] = WORKLOAD_NAMES
    """The names of the workloads to time."""
    rounds: int = 10
    """Timed calls per workload, after one warm-up call."""
    frame: tuple[int, int] = (1024, 1024)
    """Height and width in px of the image pair for the analysis."""
    model: str | None = None
    """A shipped name or a weights file for the analysis. None selects the config's network, untrained."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "rounds")
        if unknown := set(self.workloads) - set(WORKLOAD_NAMES):
            raise UraftError(
                f"workloads must be among {', '.join(WORKLOAD_NAMES)}; got {', '.join(sorted(unknown))}"
            )


def parse_shape(text: str) -> tuple[int, int]:
    """Parse "480x640" as (480, 640) and "512" as (512, 512); a `type` for argparse."""
    match = re.fullmatch(r"\s*([1-9]\d*)\s*(?:[xX]\s*([1-9]\d*)\s*)?", text)
    if not match:
        raise ArgumentTypeError(f"expected SIDE or HEIGHTxWIDTH in pixels; got {text!r}")
    return int(match[1]), int(match[2] or match[1])
