#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Sweeps an array through a device that has room for a quarter of it, with CuPy or NumPy."""

from importlib import import_module
from typing import Any

import numpy as np

import gputopo

ROWS, STEP, SWEEPS = 4096, 256, 3

device = gputopo.bind().device
device.budget = "16MiB"
share: Any = np.asarray
if device.backend == "cuda":
    cupy = import_module("cupy")
    cupy.cuda.Device(device.index).use()
    share = cupy.from_dlpack

region = gputopo.Region((ROWS, 4096), np.float32)
for _ in range(SWEEPS):
    for row in range(0, ROWS, STEP):
        with region.acquire(np.s_[row : row + STEP], "rw") as view:
            share(view)[...] += 1

wrong = np.count_nonzero(region[:] != SWEEPS)
print(f"{wrong} wrong cells; {region.stats()['prefetches_issued']} chunks were fetched ahead")
