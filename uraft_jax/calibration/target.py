"""Finding the dots of a calibration target, and each one's row and column."""

from collections import deque

import numpy as np
from scipy import ndimage, spatial

from uraft_jax.errors import UraftError

_MIN_DOTS = 9
_MIN_DOT_AREA = 5  # pixels of area
_TOLERANCE = 0.3  # of the spacing: how far a dot may lie from where its neighbour predicts it


def find_grid(image: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Find the dots in a (y, x) image. They may be bright or dark, and the grid rotated by under 45 degrees.

    Returns:
        The dots' (dot, 2) integer grid indices, and their (dot, 2) centres in pixels, both as x, y.

    Raises:
        UraftError: if too few dots lie on a grid. `name` starts the message.
    """
    centres = _find_dot_centres(image.astype(np.float32))
    image_centre = (np.array(image.shape[::-1]) - 1) / 2
    indexed = _index_dots(centres, image_centre) if len(centres) >= _MIN_DOTS else {}
    grid_indices = np.array(list(indexed)).reshape(-1, 2)
    if len(grid_indices) < max(_MIN_DOTS, len(centres) / 2) or min(len(set(axis)) for axis in grid_indices.T) < 3:
        raise UraftError(
            f"{name}: {len(grid_indices)} of {len(centres)} spots lie on a square grid; "
            "a target must show at least 3 x 3 whole dots and little else"
        )
    return grid_indices.astype(float), centres[list(indexed.values())]


def _find_dot_centres(image: np.ndarray) -> np.ndarray:
    smooth = ndimage.gaussian_filter(image, 1.0)
    window = max(image.shape) // 8 + 1
    detail = smooth - ndimage.uniform_filter(smooth, window)
    if np.mean(detail**3) < 0:  # dark dots on a bright plate skew the intensities negatively
        smooth = -smooth
    # An opening wider than any dot follows uneven illumination, and the edge of the plate too.
    height = smooth - ndimage.grey_opening(smooth, window)
    height -= np.median(height)
    peak = np.maximum(ndimage.maximum_filter(height, window), 0.3 * np.percentile(height, 99.9))
    excess = height - 0.5 * peak
    labels, count = ndimage.label(excess > 0)
    areas = np.bincount(labels.ravel(), minlength=count + 1)
    is_dot = areas >= _MIN_DOT_AREA
    is_dot[np.r_[0, labels[0], labels[-1], labels[:, 0], labels[:, -1]]] = False  # a cut dot is off centre
    if not is_dot.any():
        return np.empty((0, 2))
    median_area = np.median(areas[is_dot])
    dots = np.flatnonzero(is_dot & (areas > median_area / 4) & (areas < median_area * 4))
    return np.array(ndimage.center_of_mass(excess, labels, dots)).reshape(-1, 2)[:, ::-1]


def _index_dots(centres: np.ndarray, image_centre: np.ndarray) -> dict[tuple[int, int], int]:
    """Index the dots breadth first from the centre. Each step is predicted by the last, so the grid may curve."""
    tree = spatial.KDTree(centres)
    first = int(tree.query(image_centre)[1])
    # The median steps right and down near the centre: a missing dot or a speck does not move a median.
    nearby = centres[tree.query(image_centre, _MIN_DOTS)[1]]
    offsets = (centres[tree.query(nearby, _MIN_DOTS)[1][:, 1:]] - nearby[:, None]).reshape(len(nearby), -1, 2)
    steps = np.array([_compute_median_step(offsets, axis) for axis in (0, 1)])

    indexed, visited, queue = {(0, 0): first}, {first}, deque([((0, 0), steps)])
    while queue:
        grid_index, steps = queue.popleft()
        position = centres[indexed[grid_index]]
        for axis, sign in ((0, 1), (0, -1), (1, 1), (1, -1)):
            neighbour = (grid_index[0] + sign * (axis == 0), grid_index[1] + sign * (axis == 1))
            distance, nearest_dot = tree.query(position + sign * steps[axis])
            is_close = distance < _TOLERANCE * np.hypot(*steps[axis])
            if is_close and neighbour not in indexed and nearest_dot not in visited:
                indexed[neighbour] = nearest_dot
                visited.add(nearest_dot)
                next_steps = steps.copy()
                next_steps[axis] = sign * (centres[nearest_dot] - position)
                queue.append((neighbour, next_steps))
    return indexed


def _compute_median_step(offsets: np.ndarray, axis: int) -> np.ndarray:
    """Return the median over dots of the shortest of their (dot, neighbour, 2) `offsets` along `axis`."""
    along, across = np.abs(offsets[..., axis]), np.abs(offsets[..., 1 - axis])
    nearest = np.where(along > across, np.hypot(along, across), np.inf).argmin(axis=1)
    steps = offsets[np.arange(len(offsets)), nearest]
    return np.median(steps * np.sign(steps[:, axis, None]), axis=0)
