# SPDX-License-Identifier: MIT
"""The Python programs of each release still run, and the files that it wrote open whole."""

from __future__ import annotations

import runpy
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import gputopo

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture(params=["0.2.0"])
def release(request: Any, tmp_path: Path, monkeypatch: Any) -> Path:
    """The release's folder. The working folder has a copy of the files that it stored."""
    shutil.copytree(RELEASED / request.param / "stored", tmp_path / "stored")
    for each in (tmp_path / "stored", *(tmp_path / "stored").iterdir()):
        each.chmod(0o700)  # A tarball's files may be read-only.
    monkeypatch.chdir(tmp_path / "stored")
    return RELEASED / request.param


@pytest.fixture
def torch() -> Any:
    module = pytest.importorskip("torch", reason="it needs PyTorch")
    pytest.importorskip("gputopo.torch")
    return module


@pytest.fixture
def saver(torch: Any) -> dict[str, Any]:
    """The names of the program that saved the stored tensors."""
    return runpy.run_path(str(RELEASED / "tensors.py"))


def described(tensors: dict[str, Any]) -> dict[str, Any]:
    return {name: (each.dtype, each.shape, each.tolist()) for name, each in tensors.items()}


def test_the_example_runs(release: Path, run_script: Callable[..., Any]) -> None:
    done = run_script((release / "manual/stream.py").read_text(), GPUTOPO_CONFIG="backend=host")
    assert done.stdout.startswith("0 wrong cells")


def test_the_guide_runs(release: Path, torch: Any, run_script: Callable[..., Any]) -> None:
    """It also saves one file where the stored shards are, as a job that goes on would."""
    run_script((release / "manual/python.py").read_text())
    expected = np.zeros((2000, 3000))
    expected[0] = 1
    expected[:, :1000] += 1
    for name in ("field", "field.saved"):
        assert np.array_equal(np.fromfile(name), expected.ravel())


def test_a_snapshot_opens(release: Path) -> None:
    node = gputopo.topology("snapshot.json")
    assert (len(node.gpus), len(node.nics), len(node.numa_nodes)) == (4, 4, 2)


def test_a_region_opens_and_its_checkpoint_restores(release: Path) -> None:
    cells = np.arange(120).reshape(12, 10)
    region = gputopo.Region.open("region.bin", cells.shape, np.int32, offset=16, write=True)
    assert np.array_equal(region[:], cells + 2000)
    region.restore("checkpoint.bin")
    region.flush()
    assert Path("region.bin").read_bytes() == bytes(16) + Path("checkpoint.bin").read_bytes()
    assert np.array_equal(region[:], cells + 1000)


def test_tensors_load(release: Path, saver: dict[str, Any], device: str) -> None:
    loaded = gputopo.torch.load_file("tensors.safetensors", device)
    assert described(loaded) == described(saver["make_tensors"]())


def test_shards_load_in_each_way(release: Path, saver: dict[str, Any], device: str) -> None:
    expected = described(saver["make_model"]().state_dict())
    shards = sorted(Path().glob("model-*.safetensors"))
    assert len(shards) == 2
    for source in ("model.safetensors.index.json", shards, "."):
        assert described(gputopo.torch.load_file(source, device)) == expected


def test_a_model_streams_from_shards(release: Path, saver: dict[str, Any], torch: Any) -> None:
    model, batch = saver["make_model"](), torch.ones(2, 8)
    with gputopo.torch.empty_weights():
        empty = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 4))
    gputopo.torch.offload(empty, "32MiB", "cpu", checkpoint="model.safetensors.index.json")
    assert torch.equal(empty(batch), model(batch))


def test_shards_are_replaced_whole(release: Path, saver: dict[str, Any]) -> None:
    old = set(Path().glob("model-*"))
    tensors = {name: each + 1 for name, each in saver["make_model"]().state_dict().items()}
    gputopo.torch.save_file(tensors, "model.safetensors", max_shard_size=300)
    assert described(gputopo.torch.load_file("model.safetensors.index.json")) == described(tensors)
    assert not old & set(Path().glob("model-*"))
