"""Write generated pairs to a directory in the layout of Cai's data set, which other tools also read."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

import jax
import numpy as np
from jax import Array

from uraft_jax.config.tables import Table
from uraft_jax.contracts import Batch
from uraft_jax.errors import UraftError
from uraft_jax.ops.anchor import convert_anchor
from uraft_jax.runtime.random_keys import VALIDATION_STEP, Stream, derive_stream_key
from uraft_jax.version import __version__

MANIFEST = "generated.json"
"""Written last, so that its presence indicates a complete export."""
FORMAT_VERSION = 1
MAX_PAIRS = 1_000_000


def export_pairs(
    sample: Callable[[Array, Array], Batch],
    output_directory: Path,
    count: int,
    seed: int,
    settings: Table,
    track_progress: Callable[[range], Iterable[int]] = iter,
) -> None:
    """Write pairs as 8-bit TIFF frames and .flo fields, from a random stream that training never uses.

    Args:
        sample: A source's `sample(key, step)`.
        output_directory: A new or empty directory.
        count: The number of pairs, from 1 to `MAX_PAIRS`.
        seed: From 0 to 2**32 - 1.
        settings: The source's config table, which is stored in the manifest.
        track_progress: Wraps the range of pair indices, for example in a progress bar.

    Raises:
        UraftError: `count` or `seed` is out of range, the directory is not empty, or `sample` has no ground truth.
    """
    from PIL import Image

    from uraft_jax.io.flow_files import write_flo
    from uraft_jax.io.staging import stage_directory

    if not 1 <= count <= MAX_PAIRS:
        raise UraftError(f"count must be from 1 to {MAX_PAIRS:,}; got {count}")
    if not 0 <= seed < 2**32:
        raise UraftError(f"seed must be from 0 to {2**32 - 1:,}; got {seed}")

    @jax.jit
    def generate_pair(key: Array, index: Array) -> tuple[Array, Array, Array]:
        pair = sample(jax.random.fold_in(key, index), jax.numpy.int32(VALIDATION_STEP))
        if pair.flow is None:
            raise UraftError("the source provides no ground-truth field to export")
        flow = convert_anchor(pair.flow[None], pair.anchor, "midpoint")[0]
        return pair.frame_a, pair.frame_b, jax.numpy.where(pair.mask > 0, flow, np.nan)

    key = derive_stream_key(seed, Stream.EXPORT)  # traced, so that all seeds use one compiled program
    manifest = {"format_version": FORMAT_VERSION, "package_version": __version__, "pairs": count, "seed": seed}
    with stage_directory(output_directory) as staging:
        for index in track_progress(range(count)):
            *frames, flow = jax.device_get(generate_pair(key, index))
            for frame_number, frame in enumerate(frames, start=1):
                pixels = np.rint(255 * frame[..., 0].clip(0, 1)).astype(np.uint8)
                Image.fromarray(pixels).save(staging / f"pair_{index:06d}_img{frame_number}.tif")
            write_flo(staging / f"pair_{index:06d}_flow.flo", flow)
        (staging / MANIFEST).write_text(json.dumps(manifest | {"anchor": "midpoint", "data": settings}, indent=2))
