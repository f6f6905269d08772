# SPDX-License-Identifier: MIT
"""Loading and saving checkpoints."""

from __future__ import annotations

import ctypes
import itertools
import mmap
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from harness import CPUS, KIB, MIB, OURS, Bench, Work, are_equal, repeated
from llama import llama_folder, llama_weights, read_into_cache

import gputopo.torch

RANK, RANKS = 3, 8


def by_safetensors(path: Path, device: torch.device, backend: str) -> Any:
    from safetensors.torch import load_file

    return load_file(path, str(device), backend=backend)


def by_prefetch(path: Path, device: torch.device, threads: int, plan: Any = None) -> Any:
    """It needs safetensors 0.9."""
    from safetensors import safe_open

    file: Any = safe_open(path, "pt", str(device), backend="pread")
    with file, file.prefetch(plan, threads=threads) as loader:
        return dict(loader)


def prefetches(path: Path, device: torch.device, plan: Any = None) -> dict[str, Work]:
    return {
        f"safetensors, prefetch on {threads} threads": partial(
            by_prefetch, path, device, threads, plan
        )
        for threads in sorted({8, CPUS})
    }


def by_instanttensor(path: Path, device: torch.device, backend: str, **options: int) -> Any:
    from instanttensor import Backend, safe_open

    with safe_open(str(path), "pt", device, backend=Backend[backend], **options) as file:
        return dict(file.tensors())


