"""The [optimizer] section of a config: Adam or Muon with clipping, and the schedules of its learning rate."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from uraft_jax.config.tables import require_at_least
from uraft_jax.errors import UraftError
from uraft_jax.models.weights import Params


class OptimizerState(NamedTuple):
    """The state of one optimiser. Checkpoints store these field names."""

    moments: optax.OptState
    plateau: optax.contrib.ReduceLROnPlateauState


@dataclass(frozen=True)
class Optimizer:
    """The settings of an optimiser, and its pure update functions."""

    learning_rate: float = 1e-4
    schedule: Literal["plateau", "cosine", "constant"] = "plateau"
    method: Literal["adam", "muon"] = "adam"
    """Muon orthogonalises the update of each kernel and uses Adam for biases; small networks learn faster."""
    warmup_steps: int = 0
    """The learning rate rises linearly over these first steps, under any schedule."""
    min_learning_rate: float = 1e-8
    """The lower bound of the plateau and cosine decays."""
    plateau_factor: float = 0.2
    plateau_patience: int = 15
    """Epochs without a lower validation loss before the rate is multiplied by `plateau_factor`."""
    clip_norm: float | None = 1.0
    """The maximum global norm of the gradient."""
    weight_decay: float = 0.0
    """Decoupled, as in AdamW; biases and scales are exempt."""
    b1: float = 0.9
    b2: float = 0.999

    def __post_init__(self) -> None:
        require_at_least(0, self, "warmup_steps", "min_learning_rate", "weight_decay")
        require_at_least(self.min_learning_rate, self, "learning_rate")
        require_at_least(1, self, "plateau_patience")
        for key in ("learning_rate", "clip_norm", "plateau_factor"):
            if (value := getattr(self, key)) is not None and not value > 0:
                raise UraftError(f"{key} must be above 0; got {value}")
        for key in ("plateau_factor", "b1", "b2"):
            if not 0 <= (value := getattr(self, key)) < 1:
                raise UraftError(f"{key} must be at least 0 and below 1; got {value}")

    def init(self, params: Params) -> OptimizerState:
        """Create the initial state for `params`."""
        return OptimizerState(
            self._build_update_transform().init(params), self._build_plateau_transform().init(params)
        )

    def compute_learning_rate(self, state: OptimizerState, step: Array, total_steps: int) -> Array:
        """Compute the learning rate of `step`, counted from 0, in a run of `total_steps`."""
        warmup_scale = jnp.minimum((step + 1) / max(self.warmup_steps, 1), 1)
        if self.schedule == "cosine":
            decay = optax.cosine_decay_schedule(1, max(total_steps - self.warmup_steps, 1), self._min_scale)
            return self.learning_rate * warmup_scale * decay(jnp.maximum(step - self.warmup_steps, 0))
        return self.learning_rate * warmup_scale * (state.plateau.scale if self.schedule == "plateau" else 1)

    def update(
        self, params: Params, gradient: Params, state: OptimizerState, learning_rate: Array
    ) -> tuple[Params, OptimizerState]:
        """Apply one update with `gradient`, and return the new parameters and state."""
        direction, moments = self._build_update_transform().update(gradient, state.moments, params)
        return optax.tree.add_scale(params, -learning_rate, direction), state._replace(moments=moments)

    def end_epoch(self, state: OptimizerState, validation_loss: Array) -> OptimizerState:
        """Update the plateau schedule with an epoch's `validation_loss`."""
        _, plateau = self._build_plateau_transform().update({}, state.plateau, value=validation_loss)
        return state._replace(plateau=plateau)

    @property
    def _min_scale(self) -> float:
        return self.min_learning_rate / self.learning_rate

    def _build_update_transform(self) -> optax.GradientTransformation:
        """Build the transformation from a gradient to the update direction, without the learning rate."""
        scale = optax.scale_by_adam(self.b1, self.b2)
        if self.method == "muon":
            # Optax negates the learning rate, so -1 gives the direction; 0.2 is the typical RMS of Adam's update.
            scale = optax.contrib.muon(
                -1.0,
                beta=self.b1,
                adam_b1=self.b1,
                adam_b2=self.b2,
                muon_weight_dimension_numbers=_get_muon_dimensions,
                consistent_rms=0.2,
            )
        return optax.chain(
            optax.clip_by_global_norm(self.clip_norm or jnp.inf),
            scale,
            optax.add_decayed_weights(self.weight_decay, mask=_get_kernel_mask),
        )

    def _build_plateau_transform(self) -> optax.GradientTransformationExtraArgs:
        return optax.contrib.reduce_on_plateau(
            factor=self.plateau_factor, patience=self.plateau_patience, min_scale=self._min_scale
        )


def _get_muon_dimensions(params: Params) -> Params:
    """Return the axes that reshape each kernel to a matrix: all leading axes as rows, the last as columns."""

    def get_dimensions(array: Array) -> optax.contrib.MuonDimensionNumbers | None:
        last_axis = array.ndim - 1
        return optax.contrib.MuonDimensionNumbers(tuple(range(last_axis)), last_axis) if last_axis > 0 else None

    return jax.tree.map(get_dimensions, params)


def _get_kernel_mask(params: Params) -> Params:
    return jax.tree.map(lambda array: array.ndim > 1, params)
