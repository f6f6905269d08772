# SPDX-License-Identifier: MIT
"""Training checkpoints: the time that a loop loses to them, until they are durable, and loading."""

from __future__ import annotations

import mmap
import os
import shutil
import statistics
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from harness import CPUS, GIB, MIB, OURS, Bench, Work, are_equal
from torch import nn
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.filesystem import FileSystemWriter
from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType, async_save

import gputopo.torch
import gputopo.torch.dcp

# A save gives two calls. The optimizer's step waits for the first, and the second says whether
# the save has ended.
Calls = tuple[Callable[[], Any], Callable[[], bool]]
Saver = Callable[[Any, Path], Calls]

NO_SPARE = f"{OURS}, with no spare device memory"
_WRITERS = 8
# A plain loop of O_DIRECT is tried with this many threads, and writes of this size.
_DIRECT_SHAPES = (4, 4 * MIB), (16, MIB), (8, 16 * MIB)


class Training:
    """A model and Adam's state for it, which have 7 GiB together."""

    def __init__(self, bench: Bench) -> None:
        width = 4096 if bench.scale > 0.1 else 256
        count = max(round(7 * GIB * bench.scale / (12 * width * width)), 1)
        with bench.device:
            layers = [(nn.Linear(width, width), nn.LayerNorm(width)) for _ in range(count)]
            self.batch = torch.randn(2 * width, width)
        self.model = nn.Sequential(*(each for pair in layers for each in pair))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-5, fused=True)
        self.state = {"model": self.model, "optimizer": self.optimizer}
        for _ in range(3):
            self.step()
        self.nbytes = sum(tensor.nbytes for tensor in self.tensors())

    def step(self, before_update: Callable[[], Any] = lambda: None) -> None:
        with torch.autocast(self.batch.device.type, enabled=self.batch.is_cuda):
            loss = self.model(self.batch).sin().mean()
        loss.backward()
        before_update()
        self.optimizer.step()
        self.optimizer.zero_grad()
        loss.item()

    def tensors(self) -> list[torch.Tensor]:
        states = self.optimizer.state.values()
        return [*self.model.state_dict().values(), *(t for each in states for t in each.values())]

    def sums(self) -> list[int]:
        sums = [tensor.view(torch.int32).sum(dtype=torch.int32) for tensor in self.tensors()]
        return [int(each) for each in sums]

    def time_steps(self) -> list[float]:
        ends = [time.perf_counter()]
        for _ in range(8):
            self.step()
            ends.append(time.perf_counter())
        return [end - start for start, end in zip(ends, ends[1:])]


def by_gputopo(state: Any, path: Path, **options: Any) -> Calls:
    return lambda: None, gputopo.torch.save_state(state, path, **options).done


def by_async_save(writer: Any, state: Any, path: Path, **options: Any) -> Calls:
    saving: Any = async_save(state, checkpoint_id=path, storage_writer=writer, **options)
    upload = getattr(saving, "upload_completion", saving)
    staged = saving.staging_completion.result if upload is not saving else lambda: None
    return staged, lambda: upload.done() and (upload.result(), True)[1]


def list_savers(bench: Bench) -> dict[str, Callable[[], Saver]]:
    """Each is made just before its first save, and kept for its later ones."""
    is_gpu = bench.device.type == "cuda"

    def stock(**options: Any) -> Any:
        return FileSystemWriter(bench.folder, thread_count=min(CPUS, _WRITERS), **options)

    def tuned(kind: AsyncCheckpointerType) -> Saver:
        is_shared = kind is AsyncCheckpointerType.PROCESS
        stager: Any = DefaultStager(StagingOptions(is_gpu, is_shared, True, is_gpu))
        # PyTorch 2.11 closes this after each save, which frees its memory and fails the next one.
        stager._state_dict_stager.close = lambda: None
        return partial(by_async_save, stock(), async_stager=stager, async_checkpointer_type=kind)

    savers: dict[str, Callable[[], Saver]] = {
        OURS: lambda: by_gputopo,
        NO_SPARE: lambda: partial(by_gputopo, device_budget=0),
        "async_save, with our writer": lambda: partial(by_async_save, gputopo.torch.dcp.Writer()),
        "async_save, pinned, on a thread": partial(tuned, AsyncCheckpointerType.THREAD),
        "async_save, by default": lambda: partial(by_async_save, None),
    }
    if is_gpu:
        savers["async_save, pinned, in a process"] = partial(tuned, AsyncCheckpointerType.PROCESS)
        savers["async_save, with the writer's cache"] = lambda: partial(
            by_async_save, stock(cache_staged_state_dict=True)
        )
    return savers


