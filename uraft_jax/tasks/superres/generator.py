"""The paper's generator (its sections 2.2.2 to 2.2.4). The defaults are the paper's sizes."""

from flax import linen as nn
from jax import Array

from uraft_jax.config.tables import require_at_least
from uraft_jax.errors import UraftError
from uraft_jax.ops.fusion import concatenate
from uraft_jax.tasks.superres.degradation import upsample_bicubic
from uraft_jax.tasks.superres.layers import Conv

# Without this scaling, 17 residual blocks amplify the features so much that the initial output is noise.
_RESIDUAL_SCALE = 0.2


class Generator(nn.Module):
    """Multi-scale branches, a residual trunk, and two 2x sub-pixel upsampling stages."""

    kernels: tuple[int, ...] = (3, 5, 7)
    """The kernel size of each branch."""
    width: int = 64
    """The channel count of each branch. The trunk has the sum over all branches."""
    blocks: int = 17
    """The number of residual blocks at the input resolution."""
    fine_width: int = 192
    """The channel count after the first upsampling stage."""
    fine_blocks: int = 3
    """The number of residual blocks between the two upsampling stages."""
    batch_norm: bool = True
    bicubic_skip: bool = False
    """Whether to predict the residual of bicubic upsampling, which converges faster in a short run."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "width", "fine_width")
        require_at_least(0, self, "blocks", "fine_blocks")
        if min(self.kernels, default=0) < 1:
            raise UraftError(f"kernels must be a non-empty list of sizes of at least 1; got {list(self.kernels)}")
        super().__post_init__()

    @property
    def receptive_radius(self) -> int:
        """An upper bound on the radius of an output pixel's receptive field, in input pixels."""
        branch_radius, trunk_radius = 4 * (max(self.kernels) // 2), 2 * self.blocks + 2
        return branch_radius + trunk_radius + self.fine_blocks + 2

    @nn.compact
    def __call__(self, low: Array, training: bool = False) -> Array:
        """Upscale a batch of images by a factor of 4.

        Args:
            low: (batch, y, x, 3) intensities from 0 to 1.
            training: Whether batch normalisation uses and updates the batch statistics.

        Returns:
            (batch, 4 y, 4 x, 3) intensities, not clipped to [0, 1].
        """

        def apply_conv(features: Array, channels: int, kernel_size: int = 3) -> Array:
            return Conv(channels, kernel_size, batch_norm=self.batch_norm)(features, training)

        def apply_branch(kernel_size: int) -> Array:
            def apply_block(features: Array) -> Array:
                return apply_conv(nn.relu(apply_conv(features, self.width, kernel_size)), self.width, kernel_size)

            features = apply_block(2 * low - 1)
            return features + apply_block(features)

        def apply_residual_blocks(features: Array, block_count: int) -> Array:
            channels = features.shape[-1]
            for _ in range(block_count):
                features += _RESIDUAL_SCALE * Conv(channels)(nn.relu(apply_conv(features, channels)))
            return features

        def upsample_features(features: Array) -> Array:
            return nn.leaky_relu(pixel_shuffle(Conv(4 * self.fine_width)(features)), 0.2)

        shallow = concatenate([apply_branch(size) for size in self.kernels], -1)
        upsampled = upsample_features(
            shallow + Conv(shallow.shape[-1])(apply_residual_blocks(shallow, self.blocks))
        )
        fine = upsample_features(
            upsampled + apply_conv(apply_residual_blocks(upsampled, self.fine_blocks), self.fine_width)
        )
        residual = nn.Conv(3, (3, 3), kernel_init=nn.initializers.normal(1e-3))(fine)
        return residual + (upsample_bicubic(low) if self.bicubic_skip else 0.5)


def pixel_shuffle(features: Array) -> Array:
    """Rearrange (batch, y, x, 4 channel) to (batch, 2 y, 2 x, channel), as in a sub-pixel convolution."""
    batch, height, width, _ = features.shape
    return features.reshape(batch, height, width, 2, -1).swapaxes(2, 3).reshape(batch, 2 * height, 2 * width, -1)
