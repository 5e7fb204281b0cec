"""Check an installed wheel through its console script: the shipped weights, the configs and the dependencies."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

import uraft_jax
from uraft_jax.tasks import load_config

assert Path(uraft_jax.__file__).is_relative_to(sys.prefix), uraft_jax.__file__
load_config("smoke")

frame = ndimage.gaussian_filter(1.0 * (np.random.default_rng(0).random((64, 64)) < 0.05), 0.8, mode="wrap")
np.save("a.npy", frame)
np.save("b.npy", np.roll(frame, (2, 3), (0, 1)))
for arguments in ("analyze a.npy b.npy -o field.nc", "stats field.nc -o mean.nc", "plot mean.nc"):
    subprocess.run([Path(sys.executable).with_name("uraft"), *arguments.split()], check=True)
with uraft_jax.open_result("field.nc") as field:
    np.testing.assert_allclose([field.u.median(), field.v.median()], [3, 2], atol=0.05)
