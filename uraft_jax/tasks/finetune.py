"""Fine-tuning a network on a recording without labels. The result is kept only if it lowers the held-out error."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, cast

import numpy as np

from uraft_jax.config.files import parse_overrides, read_config
from uraft_jax.config.tables import Table, from_table, require_at_least
from uraft_jax.data.noise_spectrum import fit_matched_filter, needs_prefilter
from uraft_jax.errors import UraftError
from uraft_jax.io.paths import check_output
from uraft_jax.models.compact.network import Compact
from uraft_jax.models.pretrained import load_network
from uraft_jax.models.weights import Params, Weights, load_weights, save_weights
from uraft_jax.ops.filters import build_identity_kernel
from uraft_jax.ops.halfway import RESIDUAL_HALO
from uraft_jax.tasks.piv import PivConfig
from uraft_jax.tasks.restaged import RestagedSource
from uraft_jax.training.loop import train
from uraft_jax.training.parallel import create_batch_mesh
from uraft_jax.training.task import Variables
from uraft_jax.training.validation import build_validator

MIN_ERROR_REDUCTION = 0.1
"""The fraction by which the error must fall. Adapting to the restaging itself lowers it by up to this much, which
does not transfer to recorded pairs."""
_OVERRIDES_BY_MODEL_KIND: dict[str, tuple[str, ...]] = {
    "compact": ("model.unroll=false",),  # with so few steps, compilation costs more than unrolling saves
    "raft32": ("data.size=32", "data.flow.max_displacement=4"),
}


class FinetuneResult(NamedTuple):
    """Average endpoint errors in pixels, on held-out restaged pairs. Both are None if training was skipped."""

    # The field names are also keys of the provenance in the weights file.
    before: float | None = None
    """The error of the original weights."""
    after: float | None = None
    """The error of the fine-tuned weights."""

    @property
    def improved(self) -> bool:
        """Whether the error fell by more than `MIN_ERROR_REDUCTION`, so that the fine-tuned weights were kept."""
        if self.before is None or self.after is None:
            return False
        return self.after < (1 - MIN_ERROR_REDUCTION) * self.before


def finetune(
    recording: str | Path,
    output: str | Path,
    model: str | Path = "compact",
    *,
    overrides: Iterable[str] = (),
    overwrite: bool = False,
    progress: bool = True,
    **source_settings: Any,
) -> FinetuneResult:
    """Fine-tune a model on a recording without labels, and write the better weights to `output`.

    The original weights are written if the held-out error falls by 10% or less. They are also written, without
    training, if neither noise nor large particles limit the recording.

    Args:
        recording: A directory, glob pattern, video or stack of frames.
        output: The `.safetensors` file to write.
        model: The name of a shipped model, or the path of a weights file.
        overrides: Settings of the config `finetune` to replace, such as "train.steps=2000".
        overwrite: Whether to replace an existing `output`.
        progress: Whether to show a progress bar during training.
        **source_settings: How to read the recording, such as `pairing` and `mask`.

    Returns:
        The held-out errors before and after training, in pixels, and whether the fine-tuned weights were kept.

    Raises:
        UraftError: If `output` exists and `overwrite` is false, `model` is not a PIV network, `overrides` changes
            the `model` section, or the frames are unreadable, too small or without particles.
    """
    check_output(Path(output), (".safetensors",), overwrite)
    load_network(model)  # rejects weights that are not those of a PIV network
    original = load_weights(model)
    source_settings = {"path": str(recording), "model": str(model)} | source_settings
    config = _build_config(original.model_config, overrides, source_settings)
    source = cast(RestagedSource, config.data)
    source.open()  # rejects frames that are too small
    # Restaging converts aliasing and unpaired particles into noise. If they dominate the residual, the network
    # would fit that artefact, and validation on restaged pairs would report a false improvement.
    if needs_prefilter(source.pairs()):
        result, tuned = _train_and_validate(config, original, progress)
    else:
        result, tuned = FinetuneResult(), original
    selected = tuned if result.improved else original
    provenance = {"finetuned_from": original.sha256, "improved": result.improved, **result._asdict()}
    save_weights(output, selected.params, selected.model_config, provenance)
    return result


def _train_and_validate(config: PivConfig, original: Weights, progress: bool) -> tuple[FinetuneResult, Weights]:
    """Train from `original`, and return the held-out errors before and after with the trained weights."""
    source = cast(RestagedSource, config.data)
    baseline_params, initial_params, model_config = original.params, original.params, original.model_config
    if isinstance(config.model, Compact) and (kernel := _fit_prefilter(source)) is not None:
        model_config = model_config | {"prefilter": len(kernel)}
        config = replace(config, model=config.model.clone(prefilter=len(kernel)))
        # An identity filter lets the baseline reuse the compiled validation program of the trained network.
        baseline_params = {"prefilter": build_identity_kernel(len(kernel))} | original.params
        initial_params = original.params | {"prefilter": kernel}
    task = config.task()
    validate = build_validator(task, config.train, create_batch_mesh(config.train.batch_size))

    def compute_validation_error(params: Params) -> float:
        return validate(task.adopt(Variables({}), params))[0]["validation/aee"]

    if not (error_before := compute_validation_error(baseline_params)) > 0:
        raise UraftError(
            f"{source.path}: no particles were found in the held-out pairs "
            f"(validation/aee = {error_before}; expected a positive value)"
        )
    with TemporaryDirectory() as directory:
        initial_path, workdir = Path(directory, "initial.safetensors"), Path(directory, "run")
        save_weights(initial_path, initial_params, task.model_config)
        settings = replace(config.train, init_from=str(initial_path), validation_samples=0)
        tuned = load_weights(train(replace(config, train=settings), workdir, progress).weights)
    result = FinetuneResult(error_before, compute_validation_error(tuned.params))
    return result, tuned._replace(model_config=model_config)


def _fit_prefilter(source: RestagedSource) -> np.ndarray | None:
    """Fit a matched filter to the training pairs only."""
    pairs = source.pairs()
    return fit_matched_filter([pairs[index] for index in source.split_indices(len(pairs))[0]])


def _build_config(model_config: Table, overrides: Iterable[str], source_settings: Table) -> PivConfig:
    """Combine the shipped config `finetune` with the model of the weights and the caller's settings."""
    overrides = list(overrides)
    if (model_overrides := parse_overrides(overrides).get("model")) is not None:
        raise UraftError(f"overrides must not set model.*, which the weights file defines; got {model_overrides}")
    kind_overrides = _OVERRIDES_BY_MODEL_KIND.get(model_config["kind"], ())
    table = read_config("finetune", [*kind_overrides, *overrides])
    table["model"] = model_config | parse_overrides(kind_overrides).get("model", {})
    table["data"] |= {
        key: str(value) if isinstance(value, Path) else value for key, value in source_settings.items()
    }
    config = from_table(PivConfig, table)
    require_at_least(1, config.train, "validation_samples")
    source = cast(RestagedSource, config.data)
    recorded_pairs = source.get_recorded_pairs()
    if len(recorded_pairs) > 1 or source.held_out_region:
        return config
    # With a single pair no other is left for validation, so a strip along its top is held out.
    height, width = (side - 2 * RESIDUAL_HALO for side in recorded_pairs[0].frame_a.shape)
    strip_height = min(height, max(round(source.held_out * height), source.size + 2 * source.margin))
    return replace(config, data=replace(source, held_out_region=(0, 0, width, strip_height)))
