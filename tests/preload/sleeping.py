# SPDX-License-Identifier: MIT
"""sleeping.py NAME: steps of work that print a line each, and go on for as long as input does.

With the variable STEPS it makes that many instead, so that a second run can repeat the first.
"""

from __future__ import annotations

import os
import select
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from frameworks import need, network, noise, start_torch


def torch_training() -> Iterator[float]:
    """It trains on two streams, captures a new graph now and then, and gives its cache back."""
    torch = start_torch()
    model, side = network(torch), torch.cuda.Stream()
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-4)
    probe = torch.randn(8, 4096, device="cuda")
    for step in range(sys.maxsize):
        with torch.cuda.stream(side):
            batch = torch.randn(256 + step % 7 * 64, 4096, device="cuda")
        torch.cuda.current_stream().wait_stream(side)
        loss = (torch.nn.functional.dropout(model(batch)) - batch).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 50 == 0:
            graph = torch.cuda.CUDAGraph()
            with torch.no_grad(), torch.cuda.graph(graph):
                answer = model(probe).square().mean()
        graph.replay()
        yield (loss + answer).item()


def torch_expandable() -> Iterator[float]:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    return torch_training()


def add_ones(tensor: Any, pipe: Any) -> None:
    with suppress(EOFError):
        while pipe.recv():
            pipe.send(tensor.add_(1).sum().item())


def torch_sharing() -> Iterator[float]:
    """A second process changes a tensor of this one's, and NCCL has a communicator."""
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    torch = start_torch()
    group, spawn = torch.distributed, need("torch.multiprocessing").get_context("spawn")
    group.init_process_group("nccl", store=group.HashStore(), rank=0, world_size=1)
    shared, own = torch.zeros(1024, device="cuda"), torch.ones(1 << 22, device="cuda")
    here, there = spawn.Pipe()
    spawn.Process(target=add_ones, args=(shared, there), daemon=True).start()
    while True:
        here.send(True)
        theirs = here.recv()
        group.all_reduce(own.add_(shared[0]))
        yield theirs + own.sum().item()


def iterate(array: Any) -> Iterator[float]:
    while True:
        array = (array * 1.5 + 0.1) % 1
        yield float(array[::4096].max() + array[-1])


def cupy() -> Iterator[float]:
    return iterate(need("cupy").asarray(noise(1 << 22)))


def jax() -> Iterator[float]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    return iterate(need("jax").device_put(noise(1 << 22)))


if __name__ == "__main__":
    steps = int(os.environ.get("STEPS", "0"))
    for done, value in enumerate(globals()[sys.argv[1].replace("-", "_")](), 1):
        print(value.hex(), flush=True)
        if done == steps if steps else select.select([0], [], [], 0)[0]:
            break
