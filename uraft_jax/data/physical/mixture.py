"""The registry of flow kinds, and random mixtures of flows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, ClassVar

import jax
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap

from uraft_jax.config.tables import Registry, require_at_least
from uraft_jax.data.flows import Flow, RandomFlow
from uraft_jax.data.physical.bank import Bank, Split
from uraft_jax.data.physical.bodies import Backstep, Cylinder
from uraft_jax.data.physical.scene import PhysicalFlow
from uraft_jax.data.physical.turbulence import Sqg, Turbulence
from uraft_jax.data.physical.walls import Channel, LaminarLayer, TurbulentLayer, WavyChannel
from uraft_jax.data.random_scalars import Range
from uraft_jax.errors import UraftError

FLOWS: dict[str, type] = {
    "random": RandomFlow,
    "backstep": Backstep,
    "cylinder": Cylinder,
    "channel": Channel,
    "turbulence": Turbulence,
    "sqg": Sqg,
    "laminar-layer": LaminarLayer,
    "turbulent-layer": TurbulentLayer,
    "wavy-channel": WavyChannel,
}
"""The class for each `kind` in a config's [data.flow] table. The mixtures are added at the end of this file."""


def sample_mixture(flows: Sequence[Flow], weights: Sequence[float], key: Array, height: int, width: int) -> Array:
    """Sample a (height, width, 2) field from one of `flows`, with probabilities proportional to `weights`."""

    @sequential_vmap  # a batched switch would compute every flow for every sample
    def sample_flow(key: Array) -> Array:
        choice_key, flow_key = jax.random.split(key)
        flow_index = jax.random.choice(choice_key, len(flows), p=np.divide(weights, sum(weights)))
        return lax.switch(flow_index, [partial(flow, height=height, width=width) for flow in flows], flow_key)

    return sample_flow(key)


@dataclass(frozen=True)
class Part:
    """One weighted component of a `Mixture`."""

    flow: Annotated[Flow, Registry(FLOWS, default="random")]
    weight: float = 1.0

    def __post_init__(self) -> None:
        require_at_least(0, self, "weight")


@dataclass(frozen=True)
class Mixture:
    """Samples each pair's field from one of `parts`."""

    parts: tuple[Part, ...]

    def __post_init__(self) -> None:
        if not any(part.weight for part in self.parts):
            raise UraftError("parts must include a flow with weight > 0")

    @property
    def max_displacement(self) -> float:
        return max(part.flow.max_displacement for part in self.parts)

    def __call__(self, key: Array, height: int, width: int) -> Array:
        flows, weights = zip(*((part.flow, part.weight) for part in self.parts), strict=True)
        return sample_mixture(flows, weights, key, height, width)


@dataclass(frozen=True)
class Task1Flows:
    """The five classes of the paper's task I, with equal probabilities. The settings are those of `Turbulence`."""

    max_displacement: float = 10.0
    speed: Range = (0.25, 1.0)
    view: Range = (256.0, 384.0)
    split: Split = "train"
    bank: Bank = field(default_factory=Bank)
    kinds: ClassVar[tuple[str, ...]] = ("backstep", "cylinder", "channel", "turbulence", "sqg")

    def __post_init__(self) -> None:
        self.build_flows()  # each constructor validates the settings

    def build_flows(self) -> dict[str, PhysicalFlow]:
        """Build the flow of each kind with these settings."""
        common_settings = {"max_displacement": self.max_displacement, "speed": self.speed, "view": self.view}
        turbulence_settings = common_settings | {"split": self.split, "bank": self.bank}
        return {
            kind: FLOWS[kind](**turbulence_settings if issubclass(FLOWS[kind], Turbulence) else common_settings)
            for kind in self.kinds
        }

    def __call__(self, key: Array, height: int, width: int) -> Array:
        return sample_mixture(list(self.build_flows().values()), [1.0] * len(self.kinds), key, height, width)


@dataclass(frozen=True)
class Task2Flows(Task1Flows):
    """Task I's classes and two boundary layers, faster and magnified. The paper's wavy channel is test-only."""

    max_displacement: float = 24.0
    view: Range = (512.0, 900.0)
    kinds: ClassVar[tuple[str, ...]] = (*Task1Flows.kinds, "laminar-layer", "turbulent-layer")


FLOWS |= {"mixture": Mixture, "task1": Task1Flows, "task2": Task2Flows}
