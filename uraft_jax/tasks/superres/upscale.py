"""Tiled inference with a trained generator, on images of any size."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from uraft_jax.config.tables import from_table
from uraft_jax.errors import UraftError
from uraft_jax.models.weights import Params, load_weights
from uraft_jax.runtime.filesystem import atomic_path
from uraft_jax.tasks.superres.degradation import SCALE
from uraft_jax.tasks.superres.generator import Generator
from uraft_jax.tasks.superres.images import convert_to_float, convert_to_integer
from uraft_jax.tasks.superres.task import MODEL_KIND

OUTPUT_SUFFIXES = (".png", ".tif", ".tiff")
MAX_PNG_PIXELS = 80_000_000
"""A PNG is assembled in memory, whereas a TIFF is written one tile at a time."""


class Upscaler:
    """Applies a generator in tiles. Each has a halo that covers the receptive field, so there are no seams."""

    def __init__(self, generator: Generator, variables: Params, tile_size: int = 128) -> None:
        """`tile_size` is in input pixels, and must be a multiple of 4."""
        self._apply_generator, self._variables = jax.jit(generator.apply), jax.device_put(variables)
        self._halo, self._tile_size = generator.receptive_radius, tile_size

    @classmethod
    def load(cls, path: str | Path) -> Upscaler:
        """Load a trained generator.

        Args:
            path: A weights file from a run of the task "superres".

        Returns:
            An upscaler with the default tile size.

        Raises:
            UraftError: If the file is unreadable or holds another kind of model.
        """
        weights = load_weights(path)
        settings = dict(weights.model_config)
        if (kind := settings.pop("kind", None)) != MODEL_KIND:
            raise UraftError(
                f"{path}: the model kind is {kind!r}; expected {MODEL_KIND!r}; "
                "create such weights with `uraft train superres-small`"
            )
        return cls(from_table(Generator, settings, "generator"), weights.params)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Upscale (y, x, 3) uint8 or uint16 pixels to (4 y, 4 x, 3) of the same dtype."""
        output = np.empty((SCALE * pixels.shape[0], SCALE * pixels.shape[1], 3), pixels.dtype)
        for top, left, tile in self._upscale_tiles(pixels):
            output[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
        return output

    def write(self, pixels: np.ndarray, path: Path) -> None:
        """Upscale an image and write the result.

        Args:
            pixels: (y, x, 3) uint8 or uint16.
            path: A PNG or TIFF file. A TIFF is tiled, and never held in memory in full.

        Raises:
            UraftError: If a PNG would exceed `MAX_PNG_PIXELS`.
        """
        import tifffile
        from imagecodecs import png_encode

        height, width = (SCALE * length for length in pixels.shape[:2])
        is_png = path.suffix.lower() == ".png"
        if is_png and height * width > MAX_PNG_PIXELS:
            raise UraftError(
                f"{path}: {width} x {height} exceeds the limit of {MAX_PNG_PIXELS:,} pixels for a PNG; use .tif"
            )
        with atomic_path(path) as temporary_path:
            if is_png:
                temporary_path.write_bytes(png_encode(self(pixels)))
                return
            # Classic TIFF is more widely supported than BigTIFF, but limited to 4 GiB.
            with tifffile.TiffWriter(temporary_path, bigtiff=SCALE**2 * pixels.nbytes > 2**31) as tiff:
                tiles, tile_shape = (
                    (tile for *_, tile in self._upscale_tiles(pixels)),
                    (SCALE * self._tile_size,) * 2,
                )
                tiff.write(tiles, shape=(height, width, 3), dtype=pixels.dtype, tile=tile_shape, photometric="rgb")

    def _upscale_tiles(self, pixels: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yield (top, left, tile) in output pixels, in row-major order."""
        for top, input_rows, output_rows in self._iterate_windows(pixels.shape[0]):
            for left, input_columns, output_columns in self._iterate_windows(pixels.shape[1]):
                window = convert_to_float(pixels[None, input_rows, input_columns])
                upscaled: Any = self._apply_generator(self._variables, window)
                tile = np.asarray(upscaled)[0, output_rows, output_columns]
                yield top, left, convert_to_integer(tile, pixels.dtype)

    def _iterate_windows(self, length: int) -> Iterator[tuple[int, slice, slice]]:
        """Yield each tile's output offset, input window and slice of the upscaled window, along one axis.

        At an edge the window shifts inwards, so all windows have one size and the generator compiles once.
        """
        window_size = min(length, self._tile_size + 2 * self._halo)
        for tile_start in range(0, length, self._tile_size):
            window_start = min(max(tile_start - self._halo, 0), length - window_size)
            offset = tile_start - window_start
            output_slice = slice(SCALE * offset, SCALE * (offset + self._tile_size))
            yield SCALE * tile_start, slice(window_start, window_start + window_size), output_slice
