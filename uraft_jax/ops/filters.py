"""Small filters, written as sums of shifted slices, which XLA fuses into one pass."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uraft_jax.ops.fusion import fusion_barrier

Taps = Sequence[float] | np.ndarray
BINOMIAL = (0.25, 0.5, 0.25)
_FFT_MULTIPLE = 32


def correlate_axis(array: Array, taps: Taps, axis: int) -> Array:
    """Correlate one axis with `taps` without padding, so that it shortens by len(taps) - 1."""
    size = array.shape[axis] - len(taps) + 1
    terms = (float(tap) * lax.slice_in_dim(array, i, i + size, axis=axis) for i, tap in enumerate(taps) if tap)
    return jnp.asarray(sum(terms))


def filter_axis(array: Array, taps: Taps, axis: int, mode: str = "reflect") -> Array:
    """Correlate one axis with an odd number of `taps`, after padding it with the `mode` of `jnp.pad`."""
    radius = len(taps) // 2
    padding = [(radius, radius) if i == axis else (0, 0) for i in range(array.ndim)]
    return correlate_axis(fusion_barrier(jnp.pad(fusion_barrier(array), padding, mode)), taps, axis)


def filter_separable(image: Array, taps: Taps, mode: str = "reflect") -> Array:
    """Correlate an image with the same taps along y and along x.

    Args:
        image: (batch, y, x, channel).
        taps: An odd number of coefficients.
        mode: The padding mode of `jnp.pad`.

    Returns:
        An array of the shape of `image`.
    """
    return filter_axis(filter_axis(image, taps, 1, mode), taps, 2, mode)


def apply_gaussian_blur(image: Array, sigma: float, mode: str = "reflect") -> Array:
    """Blur (batch, y, x, channel) with a Gaussian of `sigma` pixels, truncated at 2.5 sigma."""
    radius = int(np.ceil(2.5 * sigma))
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return filter_separable(image, taps / taps.sum(), mode)


def build_identity_kernel(side: int) -> Array:
    """Build the (side, side) kernel that leaves an image unchanged; `side` is odd."""
    return jnp.pad(jnp.ones((1, 1)), side // 2)


def filter_by_fft(image: Array, kernel: Array) -> Array:
    """Convolve (batch, y, x, 1) with a large square `kernel` of odd side, with reflection padding."""
    radius, (height, width) = len(kernel) // 2, image.shape[1:3]
    # Other sizes may have large prime factors, which make the transform slow.
    padding = [(radius, radius + -(side + 2 * radius) % _FFT_MULTIPLE) for side in (height, width)]
    padded = jnp.pad(image[..., 0], ((0, 0), *padding), "reflect")
    product = jnp.fft.rfft2(padded) * jnp.fft.rfft2(kernel, padded.shape[1:])
    return jnp.fft.irfft2(product, padded.shape[1:])[:, 2 * radius :, 2 * radius :, None][:, :height, :width]


def get_interior_views(image: Array, halo: int) -> Callable[[int, int], Array]:
    """Return a function of (dy, dx), each within +-`halo`, that slices `image` without its halo at that offset."""
    bottom, right = (side - halo for side in image.shape[1:3])
    return lambda dy, dx: image[:, halo + dy : bottom + dy, halo + dx : right + dx]


def crop_halo(image: Array, halo: int) -> Array:
    """Remove `halo` pixels from every side of (batch, y, x, channel)."""
    return get_interior_views(image, halo)(0, 0)


def pad_edges(image: Array, halo: int) -> Array:
    """Add `halo` pixels on every side of (batch, y, x, channel) by repeating its edges."""
    return fusion_barrier(jnp.pad(fusion_barrier(image), ((0, 0), (halo, halo), (halo, halo), (0, 0)), "edge"))


def get_shifted_views(image: Array, radius: int) -> Callable[[int, int], Array]:
    """Return a function of (dy, dx), each within +-`radius`, that reads all of `image` there; edges repeat."""
    return get_interior_views(pad_edges(image, radius), radius)


def blur_binomial(image: Array, mask: Array | None = None) -> Array:
    """Apply the 3 x 3 binomial blur, which loses a halo of 1 pixel, and multiply by `mask` in the same pass."""
    view = get_interior_views(fusion_barrier(image), 1)
    taps = list(enumerate(BINOMIAL, -1))
    blurred = jnp.asarray(sum(tap_y * sum(tap_x * view(dy, dx) for dx, tap_x in taps) for dy, tap_y in taps))
    return fusion_barrier(blurred if mask is None else blurred * mask)


def compute_squared_hessian(image: Array) -> Array:
    """Compute f_yy^2 + f_xx^2 + 2 f_xy^2 for each channel of (batch, y, x, channel), losing a halo of 1 pixel."""
    f_y, f_x = fusion_barrier((jnp.diff(image, axis=1), jnp.diff(image, axis=2)))
    f_yy, f_xx, f_xy = jnp.diff(f_y, axis=1), jnp.diff(f_x, axis=2), jnp.diff(f_y, axis=2)
    return fusion_barrier(f_yy[:, :, 1:-1] ** 2 + f_xx[:, 1:-1] ** 2 + 2 * f_xy[:, 1:, 1:] ** 2)


def close_binary(mask: Array, radius: int) -> Array:
    """Close a boolean (batch, y, x, 1) mask: fill every gap too small for a square of side 2 `radius` + 1.

    The square may overhang the image by half, so a gap at an edge needs only half that width to stay open.
    """

    def dilate_mask(mask: Array) -> Array:
        mask = jnp.pad(mask, ((0, 0), (radius, radius), (radius, radius), (0, 0)))
        for axis in (1, 2):
            window_size = 1
            while window_size < 2 * radius + 1:  # doubling the window needs only log(radius) passes
                offset, mask = min(window_size, 2 * radius + 1 - window_size), fusion_barrier(mask)
                mask = lax.slice_in_dim(mask, offset, None, axis=axis) | lax.slice_in_dim(
                    mask, 0, -offset, axis=axis
                )
                window_size += offset
        return fusion_barrier(mask)

    return ~dilate_mask(~dilate_mask(mask))
