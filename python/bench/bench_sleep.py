# SPDX-License-Identifier: MIT
"""A model of 15 GiB with a captured graph sleeps and wakes. Each way has a process of its own."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from harness import GIB, OURS, Bench
from llama import llama_model, llama_weights

import gputopo.torch

SCALE = 2.15  # of the benchmark's usual model
WATCH_SECONDS = 2
SLOW_LAUNCH = 3e-4  # seconds

FEW_CORES = "gputopo, on 4 cores"
SAVER = "torch_memory_saver"
RETAINED = "torch_memory_saver, with its copy retained"
ACCELERATED = "torch_memory_saver, under --accelerate"
DRIVER = "the driver's checkpoint, with the context"

FIRST = "the first sleep"
WAKE = "a wake"
UNCHANGED = "a later sleep, with unchanged weights and the copy kept"
KEPT_WAKE = "a wake, with the copy kept"
SWAP = "two models change places, and one has changed"

# The driver locks the process that it checkpoints, so another has to make the calls.
CHECKPOINT = """
import ctypes, sys, time
cuda = ctypes.CDLL("libcuda.so.1")
assert cuda.cuInit(0) == 0
for steps in (("Lock", "Checkpoint"), ("Restore", "Unlock")):
    start = time.perf_counter()
    for step in steps:
        call = getattr(cuda, "cuCheckpointProcess" + step)
        assert call(int(sys.argv[1]), ctypes.create_string_buffer(64)) == 0, step
    print(time.perf_counter() - start)
