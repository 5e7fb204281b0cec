"""Conversion of vectors between their particle's frame-A position and the midpoint of its displacement."""

from jax import Array

from uraft_jax.contracts import Anchor
from uraft_jax.ops.sampling import warp_image

_FRACTION_OF_DISPLACEMENT = {"frame_a": 0.0, "midpoint": 0.5}
# Each fixed-point iteration multiplies the error by half the displacement gradient, which is well under 1 in PIV.
_ITERATION_COUNT = 3


def convert_anchor(flow: Array, source: Anchor, target: Anchor, scale: int = 1) -> Array:
    """Resample a flow so that it describes the same motion from another anchor.

    Args:
        flow: (batch, y, x, 2), in pixels of the full-size frame.
        source: The anchor of `flow`: "frame_a" or "midpoint".
        target: The anchor of the result.
        scale: The spacing of the vectors in pixels, as in `Iterate`.

    Returns:
        (batch, y, x, 2), in the same units.
    """
    if source == target:
        return flow
    factor = (_FRACTION_OF_DISPLACEMENT[source] - _FRACTION_OF_DISPLACEMENT[target]) / scale
    converted = flow
    for _ in range(_ITERATION_COUNT):
        converted = warp_image(flow, factor * converted)
    return converted
