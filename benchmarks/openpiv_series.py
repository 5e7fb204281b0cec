"""Run OpenPIV on a directory of image pairs as its users do: a process pool, and one text file per pair.

    python benchmarks/openpiv_series.py FRAMES RESULTS PROCESSES

FRAMES contains NAMEa.tif and NAMEb.tif. `command_line.py` times this script under Python 3.13.
"""

import sys
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import peers
from openpiv import tools


def analyse_pair(output_directory: Path, path_a: Path) -> None:
    name = path_a.stem.removesuffix("a")
    u, v, y, x = peers.run_openpiv(tools.imread(path_a), tools.imread(path_a.with_stem(f"{name}b")))
    tools.save(output_directory / f"{name}.txt", *np.meshgrid(x, y), u, v)


if __name__ == "__main__":
    input_directory, output_directory, process_count = sys.argv[1:]
    Path(output_directory).mkdir()
    with Pool(int(process_count)) as pool:
        pool.map(
            partial(analyse_pair, Path(output_directory)),
            sorted(Path(input_directory).glob("*a.tif")),
            chunksize=1,
        )
