# SPDX-License-Identifier: MIT
"""Ranks of torchrun save a state, and another number of them loads it and meets failures."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from gputopo.torch import load_state  # noqa: E402


def torchrun(ranks, *arguments):
    options = f"--nproc-per-node={ranks} --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
    script = Path(__file__).with_name("torch_state_ranks.py")
    command = "-m", "torch.distributed.run", "--local-addr=127.0.0.1", *options.split(), script
    return subprocess.run(
        [sys.executable, *command, *arguments],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=240,
    )


def test_two_ranks_save_and_three_load(tmp_path):
    saved = torchrun(2, tmp_path, "save")
    assert saved.returncode == 0, saved.stderr
    # What both ranks have is written once, and their own tensors have 400,000 bytes each.
    files = filter(Path.is_file, (tmp_path / "mixed").rglob("*"))
    assert 1_800_000 < sum(each.stat().st_size for each in files) < 2_000_000
    cube = load_state({"cube": torch.empty(5, 7, 2)}, tmp_path / "mixed")["cube"]
    assert torch.equal(cube.flatten(), torch.arange(70.0))
    loaded = torchrun(3, tmp_path, "load", "refuse", "fill_disk", "die")
    assert {each.name for each in tmp_path.glob("survived*")} == {"survived0", "survived1"}, (
        loaded.stderr
    )
