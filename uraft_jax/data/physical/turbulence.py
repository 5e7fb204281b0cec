"""Simulated flows: snapshots from a `Bank`, randomly translated, rotated and magnified."""

from dataclasses import dataclass, field
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from uraft_jax.data.physical.bank import Bank, Split, load_bank
from uraft_jax.data.physical.periodic import build_periodic_spline
from uraft_jax.data.physical.scene import PhysicalFlow, Scene
from uraft_jax.data.random_scalars import Range, ScalarSampler


@dataclass(frozen=True)
class Turbulence(PhysicalFlow):
    """Decaying two-dimensional turbulence. The scene is the periodic box."""

    view: Range = (256.0, 512.0)
    split: Split = "train"
    """The "test" and "train" splits come from disjoint runs."""
    bank: Bank = field(default_factory=Bank)
    order: ClassVar[int] = 2

    def scene(self, key: Array, sampler: ScalarSampler) -> Scene:
        fields = jnp.asarray(load_bank(self.bank, self.order, self.split))
        stream = build_periodic_spline(jnp.fft.rfft2(fields[jax.random.randint(key, (), 0, len(fields))]))
        return Scene(stream, lambda x, _: jnp.zeros(x.shape, bool), (sampler.uniform(), sampler.uniform()), 1.0)


@dataclass(frozen=True)
class Sqg(Turbulence):
    """Decaying surface quasi-geostrophic flow, with its sharp fronts."""

    order: ClassVar[int] = 1
