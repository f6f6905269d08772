#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Times the same Python code with and without gpu-topo run --accelerate, on this node.

Two processes take turns, and swap places each round. Each case also gives a checksum of what it
moved, which must be the same in both. A case is skipped if a package that it needs is missing.
It takes about 60 GB of host memory, 30 GB of the GPU's, and 4 GB under TMPDIR.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

MIB = 1 << 20
GIB = 1 << 30

Result = tuple[float, int]  # seconds, and a checksum
CASES: dict[str, tuple[Callable[[], Result], list[str]]] = {}


def case(name: str, *packages: str) -> Callable[[Callable[[], Result]], None]:
    def add(function: Callable[[], Result]) -> None:
        CASES[name] = function, ["torch", *packages]

    return add


def torch() -> Any:
    return import_module("torch")


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median time to completion, and the last result. Freeing a result is not timed."""
    times, result = [], None
    for _ in range(repeats):
        result = None
        torch().cuda.synchronize()
        start = time.perf_counter()
        result = work()
        torch().cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def checksum(*tensors: Any) -> int:
    """Of the bytes and their order, worked out where each tensor is."""
    total = 0
    for tensor in tensors:
        words = tensor.detach().reshape(-1).view(torch().int64)
        rows = words.view(-1, 256).sum(1) if len(words) % 256 == 0 else words
        total += int((rows * torch().arange(1, 2 * len(rows), 2, device=rows.device)).sum())
    return total


@functools.cache
def on_gpu(size: int) -> Any:
    torch().manual_seed(size)
    return torch().rand(size // 4, device="cuda")


@functools.cache
def on_host(size: int) -> Any:
    return on_gpu(size).cpu().clone()


def tensor_case(work: Callable[[], Any], repeats: int = 1) -> Result:
    seconds, tensor = timed(work, repeats)
    return seconds, checksum(tensor)


case("cuda-4m")(lambda: tensor_case(on_host(4 * MIB).cuda, 50))
case("cuda-16m")(lambda: tensor_case(on_host(16 * MIB).cuda, 20))
case("cuda-1g")(lambda: tensor_case(on_host(GIB).cuda))
case("cpu-1g")(lambda: tensor_case(on_gpu(GIB).cpu))

# PyTorch would hand a freed block out again, and so pin nothing.
kept: list[Any] = []


@case("pin-memory-1g")
def pin_memory() -> Result:
    seconds, pinned = timed(on_host(GIB).pin_memory)
    kept.append(pinned)
    return seconds, checksum(pinned.cuda())


@case("pin-empty-1g")
def pin_empty() -> Result:
    seconds, pinned = timed(lambda: torch().empty(GIB // 4, pin_memory=True))
    kept.append(pinned)
    return seconds, checksum(pinned.copy_(on_gpu(GIB)).cuda())


@case("cupy-get-1g", "cupy")
def cupy_get() -> Result:
    seconds, array = timed(import_module("cupy").from_dlpack(on_gpu(GIB)).get)
    return seconds, checksum(torch().from_numpy(array))


@functools.cache
def model() -> Any:
    """Nine layers of Llama 7B in bfloat16, with random weights: 4 GB."""
    transformers = import_module("transformers")
    transformers.logging.disable_progress_bar()
    config = transformers.LlamaConfig(
        hidden_size=4096, intermediate_size=11008, num_hidden_layers=9, num_attention_heads=32
    )
    torch().manual_seed(0)
    with torch().device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch().bfloat16).eval()


@functools.cache
def checkpoint() -> Path:
    """Both processes read the same files, from the page cache."""
    folder, source = Path(os.environ["BENCH_FOLDER"]) / "model", model()
    if not folder.exists():
        source.save_pretrained(folder)
        os.sync()
    return folder


def model_case(work: Callable[[], Any]) -> Result:
    seconds, moved = timed(work)
    return seconds, checksum(*moved.parameters())


case("model-to-cpu", "transformers")(
    lambda: model_case(functools.partial(model().to("cuda").to, "cpu"))
)
case("model-to-cuda", "transformers")(
    lambda: model_case(functools.partial(model().to("cpu").to, "cuda"))
)


@case("from-pretrained", "transformers", "accelerate")
def from_pretrained() -> Result:
    load = import_module("transformers").AutoModelForCausalLM.from_pretrained
    return model_case(functools.partial(load, checkpoint(), device_map="cuda"))


@functools.cache
def offloaded_model() -> Any:
    own = import_module("copy").deepcopy(model().to("cuda")).to("cpu")
    return import_module("accelerate").cpu_offload(own, torch().device("cuda"))


@case("cpu-offload", "transformers", "accelerate")
def cpu_offload() -> Result:
    offloaded, tokens = offloaded_model(), torch().arange(128, device="cuda")[None]
    with torch().no_grad():
        return tensor_case(lambda: offloaded(tokens).logits)


@case("tiny-loop")
def tiny_loop() -> Result:
    source, target = on_host(4096), torch().empty_like(on_gpu(4096))

    def loop() -> Any:
        for _ in range(100):
            target.copy_(source).add_(1).mul_(2)
        return target.cpu()

    return tensor_case(loop, 40)


@functools.cache
def pinned_source() -> Any:
    return on_host(16 * MIB).pin_memory()


case("pinned-16m")(lambda: tensor_case(pinned_source().cuda, 50))


@case("cupy-asarray", "cupy")
def cupy_asarray() -> Result:
    upload = functools.partial(import_module("cupy").asarray, on_host(256 * MIB).numpy())
    seconds, array = timed(upload, 3)
    return seconds, checksum(torch().from_dlpack(array))


@case("jax-device-put", "jax")
def jax_device_put() -> Result:
    jax, source = import_module("jax"), on_host(256 * MIB).numpy()
    seconds, array = timed(lambda: jax.device_put(source).block_until_ready(), 3)
    return seconds, checksum(torch().from_dlpack(array))


@case("safetensors-load", "safetensors")
def safetensors_load() -> Result:
    module = import_module("safetensors.torch")
    file = Path(os.environ["BENCH_FOLDER"]) / "tensors.safetensors"
    if not file.exists():
        parts = on_host(256 * MIB).chunk(8)
        module.save_file({str(i): part.clone() for i, part in enumerate(parts)}, file)
    seconds, tensors = timed(lambda: module.load_file(file, device="cuda"), 3)
    return seconds, checksum(*tensors.values())


def serve(names: list[str]) -> None:
    """Runs each case that stdin names. The packages' own chatter goes to stderr."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for package in {package for name in names for package in CASES[name][1]}:
        import_module(package)
    if not torch().cuda.is_available():
        sys.exit("accelerate-bench: PyTorch sees no GPU; run this on a GPU node")
    for line in sys.stdin:
        print(json.dumps(CASES[line.strip()][0]()), file=answers)


