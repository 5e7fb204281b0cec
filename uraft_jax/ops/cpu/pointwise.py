"""A 1 x 1 convolution as one matrix product, in the layout that XLA's CPU backend multiplies fastest."""

from jax import Array

from uraft_jax.ops.cpu.barrier import insert_barrier


def convolve(planes: Array, kernel: Array, bias: Array) -> Array:
    """Apply `kernel` (in, out) and `bias` (out,) to the channels of (batch, in, y, x)."""
    batch_size, channel_count, height, width = planes.shape
    # The kernel is stored transposed, or XLA folds the transpose into the product and takes its slow path.
    flat = insert_barrier(kernel.T) @ insert_barrier(planes.swapaxes(0, 1).reshape(channel_count, -1))
    return (flat + bias[:, None]).reshape(-1, batch_size, height, width).swapaxes(0, 1)
