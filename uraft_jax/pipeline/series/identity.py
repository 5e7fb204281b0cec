"""Hashes that tell whether an earlier run's pairs belong to this analysis, on this or any other machine."""

import hashlib
import json

from uraft_jax.pipeline.series.job import Job

# Their last bits differ between processors, so the settings and the target's pixels are hashed instead.
_FITTED_ATTRIBUTES = ("target_residual_px", "pixel_size_m")


def compute_fingerprint(job: Job) -> str:
    """Hash the version, settings, weights and list of frames, and the pixels of the images that all pairs use."""
    plan = job.plan
    names = [[frame.name for frame in pair] for pair in job.recording.pairs]
    attributes = plan.create_failed_dataset().attrs
    portable = {key: value for key, value in attributes.items() if key not in _FITTED_ATTRIBUTES}
    digest = hashlib.sha256(json.dumps([portable, job.selection, names], sort_keys=True).encode())
    target = None if plan.settings.target is None else plan.size.load(plan.settings.target, "the target")
    for image in (target, plan.masks.fixed, plan.backgrounds):
        digest.update(b"" if image is None else image.tobytes())
    return digest.hexdigest()[:16]


def compute_input_stamp(job: Job, index: int) -> str:
    """Hash the sizes and modification times of the files of pair `index`."""
    paths = [frame.path for frame in (*job.recording.pairs[index], *job.list_mask_files(index))]
    states = [(state.st_size, state.st_mtime_ns) for state in (path.stat() for path in paths if path.exists())]
    return hashlib.sha256(repr(states).encode()).hexdigest()[:8]
