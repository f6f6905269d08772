#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Measures what gpu-topo run --allow-sleep costs, and how long gpu-topo sleep and wake take.

It needs PyTorch, transformers, gpu-topo in PATH, and 35 GiB on the first GPU.
"""

from __future__ import annotations

import ctypes
import statistics
import subprocess
import sys
import time
from importlib import import_module
from typing import Any, Callable

ALLOWED = ["gpu-topo", "run", "--allow-sleep"]
PROCESSES = 3  # on each side, since processes differ among themselves
ROUNDS = 9
REST = 3.5  # seconds, after which a program that has woken has freed its saved copy

Cases = dict[str, Callable[[], object]]


def small_cases(torch: Any) -> Cases:
    tiny = torch.ones(8, device="cuda")
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).cuda()
    optimiser, batch = torch.optim.AdamW(model.parameters()), torch.randn(8, 128, 512).cuda()

    def tiny_kernels() -> None:
        for _ in range(2000):
            tiny.add_(1)

    def training_step() -> None:
        optimiser.zero_grad()
        model(batch).square().mean().backward()
        optimiser.step()

    return {"tiny-kernels": tiny_kernels, "training-step": training_step}


def llama_cases(torch: Any) -> Cases:
    transformers = import_module("transformers")
    config = transformers.LlamaConfig(
        intermediate_size=14336, num_key_value_heads=8, vocab_size=128256
    )
    torch.set_default_dtype(torch.bfloat16)
    torch.set_grad_enabled(False)
    with torch.device("cuda"):
        model = transformers.LlamaForCausalLM(config).eval()
        tokens, hidden = torch.randint(32000, (1, 128)), torch.randn(8, 4096)
    part, graph = model.model.layers[3].mlp, torch.cuda.CUDAGraph()
    logits, expected = model(tokens).logits.cpu(), part(hidden).cpu()
    with torch.cuda.graph(graph):
        replayed = part(hidden)

    def check() -> None:
        hidden.add_(0)  # This keeps the graph's input alive.
        replayed.zero_()
        graph.replay()
        if not (model(tokens).logits.cpu().equal(logits) and replayed.cpu().equal(expected)):
            sys.exit("the model gives other results")

    return {"check": check}


def serve(kind: str) -> None:
    """Runs the case that each line of the input names, and prints its seconds."""
    torch = import_module("torch")
    cases = small_cases(torch) if kind == "small" else llama_cases(torch)
    for line in sys.stdin:
        start = time.perf_counter()
        cases[line.strip()]()
        torch.cuda.synchronize()
        print(time.perf_counter() - start, flush=True)


class Worker:
    def __init__(self, prefix: list[str], kind: str) -> None:
        command = [*prefix, sys.executable, __file__, kind]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self, case: str) -> float:
        assert self.process.stdin
        assert self.process.stdout
        self.process.stdin.write(f"{case}\n".encode())
        self.process.stdin.flush()
        return float(self.process.stdout.readline())


def compare(case: str, without: list[Worker], allowed: list[Worker]) -> None:
    workers = [worker for pair in zip(without, allowed) for worker in pair]
    rounds = [[worker.run(case) for worker in workers] for _ in range(2 + ROUNDS)][2:]
    each = [statistics.median(times) * 1e3 for times in zip(*rounds)]
    plain, ours = statistics.mean(each[::2]), statistics.mean(each[1::2])
    print(f"{case}: {plain:.2f} ms without, {ours:.2f} ms with, ratio {plain / ours:.3f}")
    print("  each process, in turns:", *(f"{one:.2f}" for one in each))


def timed(name: str, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print(f"{name}: {time.perf_counter() - start:.2f} s")


def nap(name: str, worker: Worker, *options: str) -> None:
    pid = str(worker.process.pid)
    timed(f"{name} sleep", lambda: subprocess.check_call(["gpu-topo", "sleep", pid, *options]))
    timed(f"{name} wake", lambda: subprocess.check_output(["gpu-topo", "wake", pid]))
    worker.run("check")


def checkpoint(worker: Worker) -> None:
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0)

    def take(*steps: str) -> None:
        for step in steps:
            call = getattr(driver, f"cuCheckpointProcess{step}")
            if call(worker.process.pid, ctypes.create_string_buffer(64)):
                sys.exit(f"the driver's {step} failed")

    timed("the driver's checkpoint", lambda: take("Lock", "Checkpoint"))
    timed("the driver's restore", lambda: take("Restore", "Unlock"))
    worker.run("check")


def main() -> None:
    llama, plain_llama = Worker(ALLOWED, "llama"), Worker([], "llama")
    without = [Worker([], "small") for _ in range(PROCESSES)]
    allowed = [Worker(ALLOWED, "small") for _ in range(PROCESSES)]
    for worker in llama, plain_llama, llama:
        worker.run("check")
    for case in "tiny-kernels", "training-step":
        compare(case, without, allowed)
    nap("first", llama)
    time.sleep(REST)
    nap("second", llama)
    time.sleep(REST)
    nap("--release-context", llama, "--release-context")
    checkpoint(plain_llama)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        serve(sys.argv[1])
    else:
        main()
