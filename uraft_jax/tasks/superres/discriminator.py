"""The paper's discriminator (its section 2.2.5): SRGAN's, an inverted bottleneck and a residual block."""

from flax import linen as nn
from jax import Array

from uraft_jax.config.tables import require_at_least
from uraft_jax.tasks.superres.layers import Conv

# Each layer is (channel count as a multiple of `width`, kernel size, stride).
_SRGAN_LAYERS = ((1, 3, 2), (2, 3, 1), (2, 3, 2), (4, 3, 1), (4, 3, 2), (8, 3, 1), (8, 3, 2))
_INVERTED_BOTTLENECK_LAYERS = ((16, 3, 2), (32, 3, 1), (16, 1, 1), (8, 1, 1))
_TRUNK_LAYERS = _SRGAN_LAYERS + _INVERTED_BOTTLENECK_LAYERS
_RESIDUAL_LAYERS = ((2, 1, 1), (4, 3, 1), (8, 3, 1))


class Discriminator(nn.Module):
    """Classifies images as real or generated."""

    width: int = 64
    """The channel count of the first layer; the widest has 32 times as many."""
    depth: int = len(_TRUNK_LAYERS)
    """The number of layers between the first and the residual block. A smaller number drops the earliest."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "width", "depth")
        super().__post_init__()

    @nn.compact
    def __call__(self, images: Array) -> Array:
        """Return the (batch,) logits that (batch, y, x, 3) images are real. Always uses batch statistics."""

        def apply_layers(features: Array, layers: tuple[tuple[int, int, int], ...]) -> Array:
            for multiplier, kernel_size, stride in layers:
                conv = Conv(multiplier * self.width, kernel_size, stride, batch_norm=True)
                features = nn.leaky_relu(conv(features, training=True), 0.2)
            return features

        features = apply_layers(nn.leaky_relu(Conv(self.width)(2 * images - 1), 0.2), _TRUNK_LAYERS[-self.depth :])
        pooled = (features + apply_layers(features, _RESIDUAL_LAYERS)).mean((1, 2))
        return nn.Dense(1)(nn.leaky_relu(nn.Dense(16 * self.width)(pooled), 0.2))[:, 0]
