# SPDX-License-Identifier: MIT
"""The benchmark script runs, and calls a load cold only if it is."""

from __future__ import annotations

import importlib
import mmap
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytest.importorskip("torch")

SCRIPT = Path(__file__).parents[2] / "python" / "bench" / "python-bench.py"


def bench(*cases, folder):
    options = ["--device", "cpu", "--scale", "0.001", "--rounds", "1"]
    return subprocess.check_output(
        [sys.executable, SCRIPT, *options, *cases], env={**os.environ, "TMPDIR": folder}, text=True
    )


def test_a_mapped_file_is_not_cold(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    leaves_cache = importlib.import_module("bench_files").leaves_cache
    with (tmp_path / "file").open("w+b", 0) as file:
        file.write(b"x" * (4 << 20))
        os.fsync(file.fileno())
        with mmap.mmap(file.fileno(), 0) as mapped:
            mapped.read()
            assert not leaves_cache(tmp_path / "file")
    system = subprocess.check_output(["stat", "-fc%T", tmp_path], text=True)
    assert leaves_cache(tmp_path / "file") == (system != "tmpfs\n")


def test_tmpfs_has_no_load_from_the_disk():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        output = bench("cold", "load", "slices", folder=folder)
    assert "no load from the disk: " in output
    assert "\nload from the disk" not in output
    assert "\nload from the page cache" in output
    assert output.count("\n  gputopo, get_slice  ") == 2


def test_the_cases_for_any_device_run(tmp_path):
    output = bench("link", "each", "many", "move", "small", "train", "steps", folder=tmp_path)
    assert "did not run" not in output
    assert output.count("\n  gputopo  ") == 30
