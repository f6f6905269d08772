# SPDX-License-Identifier: MIT
"""What the ranks of test_torch_state_ranks.py do. The arguments are a folder and the scenes."""

from __future__ import annotations

import datetime
import os
import random
import resource
import signal
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

from gputopo.torch import latest_state, load_state, save_state
from gputopo.torch._state import library
from gputopo.torch._state.guard import private_tensors
from gputopo.torch.dcp import Reader, Writer

FOLDER = Path(sys.argv[1])
CUBE = torch.arange(5 * 7 * 2.0).view(5, 7, 2)
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=100))
RANK, SIZE = dist.get_rank(), dist.get_world_size()
MESH = init_device_mesh("cpu", (SIZE,))

WRAPPERS = {
    "fsdp2": lambda model: fully_shard(model, mesh=MESH),
    "fsdp1": lambda model: FullyShardedDataParallel(model, device_id=torch.device("cpu")),
    "ddp": nn.parallel.DistributedDataParallel,
    "plain": lambda model: model,
}


def job(wrapper, seed, steps):
    torch.manual_seed(seed)
    model = WRAPPERS[wrapper](nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 1)))
    state = {"model": model, "optimizer": torch.optim.Adam(model.parameters(), 0.1 + seed)}
    train(state, steps)
    return state


def train(state, steps):
    """Every rank has the same batch, so the losses do not depend on the number of ranks."""
    losses = []
    for _ in range(steps):
        losses.append(state["model"](CUBE[:, :5, 0].sin()).square().sum())
        losses[-1].backward()
        state["optimizer"].step()
        state["optimizer"].zero_grad()
    return torch.stack(losses).detach() if steps else None


def check_resumed(state):
    torch.testing.assert_close(train(state, 3), train(job("plain", 0, 2), 3), rtol=1e-4, atol=1e-5)


def cube(placement, factor=1):
    return distribute_tensor(CUBE * factor, MESH, [placement])


def save():
    for wrapper in ("fsdp2", "fsdp1", "ddp"):
        state = job(wrapper, 0, 2)
        assert len(private_tensors(state["optimizer"])) == (3 if wrapper == "fsdp1" else 12)
        save_state(state, FOLDER / wrapper)
        train(state, 1)
    dcp.save(job("fsdp2", 0, 2), checkpoint_id=FOLDER / "stock")
    dcp.async_save(job("fsdp2", 0, 2), storage_writer=Writer(FOLDER / "writer")).result()
    save_state([distribute_tensor(torch.ones(6, 1 << 20), MESH, [Shard(0)])], FOLDER / "large")
    random.seed(RANK)
    own = torch.zeros(100_000)
    # The places have the same column in the table that the ranks sum up to compare their tensors.
    own[1021 * RANK] = 1
    state = {"cube": cube(Shard(1)), "same": torch.ones(1 << 18), "own": own, "random": random}
    save_state({**state, f"only{RANK}": RANK}, FOLDER / "mixed")


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def load():
    large, before = distribute_tensor(torch.zeros(6, 1 << 20), MESH, [Shard(0)]), bytes_read()
    assert load_state([large], FOLDER / "large")[0].to_local().all()
    assert 8 << 20 <= bytes_read() - before < 12 << 20
    for name, wrapper in (
        *((name, "fsdp2") for name in ("fsdp2", "fsdp1", "ddp", "stock", "writer")),
        ("fsdp1", "fsdp1"),
        ("fsdp2", "ddp"),
    ):
        check_resumed(load_state(job(wrapper, 1, 0), FOLDER / name))
    for name, wrapper in (("fsdp2", "fsdp2"), ("writer", "fsdp2"), ("ddp", "ddp")):
        for reader in (dcp.FileSystemReader, Reader):
            dcp.load(state := job(wrapper, 1, 1), storage_reader=reader(FOLDER / name))
            check_resumed(state)
    for placement in (Shard(0), Shard(2), Replicate()):
        state = {"cube": cube(placement, 0), "own": None, "random": random, "only1": None}
        load_state(state, FOLDER / "mixed")
        assert torch.equal(state["cube"].full_tensor(), CUBE)
        # Two ranks have saved.
        assert state["own"].nonzero().item() == 1021 * (RANK % 2)
        assert (random.random(), state["only1"]) == (random.Random(RANK % 2).random(), 1)


def refuse():
    with pytest.raises(ValueError, match="'optimizer' was saved without names"):
        load_state(job("fsdp1", 1, 0), FOLDER / "ddp")
    with pytest.raises(ValueError, match="'cube' is float32"):
        load_state({"cube": CUBE.double() if RANK == 1 else CUBE.clone()}, FOLDER / "mixed")
    with pytest.raises(TypeError, match="'f' is no tensor"):
        save_state({"f": (lambda: 0) if RANK == 2 else 0}, FOLDER / "refused")
    with pytest.raises(ValueError, match="'t' has a Partial"):
        save_state({"t": DTensor.from_local(CUBE, MESH, [Partial()])}, FOLDER / "refused")
    with pytest.raises(ValueError, match="the same path"):
        save_state({}, FOLDER / f"refused{RANK}")
    alone = init_device_mesh("cpu", (SIZE, 1), mesh_dim_names=("stage", "data"))["data"]
    with pytest.raises(ValueError, match="different sharded tensors that are all named 't'"):
        save_state({"t": DTensor.from_local(CUBE + RANK, alone, [Shard(0)])}, FOLDER / "refused")


def fill_disk():
    save_state({"cube": cube(Shard(0))}, FOLDER / "run" / "1", keep=1).wait()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if RANK == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    for name in "12":
        with pytest.raises(OSError, match="File too large"):
            save_state([torch.full((1 << 20,), RANK)], FOLDER / "run" / name, keep=1).wait()
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def die():
    """The last rank is killed while it writes. The others must hear of it, and not hang."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if RANK == SIZE - 1:
        library.Writing.wait = lambda _: os.kill(os.getpid(), signal.SIGKILL)
    for _ in range(2):
        with pytest.raises(ConnectionError, match=f"rank {SIZE - 1} has ended"):
            save_state({"cube": torch.zeros_like(CUBE)}, FOLDER / "run" / "1", keep=1).wait()
    assert torch.equal(load_state({}, latest_state(FOLDER / "run"), no_dist=True)["cube"], CUBE)
    (FOLDER / f"survived{RANK}").touch()


for scene in sys.argv[2:]:
    globals()[scene]()
# A save may still be running.
dist.destroy_process_group()