"""

# A title, who ran, and the seconds. A note has no name, and its title says it all.
Results = Iterator[tuple[str, str, float]]


def seconds(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


class Model:
    """The graph is inside the block too, if the way of sleeping allows that."""

    def __init__(self, bench: Bench, block: Any, has_graphs: bool = True) -> None:
        with block:
            self.model = llama_model(bench)
        self.tokens = torch.arange(128, device=bench.device)[None]
        mlp, self.graph = self.model.model.layers[-1].mlp, torch.cuda.CUDAGraph()
        self.x = torch.randn(8, self.model.config.hidden_size).to(bench.device, torch.bfloat16)
        self.expected = self.model(self.tokens).logits.cpu(), mlp(self.x).cpu()
        with block if has_graphs else contextlib.nullcontext(), torch.cuda.graph(self.graph):
            self.y = mlp(self.x)
        self.nbytes = sum(each.nbytes for each in self.model.parameters())

    def check(self) -> None:
        self.y.zero_()
        self.graph.replay()
        actual = self.model(self.tokens).logits.cpu(), self.y.cpu()
        if not all(map(torch.equal, actual, self.expected)):
            raise ValueError("the result is wrong")


def watch_launches(counter: torch.Tensor) -> str:
    end, times = time.perf_counter() + WATCH_SECONDS, []
    while time.perf_counter() < end:
        times.append(seconds(lambda: counter.add_(1)))
    slow = [each for each in times if each > SLOW_LAUNCH]
    return (
        f"{len(slow)} stalls, of {max(times) * 1e3:.1f} ms at most and {sum(slow) * 1e3:.0f} in all"
    )


def by_gputopo(bench: Bench, name: str) -> Results:
    group, counter = gputopo.torch.SleepGroup("model"), torch.zeros(1, device=bench.device).add_(1)
    model = Model(bench, group)
    yield FIRST, name, seconds(group.sleep)
    if name == FEW_CORES:
        return
    packed = group.stats.host_bytes
    yield WAKE, name, seconds(group.wake)
    stalls = watch_launches(counter)
    yield f"the model has {model.nbytes / GIB:.2f} GiB, and its copy {packed / GIB:.2f}", "", 0
    yield f"freeing that copy after a wake gives a loop of tiny kernels {stalls}", "", 0
    model.check()
    group.keep_copy = True
    group.sleep()
    group.wake()
    for _ in range(bench.rounds):
        yield UNCHANGED, name, seconds(group.sleep)
        yield KEPT_WAKE, name, seconds(group.wake)
    group.sleep()
    yield from swap(bench, group)
    model.check()


def swap(bench: Bench, sleeper: gputopo.torch.SleepGroup) -> Results:
    with gputopo.torch.SleepGroup("trainer", keep_copy=True) as trainer:
        weights = list(llama_weights(bench).values())

    def in_turn() -> None:
        trainer.sleep()
        sleeper.wake()

    trainer.swap(sleeper)
    for name, work in ((OURS, lambda: trainer.swap(sleeper)), ("sleep, then wake", in_turn)):
        sleeper.swap(trainer)
        torch._foreach_neg_(weights)
        yield SWAP, name, seconds(work)


def by_saver(bench: Bench, name: str) -> Results:
    saver = importlib.import_module("torch_memory_saver").torch_memory_saver
    saver.hook_mode = "torch"
    saver.retain_cpu_backup = name == RETAINED
    model = Model(bench, saver.region(enable_cpu_backup=True), has_graphs=False)
    yield FIRST, name, seconds(saver.pause)
    waking = seconds(saver.resume)
    if name == RETAINED:
        for _ in range(bench.rounds):
            yield UNCHANGED, name, seconds(saver.pause)
            yield KEPT_WAKE, name, seconds(saver.resume)
    else:
        yield WAKE, name, waking
    model.check()


def by_driver(bench: Bench, name: str) -> Results:
    model = Model(bench, contextlib.nullcontext())
    torch.cuda.synchronize()
    times = subprocess.check_output([sys.executable, "-c", CHECKPOINT, str(os.getpid())])
    for title, each in zip((FIRST, WAKE), times.split()):
        yield title, name, float(each)
    model.check()


WAYS = {
    OURS: by_gputopo,
    FEW_CORES: by_gputopo,
    SAVER: by_saver,
    RETAINED: by_saver,
    ACCELERATED: by_saver,
    DRIVER: by_driver,
}


def start(bench: Bench, name: str) -> subprocess.Popen[str]:
    command = [sys.executable, __file__, name, str(bench.device), str(bench.scale * SCALE)]
    if name == ACCELERATED:
        command[:0] = [str(Path(gputopo.__file__).parent / "_native/bin/gpu-topo"), "accelerate"]
    if name == FEW_CORES:
        cpus = sorted(os.sched_getaffinity(0))[:4]
        command[:0] = ["taskset", "--cpu-list", ",".join(map(str, cpus))]
    return subprocess.Popen(
        [*command, str(bench.rounds)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def print_table(times: dict[str, dict[str, list[float]]]) -> None:
    for title, ways in times.items():
        print(title)
        for name, each in ways.items():
            median = statistics.median(each)
            ratio = median / statistics.median(ways[OURS])
            print(f"  {name:44}{median * 1e3:8.1f} ms {f'({len(each)} turns)':12}{ratio:6.2f}x")
    sys.stdout.flush()


def sleep(bench: Bench) -> None:
    if bench.device.type != "cuda":
        print("no sleep: only a GPU's tensors sleep")
        return
    names = [name for name in WAYS if SAVER not in name or importlib.util.find_spec(SAVER)]
    if SAVER not in names:
        print(f"{SAVER} did not run: it is not installed")
    times: dict[str, dict[str, list[float]]] = {}
    # They all start at once, since importing takes long. Only one at a time uses the GPU.
    with contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(start(bench, name)) for name in names}
        for worker in workers.values():
            worker.stdout.readline() if worker.stdout else None
        for name, worker in workers.items():
            for line in worker.communicate("go\n")[0].splitlines():
                title, way, each = json.loads(line)
                ways = times.setdefault(title, {})
                if way:
                    ways.setdefault(way, []).append(each)
            if worker.returncode and name == OURS:
                raise subprocess.CalledProcessError(worker.returncode, worker.args)
            if worker.returncode:
                print(f"{name} failed, with status {worker.returncode}")
    print_table(times)


@torch.no_grad()
def work(name: str, device: str, scale: str, rounds: str) -> None:
    importlib.import_module("transformers.models.llama.modeling_llama")
    print("ready", flush=True)
    if sys.stdin.readline():
        torch.cuda.set_device(device)
        bench = Bench(torch.device(device), float(scale), int(rounds), Path())
        for result in WAYS[name](bench, name):
            print(json.dumps(result), flush=True)


CASES = (sleep,)

if __name__ == "__main__":
    work(*sys.argv[1:])
    # The peers take seconds to free their memory, and the kernel does it faster.
    os._exit(0)
