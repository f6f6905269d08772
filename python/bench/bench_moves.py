# SPDX-License-Identifier: MIT
"""Pinning, and copies between the host and a device."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import numpy as np
import torch
from harness import GIB, KIB, MIB, OURS, Bench, Work, are_equal, layer_weights, repeated

import gputopo
import gputopo.torch


def link(bench: Bench) -> None:
    nbytes = int(GIB * bench.scale)
    host = gputopo.pinned_empty(nbytes, np.uint8)
    torch.from_numpy(host).copy_(
        torch.randint(256, (nbytes,), dtype=torch.uint8, device=bench.device)
    )
    there, expected = (torch.from_numpy(host).to(bench.device, copy=True) for _ in range(2))
    works: dict[str, Work] = {
        OURS: partial(gputopo.copy, there, host),
        "PyTorch": partial(there.copy_, torch.from_numpy(host), non_blocking=True),
    }
    bench.race("the link, from pinned memory", nbytes, works, expected.equal, there.zero_)


def pin(bench: Bench) -> None:
    nbytes = int(1025 * MIB * bench.scale)
    # Nothing is freed, so that no allocator is timed on memory that it has already.
    kept: list[torch.Tensor] = []

    def check(tensor: torch.Tensor) -> bool:
        kept.append(tensor)
        return tensor.is_pinned() or bench.device.type == "cpu"

    settings = os.environ.get("PYTORCH_CUDA_ALLOC_CONF", "")
    name = "PyTorch, " + ("tuned" if "pinned_use_cuda_host_register" in settings else "by default")
    works: dict[str, Work] = {
        OURS: lambda: torch.from_numpy(gputopo.pinned_empty(nbytes, np.uint8)),
        name: partial(torch.empty, nbytes, dtype=torch.uint8, pin_memory=True),
    }
    bench.race("pin", nbytes, works, check)


def move(bench: Bench) -> None:
    tensors = {name.replace(".", "_"): t for name, t in layer_weights(bench, 4 * 10**9).items()}
    nbytes, model = sum(each.nbytes for each in tensors.values()), torch.nn.ParameterDict()

    def start_on(place: Any) -> None:
        model.clear()
        bench.settle()
        for name, tensor in tensors.items():
            # Filled by several threads, which is quicker than a download into new memory.
            source = tensor if place == bench.device else on_host[name]
            model[name] = torch.nn.Parameter(source.clone(), requires_grad=False)

    def check(_: Any) -> bool:
        return are_equal(tensors, gputopo.torch.to(dict(model.items()), bench.device))

    def until_freed(target: Any) -> None:
        gputopo.torch.to(model, target)
        bench.settle()

    on_host = gputopo.torch.to(tensors, "cpu")
    for start, target in (("cpu", bench.device), (bench.device, "cpu")):
        works: dict[str, Work] = {
            OURS: partial(gputopo.torch.to, model, target),
            "PyTorch": partial(model.to, target),
        }
        if start == "cpu":
            works["gputopo, until the host's copy is freed"] = partial(until_freed, target)
        bench.race(f"a model to {target}", nbytes, works, check, partial(start_on, start), 0)


def by_pytorch(value: Any, device: torch.device) -> Any:
    if isinstance(value, dict):
        return {name: tensor.to(device) for name, tensor in value.items()}
    return value.to(device)


def holds(expected: Any, actual: Any) -> bool:
    """Also spoils what it is given, since the next turn may get the same memory."""
    if not isinstance(expected, dict):
        expected, actual = {"": expected}, {"": actual}
    is_right = are_equal(expected, actual)
    for name, tensor in actual.items():
        if tensor is not expected[name]:
            tensor.zero_()
    return is_right


def small(bench: Bench) -> None:
    """Calls so short that their own overhead is most of the time."""

    def tensors(count: int, nbytes: int) -> dict[str, torch.Tensor]:
        return {f"t{n}": torch.rand(nbytes // 4) for n in range(count)}

    tokens = {name: torch.randint(32000, (8, 512)) for name in ("input_ids", "mask", "labels")}
    values: dict[str, tuple[int, Any]] = {
        "one tensor of 4 KiB": (500, torch.rand(KIB)),
        "one tensor of 1 MiB": (100, torch.rand(MIB // 4)),
        "one tensor of 4 MiB": (50, torch.rand(MIB)),
        "a batch of tokens": (500, tokens),
        "40 tensors of 1 KiB": (50, tensors(40, KIB)),
        "1000 tensors of 64 KiB": (1, tensors(1000, 64 * KIB)),
    }
    for title, (times, on_host) in values.items():
        times = max(int(times * bench.scale), 1)
        parts = on_host.values() if isinstance(on_host, dict) else [on_host]
        nbytes, there = times * sum(t.nbytes for t in parts), by_pytorch(on_host, bench.device)
        for value, target in ((on_host, bench.device), (there, torch.device("cpu"))):
            works: dict[str, Work] = {
                OURS: partial(repeated, times, gputopo.torch.to, value, target),
                "PyTorch": partial(repeated, times, by_pytorch, value, target),
            }
            name, check = f"{times} times {title} to {target}", partial(holds, on_host)
            bench.race(name, nbytes, works, check, rounds=3 * bench.rounds)


def arrays(bench: Bench) -> None:
    import cupy

    import gputopo.cupy

    host = np.arange(int(GIB * bench.scale) // 8)
    there = cupy.arange(len(host))
    works: dict[str, Work] = {
        OURS: partial(gputopo.cupy.asarray, host),
        "CuPy": partial(cupy.asarray, host),
    }
    bench.race("asarray", host.nbytes, works, lambda a: bool((a == there).all()) and not a.fill(0))
    works = {OURS: partial(gputopo.cupy.asnumpy, there), "CuPy": partial(cupy.asnumpy, there)}
    bench.race("asnumpy", host.nbytes, works, partial(np.array_equal, host), rounds=2)


CASES = (link, move, small, arrays, pin)
