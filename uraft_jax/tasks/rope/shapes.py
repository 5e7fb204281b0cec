"""Shapes of the rope, and the distance between two shapes."""

from typing import NamedTuple

import numpy as np

from uraft_jax.tasks.rope.scene import LINK_COUNT, LINK_LENGTH, MAX_JOINT_ANGLE

_MODE_COUNT = 4
"""The number of cosine modes in the joint angles of a random shape."""
_MAX_JOINT_ANGLE_SCALE = 0.3
"""The upper bound of the scale of those angles, in radians."""
_MAX_CENTRE_OFFSET = 0.12
"""In metres, along each axis."""


class Shape(NamedTuple):
    """The configuration of the rope on the table."""

    headings: np.ndarray
    """(LINK_COUNT,): the direction of each link, in radians anticlockwise from the x axis."""
    centre: np.ndarray
    """(2,): the mean position of the links, in metres."""

    @property
    def positions(self) -> np.ndarray:
        """(LINK_COUNT, 2): the centre of each link, in metres."""
        link_vectors = LINK_LENGTH * np.column_stack([np.cos(self.headings), np.sin(self.headings)])
        link_centres = link_vectors.cumsum(0) - link_vectors / 2
        return link_centres - link_centres.mean(0) + self.centre


def create_straight_shape(degrees: float) -> Shape:
    """Create a straight shape through the centre of the table, at `degrees` anticlockwise from the x axis."""
    return Shape(np.full(LINK_COUNT, np.radians(degrees)), np.zeros(2))


def sample_shape(rng: np.random.Generator) -> Shape:
    """Sample a smooth shape of random curvature and direction that lies entirely in the field of view."""
    modes = np.cos(np.pi * np.outer(np.linspace(0, 1, LINK_COUNT), np.arange(_MODE_COUNT)))
    coefficients, scale = rng.normal(size=_MODE_COUNT), rng.uniform(0, _MAX_JOINT_ANGLE_SCALE)
    joint_angles = modes @ coefficients * scale / np.sqrt(_MODE_COUNT / 2)
    headings = rng.uniform(0, 2 * np.pi) + joint_angles.clip(-MAX_JOINT_ANGLE, MAX_JOINT_ANGLE).cumsum()
    return Shape(headings, rng.uniform(-_MAX_CENTRE_OFFSET, _MAX_CENTRE_OFFSET, 2))


def compute_geom_distance(positions: np.ndarray, goal_positions: np.ndarray) -> float:
    """Compute the paper's metric: the summed distances in metres between two (LINK_COUNT, 2) sets of links.

    The two ends are indistinguishable in an image, so the minimum over both link orders is returned.
    """
    link_orders = goal_positions, goal_positions[::-1]
    return float(min(np.linalg.norm(positions - targets, axis=1).sum() for targets in link_orders))
