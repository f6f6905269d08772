# SPDX-License-Identifier: MIT
"""Times gputopo beside its peers, which take turns, and checks every result."""

from __future__ import annotations

import gc
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
OURS = "gputopo"
# A peer that takes over a second, and this much longer than the best, gets no further turns.
OUT_OF_THE_RACE = 3
CPUS = len(os.sched_getaffinity(0))

Work = Callable[[], Any]


@dataclass
class Bench:
    device: torch.device
    scale: float
    rounds: int
    folder: Path

    def wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def settle(self) -> None:
        """Lets nothing of one turn help or hinder the next."""
        for thread in threading.enumerate():
            if thread.name == "gputopo-free":
                thread.join()
        gc.collect(0)
        self.wait()
        torch.cuda.empty_cache()

    def turn(self, work: Work, check: Callable[[Any], bool], before: Work) -> float:
        before()
        self.wait()
        start = time.perf_counter()
        result = work()
        self.wait()
        seconds = time.perf_counter() - start
        if not check(result):
            raise ValueError("the result is wrong")
        return seconds

    def race(
        self,
        title: str,
        nbytes: int,
        works: dict[str, Work],
        check: Callable[[Any], bool],
        before: Work = lambda: None,
        warm_ups: int = 1,
        rounds: int = 0,
    ) -> None:
        amount = f"{nbytes / GIB:.2f} GiB" if nbytes >= GIB // 8 else f"{nbytes / MIB:.2f} MiB"
        print(f"{title}, {amount}", flush=True)
        times: dict[str, list[float]] = {name: [] for name in works}
        for number in range(-warm_ups, rounds or self.rounds):
            too_long = max(
                OUT_OF_THE_RACE * min(map(min, filter(None, times.values())), default=1e9), 1
            )
            for name in list(times)[:: -1 if number % 2 else 1]:
                if name != OURS and min(times[name], default=0) > too_long:
                    continue
                try:
                    seconds = self.turn(works[name], check, before)
                except Exception as error:
                    if name == OURS:
                        raise
                    print(f"  {name:44} did not run: {error!r:.200}", flush=True)
                    del times[name]
                else:
                    times[name] += [seconds] if number >= 0 else []
        ours = statistics.median(times[OURS])
        for name, each in times.items():
            median = statistics.median(each)
            spread = f"({min(each) * 1e3:.1f}-{max(each) * 1e3:.1f}, {len(each)} turns)"
            rate, ratio = nbytes / median / 1e9, median / ours
            print(f"  {name:44}{median * 1e3:8.1f} ms {spread:28}{rate:6.1f} GB/s {ratio:6.2f}x")
        sys.stdout.flush()


def are_equal(expected: dict[str, torch.Tensor], actual: dict[str, torch.Tensor]) -> bool:
    return actual.keys() == expected.keys() and all(
        torch.equal(tensor, actual[name].to(tensor.device)) for name, tensor in expected.items()
    )


def repeated(times: int, function: Callable[..., Any], *arguments: Any) -> Any:
    for _ in range(times - 1):
        function(*arguments)
    return function(*arguments)


def layer_weights(bench: Bench, nbytes: int) -> dict[str, torch.Tensor]:
    """The tensors of a language model's layers, of 128 MiB each."""
    shapes = [(2048,)] * 2 + [(2048, 2048)] * 4 + [(8192, 2048)] * 3
    return {
        f"layers.{layer}.{number}": torch.randn(shape, dtype=torch.bfloat16, device=bench.device)
        for layer in range(max(round(nbytes * bench.scale / (128 * MIB)), 1))
        for number, shape in enumerate(shapes)
    }
