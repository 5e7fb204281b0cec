"""The correlation pyramid with its normalisation, and its lookup, as modules without parameters."""

from collections.abc import Sequence
from typing import Literal, get_args

import flax.linen as nn
from jax import Array

from uraft_jax.errors import UraftError
from uraft_jax.ops.correlation import Volume, build_correlation_pyramid, look_up_correlations, standardise_features

Normalisation = Literal["sqrt_channels", "standardised"]
"""The paper leaves its "cost volume normalization" undefined. RAFT32-PIV divides the dot products by
sqrt(channels); "standardised" also gives each pair's features mean 0 and variance 1 first, as UFlow does."""

# The volume grows as the square of the area: at this size it takes 16 GiB for one pair.
MAX_PIXELS = 256 * 256


class CorrelationPyramid(nn.Module):
    """Maps two (batch, y, x, channel) arrays to one (batch, y, x, y // 2^n, x // 2^n) volume for each level n."""

    levels: int = 4
    normalisation: Normalisation = "sqrt_channels"
    stored: bool = True

    def __call__(self, features_a: Array, features_b: Array) -> list[Volume]:
        self._validate_settings(*features_b.shape[1:3])
        if self.normalisation == "standardised":
            features_a, features_b = standardise_features(features_a, features_b)
        return build_correlation_pyramid(features_a, features_b, self.levels, self.stored)

    def _validate_settings(self, height: int, width: int) -> None:
        if self.normalisation not in (choices := get_args(Normalisation)):
            raise UraftError(f"normalisation must be {' or '.join(choices)}; got {self.normalisation!r}")
        if min(height, width) < (min_side := 2 ** (self.levels - 1)):
            raise UraftError(
                f"levels = {self.levels} requires at least {min_side} x {min_side} px; got {height} x {width}"
            )
        if self.stored and height * width > MAX_PIXELS:
            gibibytes = 4 * (height * width) ** 2 / 2**30
            raise UraftError(
                f"the correlation volume of {height} x {width} px needs {gibibytes:.0f} GiB;"
                f" use tiles of at most {MAX_PIXELS} pixels, or set stored_volume = false"
            )


class CorrelationLookup(nn.Module):
    """Maps a pyramid and a flow (batch, y, x, 2) to (batch, y, x, levels (2 radius + 1)^2) correlations."""

    radius: int = 4

    def __call__(self, pyramid: Sequence[Volume], flow: Array) -> Array:
        return look_up_correlations(pyramid, flow, self.radius)
