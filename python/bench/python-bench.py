#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Times the gputopo package beside its peers, which take turns, and checks every result."""

from __future__ import annotations

import argparse
import importlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from harness import Bench


def find_cases() -> dict[str, Callable[[Bench], None]]:
    """Each module bench_*.py in this folder lists its cases in CASES."""
    paths = sorted(Path(__file__).resolve().parent.glob("bench_*.py"))
    modules = (importlib.import_module(path.stem) for path in paths)
    return {case.__name__: case for module in modules for case in module.CASES}


def main() -> None:
    cases = find_cases()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; by default all")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scale", type=float, default=1, help="of every size")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if set(options.cases) - set(cases) or options.rounds < 1 or not options.scale > 0:
        parser.error(f"the cases are {', '.join(cases)}, and the numbers must be positive")
    print("Medians. The last column is each time over gputopo's.")
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        # Some peers take only a device that has its index.
        device = torch.empty(0, device=options.device).device
        bench = Bench(device, options.scale, options.rounds, Path(folder))
        for name in options.cases or cases:
            cases[name](bench)
            bench.settle()


if __name__ == "__main__":
    main()
