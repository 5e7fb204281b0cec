"""The registry of frame readers. Each parses the header on opening and decodes frames on demand."""

from collections.abc import Callable
from pathlib import Path

from uraft_jax.io.readers.cameras import open_b16, open_cine, open_im7, open_mraw
from uraft_jax.io.readers.stack import Stack
from uraft_jax.io.readers.stills import open_image, open_npy, open_tiff
from uraft_jax.io.readers.video import open_video

READERS: dict[str, Callable[[Path], Stack]] = {
    **dict.fromkeys((".tif", ".tiff"), open_tiff),
    **dict.fromkeys((".png", ".bmp", ".jpg", ".jpeg", ".pgm"), open_image),
    ".npy": open_npy,
    ".b16": open_b16,
    ".im7": open_im7,
    ".cine": open_cine,
    **dict.fromkeys((".mraw", ".cihx"), open_mraw),
    **dict.fromkeys((".mp4", ".avi", ".mov", ".mkv"), open_video),
}
"""The reader for each lower-case suffix."""
