"""The device program that a pair, a batch and a recording all run: camera frames in, the output's vectors out.

Its three stages are compiled separately and chained on the device. The estimator, which takes seconds to compile,
then depends on the size of its frames alone, and a change of bit depth, background, validation or grid reuses it.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from uraft_jax.inference.estimator import ApplyModel
from uraft_jax.inference.postprocessing import Postprocess, Thresholds
from uraft_jax.inference.preprocessing import Corrections, Pairs, Preprocess
from uraft_jax.inference.validation import Fields
from uraft_jax.models.weights import Params
from uraft_jax.runtime.compilation import release_compiler_memory, run_during_compilation
from uraft_jax.runtime.trace_cache import cache_trace

PAIR_AXIS = "pair"
"""The mesh axis over which a batch is sharded."""
_LARGE_FRAME_PIXELS = 4_000_000  # above this, the compiler's memory is released before the buffers are allocated

Stage = Callable[[Any, Any], Any]
"""Hashable and pure. Maps inputs that all pairs share, and a batch, to another batch."""


class SharedInputs(NamedTuple):
    """The inputs of each stage that are the same for every batch."""

    corrections: Corrections
    params: Params
    thresholds: Thresholds


@dataclass(frozen=True)
class Estimate:
    """The estimator as a `Stage`."""

    apply: ApplyModel
    use_trace_cache: bool

    def __call__(self, params: Params, pairs: Pairs) -> Fields:
        if not self.use_trace_cache:
            return self.apply(params, *pairs)
        shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), (params, *pairs))
        # A serialised program returns built-in containers only.
        cached = cache_trace(lambda *arguments: tuple(self.apply(*arguments)), repr(self.apply), *shapes)
        return Fields(*cached(params, *pairs))


@dataclass(frozen=True)
class DeviceProgram:
    preprocess: Preprocess
    estimate: Estimate
    postprocess: Postprocess
    mesh: Mesh | None = None
    """The devices that a batch is sharded over, along `PAIR_AXIS`; None for the default device."""
    single_core: bool = False
    """Keep each loop on one core of a CPU, which is faster if the other cores have pairs of their own."""

    def __call__(
        self, shared: SharedInputs, pairs: Pairs, during_compilation: Callable[[], object] | None = None
    ) -> Fields:
        """Launch the program on (batch, y, x) `pairs`, and return its fields without waiting for them.

        `during_compilation` runs in another thread if the estimator has to be compiled or loaded.
        """
        pairs = self.run_preprocess(shared.corrections, pairs)
        estimate = _jit_stage(self.estimate, self.mesh, self.single_core)
        with run_during_compilation(during_compilation) if during_compilation else nullcontext():
            if pairs.frames_a.size > _LARGE_FRAME_PIXELS * len(pairs.frames_a):
                estimate.lower(shared.params, pairs).compile()
                release_compiler_memory()
            fields = estimate(shared.params, pairs)
        return self.run_postprocess(shared.thresholds, fields)

    def run_preprocess(self, corrections: Corrections, pairs: Pairs) -> Pairs:
        if self.mesh is not None:
            pairs = jax.device_put(pairs, NamedSharding(self.mesh, PartitionSpec(PAIR_AXIS)))
        return _jit_stage(self.preprocess, self.mesh, self.single_core)(corrections, pairs)

    def run_postprocess(self, thresholds: Thresholds, fields: Fields) -> Fields:
        if self.postprocess.is_identity(thresholds):
            return fields
        return _jit_stage(self.postprocess, self.mesh, self.single_core)(thresholds, fields)

    def upload(self, shared: SharedInputs) -> SharedInputs:
        """Copy the arrays of `shared` to every device of the program, once for all of its batches."""
        if self.mesh is None:  # the params are on the default device already
            return shared._replace(corrections=jax.device_put(shared.corrections))
        corrections, params = jax.device_put(shared[:2], NamedSharding(self.mesh, PartitionSpec()))
        return SharedInputs(corrections, params, shared.thresholds)


@lru_cache(maxsize=64)
def _jit_stage(stage: Stage, mesh: Mesh | None, single_core: bool) -> Any:
    # Other backends ignore these options. 512-bit vectors, where a CPU has them, save a tenth of the time.
    options: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
    if single_core:
        options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
    function: Any = partial(stage)
    function.__name__ = type(stage).__name__.lower()  # for profiles and compilation logs
    if mesh is not None:
        replicated, sharded = PartitionSpec(), PartitionSpec(PAIR_AXIS)
        # A user's network need not keep track of which of its arrays vary over the mesh.
        function = jax.shard_map(
            function, mesh=mesh, in_specs=(replicated, sharded), out_specs=sharded, check_vma=False
        )
    return jax.jit(function, compiler_options=options)
