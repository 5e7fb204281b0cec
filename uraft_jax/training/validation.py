"""A pass over the validation samples."""

from collections.abc import Callable
from contextlib import closing

import jax
import numpy as np
from jax.sharding import Mesh

from uraft_jax.errors import UraftError
from uraft_jax.runtime.random_keys import SampleIndex
from uraft_jax.training.batches import load_batches
from uraft_jax.training.image_summaries import NamedImages
from uraft_jax.training.parallel import (
    build_sharded_validation_step,
    get_local_indices,
    shard_batch,
    shard_sample_indices,
)
from uraft_jax.training.records import MetricsRow
from uraft_jax.training.settings import TrainSettings
from uraft_jax.training.task import Task, Variables, get_loader


def count_validation_samples(task: Task, settings: TrainSettings) -> int:
    """Count the samples of a validation pass.

    Args:
        task: its loader, if it has one, is opened.
        settings: the [train] section.

    Returns:
        `settings.validation_samples`, limited to the size of the source's validation set.

    Raises:
        UraftError: samples are requested from an empty validation set, or a plateau schedule has no validation.
    """
    loader, requested_count = get_loader(task), settings.validation_samples
    available_count = None if loader is None else loader.validation_size
    if requested_count and available_count == 0:
        raise UraftError(
            f"train.validation_samples = {requested_count}, but the source's validation set is empty; "
            "give the source a validation split, or set train.validation_samples=0"
        )
    if not requested_count and any(group.optimizer.schedule == "plateau" for group in task.groups.values()):
        raise UraftError(
            "train.validation_samples = 0, but the plateau schedule requires a validation loss; "
            "set optimizer.schedule to cosine or constant"
        )
    return requested_count if available_count is None else min(requested_count, available_count)


def build_validator(
    task: Task, settings: TrainSettings, mesh: Mesh
) -> Callable[[Variables], tuple[MetricsRow, NamedImages]]:
    """Build the function that runs a validation pass.

    Args:
        task: the task to validate.
        settings: the [train] section.
        mesh: from `create_batch_mesh`.

    Returns:
        A function from the variables to the mean of each metric, as `validation/NAME`, and the images of the
        first samples.

    Raises:
        UraftError: as `count_validation_samples` does.
    """
    run_step = build_sharded_validation_step(task, settings, mesh)
    sample_count = count_validation_samples(task, settings)
    batch_size = settings.batch_size // settings.accumulation
    batch_starts, local_indices = range(0, sample_count, batch_size), get_local_indices(mesh, batch_size)

    def validate(variables: Variables) -> tuple[MetricsRow, NamedImages]:
        # The last batch is padded, so that one program serves all batches; the padding is not counted.
        index_batches = (
            [SampleIndex(settings.seed, (start + i) % sample_count, validation=True) for i in local_indices]
            for start in batch_starts
        )
        batches = load_batches(get_loader(task), index_batches, len(local_indices), settings.loader_threads)
        with closing(batches):
            results = (
                jax.device_get(
                    run_step(variables, shard_sample_indices(mesh, start, batch_size), shard_batch(mesh, batch))
                )
                for start, batch in zip(batch_starts, batches, strict=True)
            )
            first_metrics, first_images = next(results)
            metrics = [first_metrics, *(result.metrics for result in results)]
        means = jax.tree.map(lambda *values: float(np.concatenate(values)[:sample_count].mean()), *metrics)
        images = {name: array[:sample_count] for name, array in first_images.items()}
        return {f"validation/{name}": mean for name, mean in means.items()}, images

    return validate