def by_fastsafetensors(path: Path, device: torch.device, is_direct: bool) -> Any:
    from fastsafetensors import fastsafe_open

    # It gives each block to one thread, and by default the whole file is one block.
    options = {"nogds": True, "max_copy_block_size": path.stat().st_size // CPUS + 1}
    settings = patch.dict(os.environ, FASTSAFETENSORS_ODIRECT=str(int(is_direct)))
    with settings, fastsafe_open(str(path), device=str(device), **options) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def by_runai(path: Path, device: torch.device, strategy: str, via_host: bool) -> Any:
    from runai_model_streamer import SafetensorsStreamer

    settings = patch.dict(os.environ, RUNAI_STREAMER_FS_STRATEGY=strategy)
    with settings, SafetensorsStreamer() as streamer:
        streamer.stream_file(
            str(path), device="cpu" if via_host else str(device), owned=not via_host
        )
        return {name: t.to(device, copy=via_host) for name, t in streamer.get_tensors()}


def leaves_cache(path: Path) -> bool:
    """Drops a file from the page cache. Pages that are mapped stay, and so does all of tmpfs."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    mapped = np.memmap(path, mode="r")
    pages = np.ones(-(-len(mapped) // mmap.PAGESIZE), np.uint8)
    ctypes.CDLL(None).mincore(mapped.ctypes, ctypes.c_size_t(len(mapped)), pages.ctypes)
    return bool((pages & 1).mean() < 0.01)


def holds(expected: dict[str, torch.Tensor], loaded: dict[str, torch.Tensor]) -> bool:
    """Also spoils what it is given, since the next turn may get the same memory."""
    is_right = are_equal(expected, loaded)
    for tensor in loaded.values():
        tensor.zero_()
    return is_right


def loaders(path: Path, device: torch.device) -> dict[str, Work]:
    """Those that are called alike, whether the file is cached or not."""
    return {
        OURS: partial(gputopo.torch.load_file, path, device),
        "safetensors, mmap": partial(by_safetensors, path, device, "mmap"),
        "safetensors, pread": partial(by_safetensors, path, device, "pread"),
        **prefetches(path, device),
    }


def runais(path: Path, device: torch.device, strategy: str) -> dict[str, Work]:
    return {
        f"Run:ai, {strategy}, {way}": partial(by_runai, path, device, strategy, via_host)
        for way, via_host in (("to the device", False), ("through the host", True))
    }


def cold(bench: Bench) -> None:
    path, device = llama_folder(bench) / "model.safetensors", bench.device
    if not leaves_cache(path):
        print("no load from the disk: the file stays in memory; set TMPDIR to a folder on a disk")
        return

    def evict() -> None:
        bench.settle()
        if not leaves_cache(path):
            sys.exit("a peer has left the file mapped, so the next load would not be from the disk")

    works: dict[str, Work] = {
        **loaders(path, device),
        **runais(path, device, "io_uring_direct"),
        "fastsafetensors, direct": partial(by_fastsafetensors, path, device, True),
        "InstantTensor, URING": partial(by_instanttensor, path, device, "URING"),
    }
    # The median of three leaves out the first turn, in which a peer is imported.
    check, rounds = partial(holds, llama_weights(bench)), min(bench.rounds, 3)
    bench.race("load from the disk", path.stat().st_size, works, check, evict, 0, rounds)


def load(bench: Bench) -> None:
    path, device = llama_folder(bench) / "model.safetensors", bench.device
    instant = partial(by_instanttensor, path, device)
    # By default these three read around the page cache.
    works: dict[str, Work] = {
        **loaders(path, device),
        **runais(path, device, "io_uring_buffered"),
        **runais(path, device, "sync_buffered"),
        "fastsafetensors, buffered": partial(by_fastsafetensors, path, device, False),
        "InstantTensor, URING_BUFFERED": partial(instant, "URING_BUFFERED"),
        "InstantTensor, MMAP": partial(instant, "MMAP"),
        f"InstantTensor, MMAP on {CPUS} threads": partial(instant, "MMAP", concurrency=CPUS),
    }
    read_into_cache(path)
    check = partial(holds, llama_weights(bench))
    bench.race("load from the page cache", path.stat().st_size, works, check, bench.settle)


def by_slices(opener: Any, path: Path, device: torch.device, parts: dict[str, Any]) -> Any:
    """On the CPU a slice is only mapped, so it is copied as a parameter would copy it."""
    with opener(path, "pt", str(device)) as file:
        sliced = {name: file.get_slice(name)[part] for name, part in parts.items()}
    return {name: t.clone() for name, t in sliced.items()} if device.type == "cpu" else sliced


def slices(bench: Bench) -> None:
    """One rank of eight has a part of each matrix, and all of each vector."""
    from safetensors import safe_open

    path, device = llama_folder(bench) / "model.safetensors", bench.device
    weights = llama_weights(bench)
    read_into_cache(path)
    for dimension, way in enumerate(("rows", "columns")):
        parts: dict[str, Any] = {}
        for name, weight in weights.items():
            share = weight.shape[dimension % weight.ndim] // RANKS
            own = slice(RANK * share, (RANK + 1) * share) if weight.ndim > 1 else slice(None)
            parts[name] = (slice(None), own) if dimension and weight.ndim > 1 else own
        expected = {name: weights[name][part] for name, part in parts.items()}
        works: dict[str, Work] = {
            OURS: partial(gputopo.torch.load_file, path, device, slices=parts),
            "gputopo, get_slice": partial(by_slices, gputopo.torch.safe_open, path, device, parts),
            "safetensors, get_slice": partial(by_slices, safe_open, path, device, parts),
            **({} if dimension else prefetches(path, device, parts)),
        }
        title, nbytes = f"one rank's slices by {way}", sum(t.nbytes for t in expected.values())
        bench.race(title, nbytes, works, partial(holds, expected), bench.settle)


def by_tensors(opener: Any, path: Path, device: torch.device, backend: str) -> Any:
    with opener(path, "pt", str(device), backend=backend) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def each(bench: Bench) -> None:
    """Opening a file and getting its tensors one at a time, where each call's overhead counts."""
    from safetensors import safe_open

    path = bench.folder / "each.safetensors"
    for count, nbytes, times in (
        (4, 256, 200),
        (300, 4 * KIB, 10),
        (100, MIB, 1),
        (30, 4 * MIB, 1),
    ):
        count, times = max(int(count * bench.scale), 1), max(int(times * bench.scale), 1)
        tensors = {f"t{n}": torch.rand(nbytes // 4) for n in range(count)}
        gputopo.torch.save_file(tensors, path, durable=False)
        for device, backend in itertools.product(
            dict.fromkeys([bench.device, torch.device("cpu")]), ("mmap", "pread")
        ):
            works: dict[str, Work] = {
                name: partial(repeated, times, by_tensors, opener, path, device, backend)
                for name, opener in ((OURS, gputopo.torch.safe_open), ("safetensors", safe_open))
            }
            title = f"{times} times get_tensor of {count} tensors to {device}, {backend}"
            bench.race(title, times * count * nbytes, works, partial(are_equal, tensors))


def many(bench: Bench) -> None:
    """Files of so many small tensors, or of so few, that the bytes hardly count."""
    from safetensors.torch import save_file

    for count, times in ((max(int(100_000 * bench.scale), 1), 1), (4, 50)):
        tensors = dict(zip(map("t{}".format, range(count)), torch.rand(count, 64).unbind()))
        tensors = {name: tensor.clone() for name, tensor in tensors.items()}
        path, nbytes = bench.folder / "many.safetensors", times * count * 256

        def check(loaded: dict[str, torch.Tensor], own: Any = tensors) -> bool:
            return (
                torch.stack([loaded[name] for name in own])
                .cpu()
                .equal(torch.stack([*own.values()]))
            )

        works: dict[str, Work] = {
            # safetensors leaves the bytes in the page cache.
            OURS: partial(
                repeated, times, partial(gputopo.torch.save_file, durable=False), tensors, path
            ),
            "safetensors": partial(repeated, times, save_file, tensors, path),
        }
        title = f"{times} times a file of {count} small tensors"
        saved = partial(by_safetensors, path, torch.device("cpu"), "pread")
        bench.race(f"save {title}", nbytes, works, lambda _: check(saved()), warm_ups=0)  # noqa: B023
        for device in {bench.device: None, torch.device("cpu"): None}:
            works = {OURS: partial(repeated, times, gputopo.torch.load_file, path, device)}
            for backend in ("mmap", "pread"):
                load = partial(by_safetensors, path, device, backend)
                works[f"safetensors, {backend}"] = partial(repeated, times, load)
            bench.race(f"load {title} to {device}", nbytes, works, check, warm_ups=0)


# The cold case is first, since InstantTensor's MMAP leaves the file mapped.
CASES = (cold, load, slices, each, many)
