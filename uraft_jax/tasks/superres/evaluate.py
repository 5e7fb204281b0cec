"""PSNR and SSIM of upscaling methods on the same images, and a figure that compares their outputs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure

from uraft_jax.config.tables import Registry
from uraft_jax.errors import UraftError
from uraft_jax.models.weights import load_weights
from uraft_jax.tasks.superres.crops import crop_example
from uraft_jax.tasks.superres.degradation import SCALE, Degradation, ShuffledDegradation, upsample_bicubic
from uraft_jax.tasks.superres.images import convert_to_float, convert_to_integer
from uraft_jax.tasks.superres.metrics import SSIM_WINDOW_SIZE, compute_psnr, compute_ssim
from uraft_jax.tasks.superres.sources import SOURCES, Example, ExampleReader

UpscalingMethod = Callable[[np.ndarray], np.ndarray]
"""Maps (y, x, 3) uint8 to (4 y, 4 x, 3) uint8."""

PATCH_SIZE = 256
"""Images are scored in patches of at most this side, which is the image size of UC Merced and Alsat-2B."""
_PREVIEW_COUNT = 4


class Trial(NamedTuple):
    """One low-resolution patch, its ground truth, and the output of each method."""

    low: np.ndarray
    high: np.ndarray
    outputs: dict[str, np.ndarray]
    scores: dict[str, np.ndarray]
    """By method, (2,): PSNR in dB, and SSIM."""


class Evaluation(NamedTuple):
    """The scores of all methods on all images."""

    scores: dict[str, np.ndarray]
    """By method, (image, 2): the mean PSNR and SSIM of each image."""
    preview_trials: list[Trial]
    """The first trial of each of the first `_PREVIEW_COUNT` images."""


def upscale_pixels_bicubic(pixels: np.ndarray) -> np.ndarray:
    """Upscale (y, x, 3) integer pixels by bicubic interpolation. This is the baseline `UpscalingMethod`."""
    upsampled = upsample_bicubic(jax.device_put(convert_to_float(pixels[None])))
    return convert_to_integer(np.asarray(upsampled)[0], pixels.dtype)


def list_test_examples(weights_path: str | Path) -> list[ExampleReader]:
    """List the test split of the data source that is recorded in a weights file."""
    source_table = load_weights(weights_path).provenance.get("config", {}).get("data")
    if source_table is None:
        raise UraftError(f"{weights_path}: its provenance has no config.data to evaluate on; pass --images")
    return Registry(SOURCES).build(source_table, "data").list_examples("test")


def evaluate_methods(
    methods: Mapping[str, UpscalingMethod],
    readers: Iterable[ExampleReader],
    degradation: Degradation,
    draw_count: int = 16,
) -> Evaluation:
    """Score each method on the same low-resolution patches.

    Args:
        methods: The upscaling methods, by name.
        readers: One function for each image, which reads it.
        degradation: Produces the input for an example that has no low-resolution image.
        draw_count: The number of random degradations of each such patch. Their keys are fixed.

    Returns:
        The mean scores of each image, and a few trials for `create_comparison_figure`.

    Raises:
        UraftError: If `draw_count` is below 1, or an image is unreadable or smaller than the SSIM window.
    """
    if draw_count < 1:
        raise UraftError(f"--draws must be at least 1; got {draw_count}")
    degrade_image = jax.jit(degradation)

    def run_trials(example: Example, key: jax.Array) -> Iterator[Trial]:
        is_random = example.low is None and isinstance(degradation, ShuffledDegradation)
        repeats = range(draw_count if is_random else 1)
        for trial_index, (window, _) in enumerate(product(_iterate_patch_windows(example), repeats)):
            high, low = crop_example(example, *window)
            if low is None:
                low = np.asarray(degrade_image(high, jax.random.fold_in(key, trial_index)))
            low = convert_to_integer(low, np.dtype(np.uint8))
            outputs = {name: method(low) for name, method in methods.items()}
            scores = {
                name: np.array(_compute_scores(convert_to_float(output), high)) for name, output in outputs.items()
            }
            yield Trial(low, high, outputs, scores)

    image_scores: list[np.ndarray] = []
    preview_trials: list[Trial] = []
    for image_index, read_example in enumerate(readers):
        trial_scores: list[list[np.ndarray]] = []
        for trial in run_trials(read_example(), jax.random.key(image_index)):
            if image_index < _PREVIEW_COUNT and not trial_scores:
                preview_trials.append(trial)
            trial_scores.append(list(trial.scores.values()))
        image_scores.append(np.mean(trial_scores, 0))
    return Evaluation(dict(zip(methods, np.stack(image_scores, 1), strict=True)), preview_trials)


def create_comparison_figure(trials: list[Trial]) -> Figure:
    """Plot one row for each trial: the input, each method's output with its scores, and the ground truth."""
    titles = ["input", *trials[0].outputs, "ground truth"]
    figure = Figure(figsize=(2.2 * len(titles), 2.4 * len(trials)), layout="constrained")
    grid = figure.subplots(len(trials), len(titles), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for row, trial in zip(grid, trials, strict=True):
        for axes, image in zip(row, [trial.low, *trial.outputs.values(), trial.high], strict=True):
            axes.imshow(image, interpolation="nearest")
        for axes, (psnr, ssim) in zip(row[1:-1], trial.scores.values(), strict=True):
            axes.set_xlabel(f"{psnr:.2f} dB, SSIM {ssim:.3f}", fontsize=9)
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title("\n".join(title.rsplit("/", 2)[-2:]), fontsize=9, parse_math=False)
    return figure


@jax.jit
def _compute_scores(image: jax.Array, target: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Compute the PSNR and the SSIM of one (y, x, 3) image."""
    return compute_psnr(image[None], target[None])[0], compute_ssim(image[None], target[None])[0]


def _iterate_patch_windows(example: Example) -> Iterator[tuple[int, int, int, int]]:
    """Tile the centre of the image with disjoint patches: (top, left, height, width) in low-resolution pixels."""
    low_shape = [length // SCALE for length in example.high.shape[:2]]
    if SCALE * min(low_shape) < SSIM_WINDOW_SIZE:
        raise UraftError(
            f"{example.name}: is {SCALE * low_shape[1]} x {SCALE * low_shape[0]} pixels after cropping to "
            f"multiples of {SCALE}; expected both sides to be at least {SSIM_WINDOW_SIZE}, the SSIM window size"
        )
    height, width = patch_shape = [min(length, PATCH_SIZE // SCALE) for length in low_shape]
    starts = (
        range(length % size // 2, length - size + 1, size)
        for length, size in zip(low_shape, patch_shape, strict=True)
    )
    return ((top, left, height, width) for top, left in product(*starts))
