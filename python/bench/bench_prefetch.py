# SPDX-License-Identifier: MIT
"""Feeding batches to a training loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from harness import CPUS, OURS, Bench, Work

import gputopo
import gputopo.torch


def steps(bench: Bench) -> None:
    """Training steps so small that the host's time is what counts."""
    count, rows, width = max(int(60 * bench.scale), 2), 64, 256
    data = torch.utils.data.TensorDataset(
        torch.rand(count * rows, width), torch.rand(count * rows, 1)
    )
    model = torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.Linear(width, 1))
    optimizer = torch.optim.SGD(model.to(bench.device).parameters(), 1e-6)
    loader = torch.utils.data.DataLoader(data, rows)

    def epoch(batches: Callable[[], Iterable[Any]]) -> list[torch.Tensor]:
        seen = []
        for x, y in batches():
            (model(x) - y).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            seen.append(x)
        return seen

    def plain() -> Iterable[Any]:
        return ((x.to(bench.device), y.to(bench.device)) for x, y in loader)

    def check(seen: list[torch.Tensor]) -> bool:
        return torch.cat(seen).cpu().equal(data.tensors[0])

    works: dict[str, Work] = {
        OURS: partial(epoch, partial(gputopo.torch.prefetch, loader, bench.device)),
        "PyTorch's to()": partial(epoch, plain),
    }
    title = f"{count} small training steps"
    bench.race(title, data.tensors[0].nbytes, works, check, rounds=3 * bench.rounds)


def train(bench: Bench) -> None:
    width, samples = 4096, 8
    rows, steps = max(int(2048 * bench.scale), 1) * samples, max(int(10 * bench.scale), 1) * 4
    data = torch.rand(4 * rows, width)
    depth = max(round(8 * bench.scale), 1)
    layers = (torch.nn.Linear(width, width, device=bench.device) for _ in range(depth))
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.SGD(model.parameters(), 1e-6)
    sums = [float(batch.to(bench.device).sum()) for batch in data.split(rows)]

    def epoch(loader: Iterable[torch.Tensor]) -> list[float]:
        seen = []
        for host_or_device in loader:
            batch = host_or_device.to(bench.device, non_blocking=True).view(rows, width)
            with torch.autocast(bench.device.type, torch.bfloat16):
                loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            seen.append(batch.sum())
        return list(map(float, seen))

    # Workers put each batch together from samples. Without them it is a slice of the data.
    for workers in (0, CPUS // 2):
        dataset: Any = data.split(rows // samples if workers else rows) * (steps // 4)
        loader = partial(
            torch.utils.data.DataLoader,
            dataset,
            samples if workers else None,
            num_workers=workers,
            persistent_workers=workers > 0,
        )
        works: dict[str, Work] = {
            OURS: partial(epoch, gputopo.torch.prefetch(loader(), bench.device)),
            "pin_memory and non_blocking": partial(epoch, loader(pin_memory=True)),
        }
        title, check = f"{steps} training steps, {workers} workers", (sums * (steps // 4)).__eq__
        bench.race(title, steps * rows * width * 4, works, check, rounds=2)


CASES = (train, steps)
