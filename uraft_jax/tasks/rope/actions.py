"""Pick-and-move actions: (pick x, pick y, move x, move y), each from -1 to 1, with x right and y up.

A pick coordinate of 1 is the edge of the image; a move of 1 is `MAX_MOVE`.
"""

import numpy as np

MAX_MOVE = 0.1
"""The largest displacement of one action along each axis, in metres."""
ROPE_THRESHOLD = 40
"""A pixel belongs to the rope if its red value exceeds its blue value by more than this, out of 255."""


def segment_rope(image: np.ndarray) -> np.ndarray:
    """Return the (y, x) boolean mask of the rope in a (y, x, 3) uint8 image."""
    return image[..., 0].astype(int) - image[..., 2] > ROPE_THRESHOLD


def sample_actions(image: np.ndarray, action_count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample actions uniformly: a pick on any pixel of the rope, and any move of up to `MAX_MOVE` per axis.

    Args:
        image: A square (y, x, 3) uint8 image of the rope.
        action_count: The number of actions.
        rng: The random number generator.

    Returns:
        (action_count, 4) float32 actions.
    """
    rows, columns = np.nonzero(segment_rope(image))
    pixel_indices = rng.integers(len(rows), size=action_count)
    x, y = (2 * (coordinates[pixel_indices] + 0.5) / len(image) - 1 for coordinates in (columns, rows))
    return np.column_stack([x, -y, rng.uniform(-1, 1, (action_count, 2))]).astype(np.float32)
