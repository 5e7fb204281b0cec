"""Show that the DNS ground truth of Cai et al. (2019) is sampled at the time of frame A, not at the midpoint.

    python benchmarks/dns_timing.py DIRECTORY/DNS_turbulence [--models compact ...]

The pairs are consecutive in time, so the mean of two successive ground-truth fields is the flow at mid-interval.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np

import uraft_jax
from uraft_jax.analysis.evaluation.scores import Field, combine_counts, count_errors
from uraft_jax.io.flow_files import read_flow
from uraft_jax.runtime.compilation import enable_compilation_cache


def estimate_field(model: str, truth_path: Path) -> Field:
    frames = (truth_path.with_name(truth_path.name.replace("flow.flo", f"img{number}.tif")) for number in (1, 2))
    field = uraft_jax.estimate(*frames, model)
    return Field(np.stack([field.u, field.v], -1), uncertainty=field.uncertainty.data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path, help="the class DNS_turbulence of the data set")
    parser.add_argument("--models", nargs="+", default=["compact", "precise"])
    args = parser.parse_args()
    enable_compilation_cache()
    paths = sorted(args.directory.glob("*_flow.flo"))
    stored_fields = [read_flow(path) for path in paths]
    midpoint_fields = [(first + second) / 2 for first, second in pairwise(stored_fields)]
    difference = combine_counts(
        [count_errors(Field(mean), first) for mean, first in zip(midpoint_fields, stored_fields, strict=False)]
    )
    print(f"{len(midpoint_fields)} pairs. AEE of stored against mid-interval fields: {difference.aee:.4f} px.")
    for model in args.models:
        fields = [estimate_field(model, path) for path in paths[:-1]]
        for name, truths in (("stored", stored_fields), ("mid-interval", midpoint_fields)):
            scores = combine_counts(
                [count_errors(field, truth) for field, truth in zip(fields, truths, strict=False)]
            )
            print(f"{model}, {name}: AEE {scores.aee:.4f} px, u within one sigma {scores.covered_u:.0%}")


if __name__ == "__main__":
    main()