def ask(side: subprocess.Popen[str], name: str) -> Result:
    assert side.stdin and side.stdout
    with contextlib.suppress(BrokenPipeError):
        os.write(side.stdin.fileno(), f"{name}\n".encode())
    answer = side.stdout.readline()
    if not answer:
        sys.exit(f"accelerate-bench: {name} failed; the cause is above")
    seconds, total = json.loads(answer)
    return seconds, total


def compare(sides: list[subprocess.Popen[str]], name: str, rounds: int) -> None:
    times: list[list[float]] = [[], []]
    for turn in range(rounds + 1):
        totals = set()
        for index in (turn % 2, 1 - turn % 2):
            seconds, total = ask(sides[index], name)
            totals.add(total)
            times[index].append(seconds * 1e3)
        if len(totals) != 1:
            sys.exit(f"accelerate-bench: {name} gave other bytes with --accelerate")
    # The first round is not counted.
    plain, accelerated = (statistics.median(each[1:]) for each in times)
    ratios = [a / b for a, b in zip(times[0][1:], times[1][1:])]
    print(
        f"{name:17} {plain:10.3f} {accelerated:14.3f} {plain / accelerated:6.2f}",
        f" {min(ratios):.2f}-{max(ratios):.2f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="of: " + ", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=5, help="timed rounds for each side")
    parser.add_argument("--command", default="gpu-topo", help="the path of gpu-topo")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rounds < 1 or not set(options.cases) <= set(CASES):
        parser.error("it takes at least one round, and the cases " + ", ".join(CASES))
    if options.serve:
        serve(options.cases)
        return

    names = []
    for name in options.cases or CASES:
        missing = [package for package in CASES[name][1] if not find_spec(package)]
        if missing:
            print(f"{name} is skipped: it needs {' and '.join(missing)}")
        else:
            names.append(name)
    if not names:
        sys.exit("accelerate-bench: no case can run; install PyTorch with CUDA")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        environment = dict(os.environ, BENCH_FOLDER=folder, XLA_PYTHON_CLIENT_PREALLOCATE="false")
        sides = []
        for flag in "--no-accelerate", "--accelerate":
            line = [options.command, "run", flag, sys.executable, __file__, "--serve", *names]
            try:
                side = subprocess.Popen(
                    line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
                )
            except OSError as error:
                sys.exit(f"accelerate-bench: {error}; name gpu-topo with --command")
            sides.append(stack.enter_context(side))
        print(f"{'CASE':17} {'PLAIN ms':>10} {'ACCELERATED ms':>14}  RATIO  RANGE", flush=True)
        for name in names:
            compare(sides, name, options.rounds)


if __name__ == "__main__":
    main()
