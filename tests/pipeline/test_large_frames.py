import subprocess
import sys

import pytest

# In a process of its own, so that the peak memory is this pair's.
SCRIPT = """
import resource, numpy as np, uraft_jax
from scipy import ndimage
spots = np.random.default_rng(0).random((2712, 3388), np.float32) < 0.05
a = ndimage.gaussian_filter(spots.astype(np.float32), 0.8)
field = uraft_jax.estimate(a, np.roll(a, (2, 3), (0, 1)))
error = np.hypot(field.u.values - 3, field.v.values - 2)[16:-16, 16:-16]
print(max(error.mean(0).max(), error.mean(1).max()), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's unit")
def test_nine_megapixels_take_bounded_memory_and_no_row_or_column_is_a_seam():
    # Started from a small shell, since a process inherits the peak memory of the one that forked it.
    command = ["sh", "-c", '"$0" -c "$1"; exit $?', sys.executable, SCRIPT]
    max_line_error, gigabytes = map(float, subprocess.check_output(command, text=True).split())
    assert max_line_error < 0.01
    assert gigabytes < 2
