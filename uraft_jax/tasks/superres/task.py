"""Super-resolution as a task: trains the generator, and the discriminator if there is an adversarial loss."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.config.tables import Registry, Table, require_at_least, to_table
from uraft_jax.contracts import Score
from uraft_jax.errors import UraftError
from uraft_jax.models.weights import Params
from uraft_jax.tasks.superres.crops import CropLoader
from uraft_jax.tasks.superres.degradation import (
    DEGRADATIONS,
    SCALE,
    Degradation,
    ShuffledDegradation,
    upsample_bicubic,
)
from uraft_jax.tasks.superres.discriminator import Discriminator
from uraft_jax.tasks.superres.generator import Generator
from uraft_jax.tasks.superres.metrics import compute_mse, compute_psnr, compute_ssim
from uraft_jax.tasks.superres.perceptual import Tensors, compute_resnet_features, load_resnet
from uraft_jax.tasks.superres.sources import SOURCES, Source
from uraft_jax.training.optimizer import Optimizer
from uraft_jax.training.settings import TrainSettings
from uraft_jax.training.task import Group, Validation, Variables

MODEL_KIND = "superres"


@dataclass(frozen=True)
class LossConfig:
    """The weights of the generator's loss terms. A perceptual or adversarial term of weight 0 is not computed."""

    pixel: float = 1.0
    perceptual: float = 0.0
    adversarial: float = 0.0
    features: str = "timm/resnet18.a1_in1k"
    """The ResNet-18 of the perceptual term: a name on the Hugging Face hub, or a `.safetensors` file."""

    def __post_init__(self) -> None:
        require_at_least(0, self, "pixel", "perceptual", "adversarial")


@dataclass(frozen=True)
class SuperresConfig:
    """The config of the task "superres". Each field is a section or a top-level key of the config file."""

    data: Annotated[Source, Registry(SOURCES)]
    crop: int = 96
    """The side of a training sample, in high-resolution pixels."""
    degradation: Annotated[Degradation, Registry(DEGRADATIONS)] = field(default_factory=ShuffledDegradation)
    generator: Generator = field(default_factory=Generator)
    discriminator: Discriminator = field(default_factory=Discriminator)
    loss: LossConfig = field(default_factory=LossConfig)
    train: TrainSettings = field(default_factory=TrainSettings)
    optimizer: Optimizer = field(default_factory=Optimizer)
    """Used for both networks."""

    def __post_init__(self) -> None:
        if self.crop < 16 or self.crop % SCALE:
            raise UraftError(f"crop must be a multiple of {SCALE} and at least 16; got {self.crop}")

    def task(self) -> SuperresTask:
        return SuperresTask(self, load_resnet(self.loss.features) if self.loss.perceptual else {})


class Batch(NamedTuple):
    """The generator's inputs and their ground truth."""

    low: Array
    """(batch, y, x, 3), from 0 to 1."""
    high: Array
    """(batch, 4 y, 4 x, 3)."""


@dataclass(frozen=True, eq=False)
class SuperresTask:
    """Implements `uraft_jax.training.task.LoadingTask`. The mutable state is the generator's batch statistics."""

    config: SuperresConfig
    resnet: Tensors
    headline = "psnr"

    @cached_property
    def loader(self) -> CropLoader:
        return CropLoader(self.config.data, self.config.crop)

    @property
    def groups(self) -> Mapping[str, Group]:
        groups = {"generator": Group(self.compute_generator_loss, self.config.optimizer)}
        if self.config.loss.adversarial:
            groups["discriminator"] = Group(self.compute_discriminator_loss, self.config.optimizer)
        return groups

    @property
    def model_config(self) -> Table:
        return {"kind": MODEL_KIND, **to_table(self.config.generator)}

    def init(self, key: Array) -> Variables:
        dummy_images, keys = jnp.zeros((1, 16, 16, 3)), jax.random.split(key)
        generator_variables = self.config.generator.init(keys[0], dummy_images)
        params = {"generator": generator_variables["params"]}
        if self.config.loss.adversarial:
            params["discriminator"] = self.config.discriminator.init(keys[1], dummy_images)["params"]
        return Variables(params, generator_variables.get("batch_stats", {}))

    def batch(self, keys: Array, step: Array, loaded: Any = None) -> Batch:
        low = jax.vmap(self.config.degradation)(loaded.high, keys) if loaded.low is None else loaded.low
        return Batch(low, loaded.high)

    def compute_generator_loss(
        self, variables: Variables, batch: Batch, step: Array, keys: Array
    ) -> tuple[Score, Any]:
        restored, batch_stats = self._apply_generator(variables, batch.low)
        terms = self._compute_content_terms(restored, batch.high)
        if weight := self.config.loss.adversarial:
            terms["adversarial"] = weight * jax.nn.softplus(-self._apply_discriminator(variables, restored))
        return Score(terms, {"psnr": compute_psnr(restored, batch.high)}), batch_stats

    def compute_discriminator_loss(
        self, variables: Variables, batch: Batch, step: Array, keys: Array
    ) -> tuple[Score, Any]:
        restored = lax.stop_gradient(self._apply_generator(variables, batch.low)[0])
        real_logits = self._apply_discriminator(variables, batch.high)
        fake_logits = self._apply_discriminator(variables, restored)
        terms = {"real": jax.nn.softplus(-real_logits), "fake": jax.nn.softplus(fake_logits)}
        return Score(terms, {}), variables.mutable

    def monitor(self, variables: Variables, batch: Batch) -> dict[str, Array]:
        return {}

    def validate(self, variables: Variables, batch: Batch, step: Array, keys: Array) -> Validation:
        """Score a batch. The loss omits the adversarial term, which changes as the discriminator trains."""
        restored = jnp.clip(self.config.generator.apply(self.export(variables), batch.low), 0, 1)  # type: ignore[arg-type]
        bicubic = upsample_bicubic(batch.low).clip(0, 1)
        metrics = {
            "loss": jnp.asarray(sum(self._compute_content_terms(restored, batch.high).values())),
            "psnr": compute_psnr(restored, batch.high),
            "ssim": compute_ssim(restored, batch.high),
            "bicubic_psnr": compute_psnr(bicubic, batch.high),
        }
        return Validation(metrics, {"bicubic": bicubic, "restored": restored, "truth": batch.high})

    def export(self, variables: Variables) -> Params:
        return {"params": variables.params["generator"], "batch_stats": variables.mutable}

    def adopt(self, variables: Variables, exported: Params) -> Variables:
        return Variables(variables.params | {"generator": exported["params"]}, exported.get("batch_stats", {}))

    def _apply_generator(self, variables: Variables, low: Array) -> tuple[Array, Params]:
        restored, updated_state = self.config.generator.apply(
            self.export(variables), low, True, mutable="batch_stats"
        )
        return restored, dict(updated_state.get("batch_stats", {}))

    def _apply_discriminator(self, variables: Variables, images: Array) -> Array:
        discriminator_variables = {"params": variables.params["discriminator"]}
        return self.config.discriminator.apply(discriminator_variables, images, mutable="batch_stats")[0]

    def _compute_content_terms(self, restored: Array, targets: Array) -> dict[str, Array]:
        terms = {"pixel": self.config.loss.pixel * compute_mse(restored, targets)}
        if weight := self.config.loss.perceptual:
            features = (compute_resnet_features(self.resnet, images) for images in (restored, targets))
            terms["perceptual"] = weight * compute_mse(*features)
        return terms