def time_save(training: Training, save: Saver, path: Path) -> tuple[float, float]:
    """The seconds that the loop has lost by the end of the write, and those until that end."""
    before, expected = training.time_steps(), training.sums()
    start, steps = time.perf_counter(), 1
    staged, has_ended = save(training.state, path)
    training.step(staged)
    while not has_ended():
        training.step()
        steps += 1
    seconds = time.perf_counter() - start
    # The GPU's clock drifts, and an error in this counts once for every step.
    usual = statistics.median(before + training.time_steps())
    gputopo.torch.load_state(training.state, path)
    if training.sums() != expected:
        raise ValueError("the checkpoint is not the state at the call")
    shutil.rmtree(path)
    return seconds - steps * usual, seconds


def show_saves(bench: Bench, training: Training, savers: dict[str, Any]) -> None:
    print(f"time lost to the first save, and to later ones, {training.nbytes / GIB:.2f} GiB")
    for name, make in savers.items():
        turns: list[tuple[float, float]] = []
        try:
            save = make()
            for _ in range(1 + min(bench.rounds, 3)):
                turns.append(time_save(training, save, bench.folder / "state"))
        except (Exception, CheckpointException) as error:
            if OURS in name or "our" in name:
                raise
            print(f"  {name:44} save {len(turns) + 1} did not run: {error!r:.200}")
        if turns:
            later = f"{statistics.median(t[0] for t in turns[1:]) * 1e3:8.1f}" if turns[1:] else "-"
            ended = f"written in {statistics.median(t[1] for t in turns):.1f} s"
            print(f"  {name:44}{turns[0][0] * 1e3:8.1f} ms {later:>8} ms  {ended}", flush=True)


def write_directly(path: Path, nbytes: int, threads: int, piece: memoryview) -> None:
    """Plain O_DIRECT from several threads, and then a sync."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    end = -(-nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    try:
        os.posix_fallocate(file, 0, end)
        with ThreadPoolExecutor(threads) as pool:
            offsets = range(0, end, len(piece))
            list(pool.map(lambda at: os.pwrite(file, piece[: end - at], at), offsets))
        os.fsync(file)
    finally:
        os.close(file)


def race_writes(bench: Bench, training: Training) -> None:
    folder, nbytes, expected = bench.folder / "written", training.nbytes, training.sums()
    tensors = {str(number): tensor for number, tensor in enumerate(training.tensors())}
    memory = mmap.mmap(-1, max(size for _, size in _DIRECT_SHAPES), mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    memory.write(os.urandom(len(memory)))

    def empty_folder() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.sync()

    def is_right(_: None) -> bool:
        if (folder / "plain").exists():
            return (folder / "plain").stat().st_size >= nbytes
        if (folder / "file").exists():
            return are_equal(tensors, gputopo.torch.load_file(folder / "file", bench.device))
        torch._foreach_zero_(training.tensors())
        gputopo.torch.load_state(training.state, folder / "state")
        return training.sums() == expected

    works: dict[str, Work] = {
        OURS: lambda: gputopo.torch.save_state(training.state, folder / "state").wait(),
        f"{OURS}, save_file": lambda: gputopo.torch.save_file(
            tensors, folder / "file", progress=False
        ),
    }
    for threads, size in _DIRECT_SHAPES:
        works[f"O_DIRECT, {threads} threads of {size // MIB} MiB"] = partial(
            write_directly, folder / "plain", nbytes, threads, memoryview(memory)[:size]
        )
    rounds = min(bench.rounds, 3)
    bench.race("write a state durably", nbytes, works, is_right, empty_folder, 0, rounds)
    shutil.rmtree(folder)


def race_loads(bench: Bench, training: Training) -> None:
    path, state, expected = bench.folder / "state", training.state, training.sums()
    gputopo.torch.save_state(state, path).wait()
    piece = bytearray(16 * MIB)
    for each in filter(Path.is_file, path.rglob("*")):
        with each.open("rb", 0) as file:
            while file.readinto(piece):
                pass
    bench.race(
        "load a state from the page cache",
        training.nbytes,
        {
            OURS: lambda: gputopo.torch.load_state(state, path),
            "dcp.load, with our reader": lambda: load(
                dict(state), storage_reader=gputopo.torch.dcp.Reader(path)
            ),
            "dcp.load": lambda: load(dict(state), checkpoint_id=path),
        },
        lambda _: training.sums() == expected,
        lambda: torch._foreach_zero_(training.tensors()),
        warm_ups=0,
    )
    shutil.rmtree(path)


def state(bench: Bench) -> None:
    training = Training(bench)
    # PyTorch's saving process needs a group, even of one rank.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1")
    dist.init_process_group(
        "gloo", store=torch._C._distributed_c10d.HashStore(), rank=0, world_size=1
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            show_saves(bench, training, list_savers(bench))
    finally:
        dist.destroy_process_group()


def state_files(bench: Bench) -> None:
    training = Training(bench)
    race_writes(bench, training)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        race_loads(bench, training)


CASES = state, state_files
