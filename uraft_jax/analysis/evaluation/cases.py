"""Evaluation cases: uncropped pairs with their ground truth, grouped by class, from any source."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import jax
import numpy as np

from uraft_jax.config.files import parse_overrides, read_config
from uraft_jax.config.tables import Registry
from uraft_jax.contracts import Anchor, Batch
from uraft_jax.data import SOURCES
from uraft_jax.data.pairs import Pair, get_pair_name
from uraft_jax.data.physical.mixture import FLOWS, Mixture, Task1Flows
from uraft_jax.data.presets import PRESETS
from uraft_jax.data.stored import StoredPairs
from uraft_jax.errors import UraftError
from uraft_jax.ops.anchor import convert_anchor
from uraft_jax.runtime.filesystem import check_accessible
from uraft_jax.runtime.random_keys import SampleIndex

FRAME_SIZE = 256
"""The side, in pixels, of a preset's frames, as in the paper's task I."""
GENERATED_PAIR_COUNT = 8
_KEY_STREAM = 0xE7A1  # makes the random keys independent of those of a training run with the same seed
_CAI_NAME_PATTERN = re.compile(r"(backstep|cylinder|DNS_turbulence|SQG|uniform|JHTDB_\w+?)(_Re\d+)?_\d+(_|\.|$)")


class Case(NamedTuple):
    """One pair of frames with its ground truth."""

    group: str
    """The class of flow."""
    name: str
    frame_a: np.ndarray
    """(y, x) intensities."""
    frame_b: np.ndarray
    truth: np.ndarray
    """(y, x, 2) displacements in pixels, at the midpoint; NaN where it is unknown or masked."""
    mask: np.ndarray | None = None
    """(y, x), true at the pixels that the source masks."""


def open_source(source: str | Path, overrides: Sequence[str] = ()) -> Any:
    """Build a source of pairs.

    Args:
        source: the name of a preset, a directory of pairs, or a config whose [data] table describes the source.
        overrides: assignments of the form `data.key=value`.

    Returns:
        The source, for `cases`.

    Raises:
        UraftError: if `source` is none of these, or an override is invalid.
    """
    data_overrides = parse_overrides(overrides).get("data", {})
    if str(source) in PRESETS:
        table = {"kind": str(source), "size": FRAME_SIZE} | data_overrides
    elif check_accessible(Path(source)).is_dir():
        table = {"kind": "folder", "path": str(source)} | data_overrides
    elif Path(source).suffix.lower() == ".toml" or not (Path(source).exists() or len(Path(source).parts) > 1):
        table = read_config(source, overrides).get("data", {})
    else:
        raise UraftError(f"{source}: not a directory, a config or one of {', '.join(PRESETS)}")
    return Registry(SOURCES).build(table, "data")


def cases(source: Any, pairs: int | None = None, seed: int = 0) -> Iterator[Case]:
    """Iterate over the evaluation cases of a source.

    Args:
        source: a source from `open_source`.
        pairs: the maximum number per class; by default all stored pairs, or `GENERATED_PAIR_COUNT` generated ones.
        seed: the seed of generated pairs.

    Returns:
        An iterator that reads or generates each case on demand.

    Raises:
        UraftError: during iteration, if a pair has no ground truth.
    """
    if isinstance(source, StoredPairs):
        return _iterate_stored_cases(source, pairs)
    return _iterate_generated_cases(source, pairs or GENERATED_PAIR_COUNT, seed)


def convert_to_midpoint(flow: np.ndarray, anchor: Anchor) -> np.ndarray:
    """Convert (y, x, 2) displacements from `anchor` to the midpoint. NaNs keep their positions."""
    if anchor == "midpoint":
        return flow
    converted = convert_anchor(jax.numpy.asarray(np.nan_to_num(flow))[None], anchor, "midpoint")[0]
    return np.where(np.isfinite(flow), converted, np.nan)


def get_flow_class(name: str) -> str:
    """Return a stored pair's class: from its name if that follows Cai et al. (2019), or else its directory."""
    path = PurePath(name)
    match = _CAI_NAME_PATTERN.match(path.name)
    return match[1] if match else path.parent.name or "all"


def _iterate_stored_cases(source: StoredPairs, limit: int | None) -> Iterator[Case]:
    pairs = source.pairs()
    for pair in pairs if limit is None else _limit_each_class(pairs, limit):
        if pair.flow is None:
            raise UraftError(
                f"{pair.name}: has no ground-truth field; expected e.g. NAME_flow.flo beside NAME_img1.tif"
            )
        truth = convert_to_midpoint(pair.flow, source.anchor)
        mask = None if pair.mask is None else pair.mask != 0
        truth = truth if mask is None else np.where(mask[..., None], np.nan, truth)
        yield Case(get_flow_class(pair.name), pair.name, pair.frame_a, pair.frame_b, truth, mask)


def _limit_each_class(pairs: Sequence[Pair], limit: int) -> Iterator[Pair]:
    counts: Counter[str] = Counter()
    for index in range(len(pairs)):
        counts[group := get_flow_class(get_pair_name(pairs, index))] += 1
        if counts[group] <= limit:
            yield pairs[index]


def _iterate_generated_cases(source: Any, count: int, seed: int) -> Iterator[Case]:
    final_step = np.int32(2**30)  # past the end of any curriculum
    loader = source.open() if hasattr(source, "open") else None  # for sources that seed stored flow fields
    for class_index, (group, class_source) in enumerate(_split_by_class(source).items()):
        sample = jax.jit(class_source.sample)
        class_key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), _KEY_STREAM), class_index)
        for index in range(count):
            loaded = [loader.load(SampleIndex(seed, index))] if loader else []
            example = sample(jax.random.fold_in(class_key, index), final_step, *loaded)
            yield _create_case(jax.tree.map(lambda array: np.asarray(array)[None], example), group, index)


def _create_case(batch: Batch, group: str, index: int) -> Case:
    if batch.flow is None:
        raise UraftError("the source has no ground-truth field, so there is nothing to score against")
    flow: Any = np.where(batch.mask > 0, convert_to_midpoint(np.asarray(batch.flow[0]), batch.anchor), np.nan)
    frame_a, frame_b, truth = (np.asarray(batch.crop(array))[0] for array in (batch.frame_a, batch.frame_b, flow))
    return Case(group, f"{group}_{index + 1:05}", frame_a[..., 0], frame_b[..., 0], truth)


def _split_by_class(source: Any) -> dict[str, Any]:
    if not hasattr(source, "flow"):
        return {"all": source}
    flow = _select_test_split(source.flow)
    flows = flow.build_flows() if isinstance(flow, Task1Flows) else {Registry(FLOWS).describe(flow)["kind"]: flow}
    return {group: replace(source, flow=class_flow) for group, class_flow in flows.items()}


def _select_test_split(flow: Any) -> Any:
    """Return `flow` restricted to the test split of its simulations, which training never uses."""
    if isinstance(flow, Mixture):
        return Mixture(tuple(replace(part, flow=_select_test_split(part.flow)) for part in flow.parts))
    return replace(flow, split="test") if hasattr(flow, "split") else flow
