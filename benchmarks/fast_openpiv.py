# /// script
# requires-python = "==3.13.*"
# dependencies = ["openpiv[rust]>=0.27"]
# ///
"""OpenPIV with its Rust extension, in a subprocess: the extension has no build for Python later than 3.13.

uv creates the environment from the inline script metadata above.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import peers

# glibc raises its thresholds to these in a long-running process. Below them, page faults slow OpenPIV by a third.
_MALLOC_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}


@cache
def prepare_interpreter() -> str:
    """Create the environment of this file's inline metadata, and return the path of its interpreter."""
    uv = os.environ.get("UV", "uv")  # `uv run` sets it
    subprocess.run([uv, "sync", "--quiet", "--compile-bytecode", "--script", __file__], check=True)
    return subprocess.check_output([uv, "python", "find", "--script", __file__], text=True).strip()


@cache
def _get_worker() -> Any:
    command, environment = [prepare_interpreter(), __file__], os.environ | _MALLOC_ENVIRONMENT
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def run_openpiv(frame_a: np.ndarray, frame_b: np.ndarray, **options: Any) -> peers.Vectors:
    """Run `peers.run_openpiv` in the worker process."""
    _send_message((frame_a, frame_b, options), _get_worker().stdin)
    return pickle.load(_get_worker().stdout)


def _send_message(message: object, pipe: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


if __name__ == "__main__":
    from openpiv.pyprocess import HAS_RUST

    if not HAS_RUST:
        sys.exit("OpenPIV did not load its Rust extension")
    response_pipe, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(EOFError):  # the parent process has exited
        while True:
            *frames, options = pickle.load(sys.stdin.buffer)
            _send_message(peers.run_openpiv(*frames, **options), response_pipe)
