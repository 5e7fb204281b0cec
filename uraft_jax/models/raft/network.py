"""`raft32`, the paper's network: recurrent all-pairs field transforms at the frames' own resolution."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from uraft_jax.config.tables import require_at_least
from uraft_jax.contracts import Anchor, Iterate, Prediction
from uraft_jax.errors import UraftError
from uraft_jax.models.raft.correlation import CorrelationLookup, CorrelationPyramid, Normalisation
from uraft_jax.models.raft.encoder import Encoder
from uraft_jax.models.raft.gru import SeparableConvGRU
from uraft_jax.models.raft.head import FlowHead
from uraft_jax.models.raft.motion import MotionEncoder


class Raft32(nn.Module):
    """The network for 32 x 32 px tiles. The defaults are the sizes of RAFT32-PIV: 4,867,200 parameters.

    Raises:
        UraftError: If a field is out of range.
    """

    encoder_widths: tuple[int, ...] = (64, 64, 96, 96, 128, 128)
    """One for each residual block of the feature encoder and of the context encoder."""
    feature_width: int = 256
    hidden_width: int = 128
    context_width: int = 128
    correlation_widths: tuple[int, int] = (256, 192)
    flow_widths: tuple[int, int] = (128, 64)
    motion_width: int = 128
    head_width: int = 256
    radius: int = 4
    levels: int = 4
    iterations: int = 12
    normalisation: Normalisation = "sqrt_channels"
    stored_volume: bool = True
    """False computes each correlation when it is looked up: the same result, in memory linear in the area."""
    anchor: Anchor = "frame_a"
    """The position of the vectors. It changes no arithmetic: it records the anchor used in training."""

    def __post_init__(self) -> None:
        require_at_least(0, self, "radius")
        require_at_least(1, self, "feature_width", "hidden_width", "context_width", "head_width")
        require_at_least(1, self, "levels", "iterations")
        require_at_least(3, self, "motion_width")
        for name in ("encoder_widths", "correlation_widths", "flow_widths"):
            if min(getattr(self, name), default=0) < 1:
                raise UraftError(f"{name} must list positive widths; got {list(getattr(self, name))}")
        super().__post_init__()

    def setup(self) -> None:
        self.feature_encoder = Encoder(self.encoder_widths, self.feature_width)
        self.context_encoder = Encoder(self.encoder_widths, self.hidden_width + self.context_width)
        self.pyramid = CorrelationPyramid(self.levels, self.normalisation, self.stored_volume)
        self.lookup = CorrelationLookup(self.radius)
        self.motion_encoder = MotionEncoder(self.correlation_widths, self.flow_widths, self.motion_width)
        self.gru = SeparableConvGRU(self.hidden_width)
        self.head = FlowHead(self.head_width)

    def __call__(
        self, frame_a: Array, frame_b: Array, visible: Array | None = None, *, truncate_gradient: bool = True
    ) -> Prediction:
        """Estimate the displacement from `frame_a` to `frame_b`.

        Args:
            frame_a: (batch, y, x, 1) intensities from 0 to 1.
            frame_b: The second frames, likewise.
            visible: (batch, y, x, 1). Frame A is set to zero where it is 0.
            truncate_gradient: Whether to stop the gradient at each iterate, as training needs. With False the
                gradient is exact. The prediction is the same.

        Returns:
            The iterates in pixels, each of scale 1.

        Raises:
            UraftError: If the frames are too small for `levels`, or too large for a stored volume.
        """
        frame_a = frame_a if visible is None else frame_a * visible
        pyramid = self.pyramid(*jnp.split(self.feature_encoder(jnp.concatenate([frame_a, frame_b])), 2))
        hidden, context = jnp.split(self.context_encoder(frame_a), [self.hidden_width], -1)
        hidden, projected_context = jnp.tanh(hidden), self.gru.project_context(nn.relu(context))

        flow = jnp.zeros((*frame_a.shape[:3], 2), jnp.float32)
        iterates = []
        # Unrolled: on CPU, the gradient of a convolution inside `lax.scan` is tens of times slower.
        for _ in range(self.iterations):
            flow = lax.stop_gradient(flow) if truncate_gradient else flow
            hidden = self.gru(hidden, projected_context, self.motion_encoder(self.lookup(pyramid, flow), flow))
            flow = flow + self.head(hidden)
            iterates.append(Iterate(flow))
        return Prediction(tuple(iterates), self.anchor)
