#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Times pinned memory from libgputopo beside PyTorch's and CuPy's own, and tries it on the GPU."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pinned import Pinned

MIB = 1 << 20
SIZE = 1025 * MIB
COUNT = SIZE // 4  # of 32-bit integers
THREADS = 1 << min(len(os.sched_getaffinity(0)), 16).bit_length() - 1  # a power of two

# PyTorch's fastest way to pin. It reads this once, so that runs in a process of its own.
TUNED = f"pinned_use_cuda_host_register:True,pinned_num_register_threads:{THREADS}"

# Nothing is freed, so that no allocator is timed on memory that it already has.
kept: list[Any] = []


def resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def timed(name: str, allocate: Callable[[int], Any]) -> Any:
    kept.append(allocate(1))  # starts the driver
    before, start = resident(), time.perf_counter()
    kept.append(allocate(COUNT))
    seconds, taken = time.perf_counter() - start, resident() - before
    print(f"{name:32}{seconds * 1e3:8.1f} ms{taken / MIB:8.0f} MiB resident", flush=True)
    return kept[-1]


def holds(claim: str, truth: bool) -> bool:
    print(f"    {claim}: {'yes' if truth else 'NO'}", flush=True)
    return truth


def time_torchs_own(name: str) -> None:
    torch = import_module("torch")
    torch.cuda.init()
    timed(name, lambda n: torch.empty(n, dtype=torch.int32, pin_memory=True))


def with_torch(pinned: Pinned) -> bool:
    torch = import_module("torch")
    tuned = {**os.environ, "PYTORCH_CUDA_ALLOC_CONF": TUNED}
    subprocess.run([sys.executable, __file__, "--tuned-torch"], env=tuned, check=True)
    time_torchs_own("torch, pin_memory=True")
    host = timed("torch, from libgputopo", lambda n: pinned.tensor((n,), torch.int32))
    is_pinned = holds("torch sees it as pinned", host.is_pinned())

    expected = torch.arange(COUNT, dtype=torch.int32)
    on_gpu = host.copy_(expected).to("cuda", non_blocking=True)
    torch.cuda.synchronize()
    host.zero_().copy_(on_gpu, non_blocking=True)
    torch.cuda.synchronize()
    return holds("the round trip kept every byte", torch.equal(host, expected)) and is_pinned


def with_cupy(pinned: Pinned) -> bool:
    cupy, numpy = import_module("cupy"), import_module("numpy")

    def empty(count: int) -> Any:
        return numpy.frombuffer(cupy.cuda.alloc_pinned_memory(4 * count), numpy.int32, count)

    timed("CuPy, its own pool", empty)
    cupy.cuda.set_pinned_memory_allocator(pinned.for_cupy)
    host = timed("CuPy, from libgputopo", empty)

    expected = numpy.arange(COUNT, dtype=numpy.int32)
    host[:] = expected
    on_gpu = cupy.empty(COUNT, dtype=numpy.int32)
    on_gpu.set(host)
    cupy.cuda.runtime.deviceSynchronize()
    host.fill(0)
    on_gpu.get(out=host)
    return holds("the round trip kept every byte", numpy.array_equal(host, expected))


def main() -> None:
    if sys.argv[1:] == ["--tuned-torch"]:
        time_torchs_own("torch, with its tuned option")
        return
    trials = [run for name, run in [("torch", with_torch), ("cupy", with_cupy)] if find_spec(name)]
    if not trials:
        sys.exit("compare.py: it needs PyTorch or CuPy")
    try:
        pinned = Pinned()
    except OSError as error:
        sys.exit(f"compare.py: {error.strerror}")
    print(f"{SIZE // MIB} MiB of pinned memory:", flush=True)
    results = [run(pinned) for run in trials]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
