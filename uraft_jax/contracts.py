"""The interfaces between sources, networks and objectives, which make any combination of them work.

Lengths are in pixels. Arrays are (batch, y, x, channel); channel 0 is u (right), channel 1 is v (down).
The third contract, the task, belongs to the trainer: see `uraft_jax.training.task`.
"""

from typing import Literal, NamedTuple, Protocol

from flax import struct
from jax import Array

Anchor = Literal["frame_a", "midpoint"]
"""Where a vector is located: at its particle's position in frame A, or at the midpoint of its displacement."""


class Batch(struct.PyTreeNode):
    """Frame pairs. The network receives `crop(frame)`; a loss may warp into the margin around it."""

    frame_a: Array
    """(batch, y, x, 1) intensities from 0 to 1, margin included."""
    frame_b: Array
    mask: Array
    """(batch, y, x, 1): 1 where a pixel is included, 0 where it is masked."""
    flow: Array | None = None
    """(batch, y, x, 2) true displacement in pixels, if it is known."""
    anchor: Anchor = struct.field(pytree_node=False, default="midpoint")
    margin: int = struct.field(pytree_node=False, default=0)

    def crop(self, array: Array) -> Array:
        """Remove the margin from a frame-sized (batch, y, x, channel) array."""
        height, width = array.shape[1:3]
        return array[:, self.margin : height - self.margin, self.margin : width - self.margin]


class Iterate(struct.PyTreeNode):
    """One of a recurrent network's successive estimates."""

    flow: Array
    """(batch, ceil(y / scale), ceil(x / scale), 2), in pixels of the full-size frame at every scale."""
    scale: int = struct.field(pytree_node=False, default=1)
    """Each vector represents a block of scale x scale pixels, counted from the top left."""


class Prediction(struct.PyTreeNode):
    """A network's iterates, in order. The last is the final estimate and has scale 1."""

    iterates: tuple[Iterate, ...]
    anchor: Anchor = struct.field(pytree_node=False)
    uncertainty: Array | None = None
    """(batch, y, x, 1): the standard deviation of each component of `flow`, in pixels."""

    @property
    def flow(self) -> Array:
        """(batch, y, x, 2): the final displacement estimate, in pixels."""
        return self.iterates[-1].flow


class Predict(Protocol):
    """A network with its weights bound."""

    def __call__(self, frame_a: Array, frame_b: Array, visible: Array | None = None) -> Prediction:
        """Estimate the displacement from `frame_a` to `frame_b`.

        Args:
            frame_a: (batch, y, x, 1) intensities from 0 to 1.
            frame_b: the same, at the later time.
            visible: (batch, y, x, 1), 0 on hidden pixels. Only an objective that hides parts of the frames
                passes it; a network that is never trained with one need not accept it.

        Returns:
            The network's iterates and their anchor.
        """


class Score(NamedTuple):
    """An objective's output. Every value is (batch,), so samples can be sharded over any number of devices."""

    terms: dict[str, Array]
    """Weighted loss terms; the loss is their sum."""
    metrics: dict[str, Array]
    """Logged, never differentiated."""


class Objective(Protocol):
    """A frozen dataclass of settings that scores a network on a batch."""

    @property
    def needs_truth(self) -> bool:
        """Unless this is true, the objective receives the batch with `flow=None`."""

    def __call__(self, predict: Predict, batch: Batch, step: Array, keys: Array) -> Score:
        """Compute the loss terms and metrics of each sample.

        Args:
            predict: the network.
            batch: the frame pairs.
            step: the scalar training step, for warm-ups.
            keys: (batch,) random keys, one for each sample.

        Returns:
            The terms and metrics, each (batch,).
        """
