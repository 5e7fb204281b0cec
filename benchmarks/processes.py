"""Measurement of the wall time and peak memory of a command, on Linux or macOS.

A child process inherits its parent's peak resident size, so this small script launches the command.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

URAFT = Path(sys.executable).with_name("uraft")


class ResourceUsage(NamedTuple):
    seconds: float
    peak_bytes: float
    """Peak resident size; of the largest process if the command starts several."""


def run_process(*command: object) -> ResourceUsage:
    """Run `command` and return its resource usage. Raises `RuntimeError`, with its output, if it fails."""
    process = subprocess.run([sys.executable, __file__, *map(str, command)], capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{process.stderr}")
    return ResourceUsage(*map(float, process.stdout.split()))


if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
    peak_rss = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - start, peak_rss * (1 if sys.platform == "darwin" else 1024))
    sys.exit(status)
