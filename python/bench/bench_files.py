# SPDX-License-Identifier: MIT
"""Loading and saving checkpoints."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from harness import CPUS, GIB, MIB, OURS, Bench, Work, are_equal, layer_weights, repeated

import gputopo
import gputopo.torch


def by_safetensors(path: Path, device: torch.device, backend: str) -> Any:
    from safetensors.torch import load_file

    return load_file(path, str(device), backend=backend)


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


def load(bench: Bench) -> None:
    tensors, path = layer_weights(bench, 7 * GIB), bench.folder / "model.safetensors"
    gputopo.torch.save_file(tensors, path)
    nbytes, device = path.stat().st_size, bench.device

    def check(loaded: dict[str, torch.Tensor]) -> bool:
        is_right = are_equal(tensors, loaded)
        # The next turn may get the same memory.
        for tensor in loaded.values():
            tensor.zero_()
        return is_right

    def evict() -> None:
        bench.settle()
        if not leaves_cache(path):
            sys.exit("a peer has left the file mapped, so the next load would not be from the disk")

    works: dict[str, Work] = {
        OURS: partial(gputopo.torch.load_file, path, device),
        "safetensors, mmap": partial(by_safetensors, path, device, "mmap"),
        "safetensors, pread": partial(by_safetensors, path, device, "pread"),
    }

    def runai(strategy: str) -> dict[str, Work]:
        return {
            f"Run:ai, {strategy}, {way}": partial(by_runai, path, device, strategy, via_host)
            for way, via_host in (("to the device", False), ("through the host", True))
        }

    # By default these three read around the page cache.
    instant = partial(by_instanttensor, path, device)
    buffered: dict[str, Work] = {
        **runai("io_uring_buffered"),
        **runai("sync_buffered"),
        "fastsafetensors, buffered": partial(by_fastsafetensors, path, device, False),
        "InstantTensor, URING_BUFFERED": partial(instant, "URING_BUFFERED"),
        "InstantTensor, MMAP": partial(instant, "MMAP"),
        f"InstantTensor, MMAP on {CPUS} threads": partial(instant, "MMAP", concurrency=CPUS),
    }
    direct: dict[str, Work] = {
        **runai("io_uring_direct"),
        "fastsafetensors, direct": partial(by_fastsafetensors, path, device, True),
        "InstantTensor, URING": partial(instant, "URING"),
    }
    # First, since InstantTensor's MMAP leaves the file mapped.
    if leaves_cache(path):
        # The median of three leaves out the first turn, in which a peer is imported.
        rounds = min(bench.rounds, 3)
        bench.race("load from the disk", nbytes, works | direct, check, evict, 0, rounds)
    else:
        print("no load from the disk: the file stays in memory; set TMPDIR to a folder on a disk")
    with path.open("rb", 0) as file:
        while file.read(16 * MIB):
            pass
    bench.race("load from the page cache", nbytes, works | buffered, check, bench.settle)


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


CASES = (load, many)
