# SPDX-License-Identifier: MIT
"""save_state() and load_state() in one process. test_torch_state_ranks.py has several."""

from __future__ import annotations

import collections
import copy
import dataclasses
import errno
import importlib
import os
import pickletools
import random
import re
import resource
import signal
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import torch.distributed.checkpoint as dcp  # noqa: E402
from torch import nn  # noqa: E402
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save  # noqa: E402
from torch.distributed.checkpoint.state_dict import get_state_dict  # noqa: E402

from gputopo.torch import latest_state, load_state, save_state  # noqa: E402
from gputopo.torch._state import folders  # noqa: E402
from gputopo.torch._state.guard import private_tensors  # noqa: E402
from gputopo.torch.dcp import Reader, Stager, Writer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Holder:
    content: object
    step: int


class Object(types.SimpleNamespace):
    def state_dict(self):
        return dict(vars(self))

    def load_state_dict(self, state):
        vars(self).update(state)


def same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)


def job(device, seed=0, steps=2, kind=torch.optim.AdamW, width=8):
    torch.manual_seed(seed)
    model = nn.Sequential(
        nn.Conv2d(2, width, 3), nn.BatchNorm2d(width), nn.Flatten(), nn.Linear(width * 4, 3)
    ).to(device, memory_format=torch.channels_last)
    optimizer = kind(model.parameters(), 0.01 * (1 + seed))
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3 + seed])
    state = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    train(state, steps)
    return state


def train(state, steps):
    model, optimizer = state["model"], state["optimizer"]
    batch = torch.arange(128.0).view(4, 2, 4, 4).sin().to(model[0].weight.device)
    with torch.backends.cudnn.flags(enabled=False):
        for _ in range(steps):
            model(batch).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            state["scheduler"].step()


def values(state):
    optimizer = state["optimizer"]
    tensors = state["model"].state_dict(), optimizer.state_dict()["state"]
    return copy.deepcopy([*tensors, optimizer.param_groups[0]["lr"]])


def data_file(folder):
    return max(filter(Path.is_file, folder.rglob("*")), key=lambda each: each.stat().st_size)


@pytest.mark.parametrize("kind", ["AdamW", "Adafactor", "NAdam", "SGD"])
@pytest.mark.parametrize("steps", [(2, 0), (2, 1), (0, 1)])
def test_training_goes_on_as_if_it_had_not_stopped(device, tmp_path, kind, steps):
    kind = getattr(torch.optim, kind)
    first, second = job(device, 0, steps[0], kind), job(device, 1, steps[1], kind)
    addresses = [each.data_ptr() for each in second["model"].parameters()]
    saving = save_state(first, tmp_path / "a")
    train(first, 3)
    saving.wait()
    assert load_state(second, tmp_path / "a") is second
    train(second, 3)
    same(values(second), values(first))
    assert second["scheduler"].state_dict() == first["scheduler"].state_dict()
    assert addresses == [each.data_ptr() for each in second["model"].parameters()]


@pytest.mark.parametrize("kind", [torch.optim.NAdam, torch.optim.ASGD])
def test_an_optimizers_state_keeps_its_own_types(device, tmp_path, kind):
    def fresh():
        return kind([torch.ones(shape, device=device).bfloat16() for shape in ((), (2,))])

    saved, optimizer = fresh(), fresh()
    for parameter in saved.param_groups[0]["params"]:
        parameter.grad = torch.ones_like(parameter)
    saved.step()
    save_state([saved], tmp_path / "a")
    for _ in range(2):
        load_state([optimizer], tmp_path / "a")
        same(optimizer.state_dict()["state"], saved.state_dict()["state"])


@pytest.mark.parametrize("budgets", [{}, {"device_budget": 0}, {"host_budget": "4MiB"}])
@pytest.mark.parametrize("way", ["step", "state", "alias", "view"])
def test_the_checkpoint_is_the_state_at_the_call(device, tmp_path, way, budgets):
    model = nn.Sequential(nn.Linear(1024, 1024), nn.BatchNorm1d(1024)).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(4, 1024, device=device)).sin().sum().backward()
    optimizer.step()
    state = {"model": model, "optimizer": optimizer}
    expected = values(state)

    def moments():
        return [t for each in optimizer.state.values() for t in each.values()]

    held = {"alias": moments, "view": lambda: [t.data for t in moments()]}.get(way, list)()
    saving = save_state(state, tmp_path / "a", **budgets)
    if way == "step":
        optimizer.step()
    for tensor in reversed([*model.state_dict().values(), *(held or moments())]):
        tensor.data.add_(1)
    saving.wait()
    assert type(optimizer.state) is collections.defaultdict
    same(values(load_state(state, tmp_path / "a")), expected)


def test_only_what_the_optimizer_alone_reaches_is_copied_late(device):
    optimizer = job(device)["optimizer"]
    parameter = optimizer.param_groups[0]["params"][0]
    assert len(private_tensors(optimizer)) == 18
    for hold, left in (
        (lambda: optimizer.state[parameter]["exp_avg"], 17),
        (lambda: optimizer.state[parameter]["exp_avg"].data, 17),
        (lambda: optimizer.state[parameter], 15),
        (optimizer.state_dict, 0),
        (lambda: optimizer.state, 0),
    ):
        held = hold()
        assert len(private_tensors(optimizer)) == left
        del held
    optimizer.param_groups[0]["capturable"] = True
    assert not private_tensors(optimizer)


def test_any_nest_comes_back(device, tmp_path):
    def nest(n):
        tensor = torch.arange(24.0, device=device).view(2, 3, 4) + n
        torch.manual_seed(n)
        return {
            "views": [tensor[:, 1], (tensor + 1).permute(2, 0, 1), tensor[:0], tensor.sum()],
            "types": [tensor.to(t) for t in (torch.bfloat16, torch.float8_e5m2, torch.cfloat)],
            "conjugate": (tensor * 1j).conj(),
            "sparse": torch.eye(3).to_sparse() * n,
            7: Pair(tensor * 2, {"a/b c": n}),
            "objects": (Holder(nn.Linear(2, 2), n), collections.deque([nn.LazyLinear(1)])),
            "array": np.full(3, n),
            "history": [{"loss": each} for each in range(n)],
            "text": "é" * n,
        }

    saved, state = nest(3), nest(1)
    saved["objects"][1][0](torch.ones(5))
    kept = state["views"][1], state[7].left, state["array"], state["objects"][0]
    save_state(saved, tmp_path / "a").wait()
    load_state(state, tmp_path / "a")
    for key in ("views", "conjugate", "sparse", 7, "array", "history"):
        same(state[key], saved[key])
    same(*([t.view(torch.uint8) for t in each["types"]] for each in (state, saved)))
    same(
        *(
            [e[0].content.weight, e[0].step, e[1][0].weight]
            for e in (state["objects"], saved["objects"])
        )
    )
    assert (state["text"], type(state[7])) == ("ééé", Pair)
    now = state["views"][1], state[7].left, state["array"], state["objects"][0]
    assert list(map(id, now)) == list(map(id, kept))


def test_an_empty_container_takes_all_that_was_saved(device, tmp_path):
    state = {**job(device), "empty": collections.defaultdict(list), "none": None}
    save_state(state, tmp_path / "a").wait()
    loaded = load_state({}, tmp_path / "a")
    same(loaded["optimizer"]["state"], state["optimizer"].state_dict()["state"])
    assert loaded["scheduler"] == state["scheduler"].state_dict()
    assert (loaded["empty"], loaded["none"]) == ({}, None)
    assert loaded["empty"]["new"] == []


def test_an_object_gets_what_was_saved_however_it_starts(device, tmp_path):
    ones, model = torch.ones(2, device=device), nn.Linear(2, 1, bias=False, device=device)
    saved = Object(grown=ones.repeat(3), a=ones * 2, b=ones * 3, mean=ones[None] * 4, wide=ones)
    saved.pair, saved.order = (ones * 5, 1), collections.OrderedDict(z=1, y=2)
    save_state([saved, model], tmp_path / "a").wait()
    weight, zeros = model.weight.clone(), ones * 0
    fresh = Object(grown=zeros[:0], a=zeros, b=zeros, mean=model.weight.data)
    fresh.wide, fresh.pair = zeros.sum().expand(2), (ones * 0, 0)
    fresh.order = collections.OrderedDict(y=0, z=0)
    load_state([fresh, model], tmp_path / "a")
    torch.testing.assert_close([vars(fresh), model.weight], [vars(saved), weight], rtol=0, atol=0)
    assert list(fresh.order) == ["z", "y"]


def test_containers_keep_their_classes_and_items(device, tmp_path):
    # A view of so large a tensor is not pickled with its tuple.
    view = torch.ones(5 << 20, device=device)[:2]
    replay = collections.deque([Pair(view, 5)], maxlen=5)
    saved = {"object": Object(replay=replay, options=collections.UserDict(a=1)), "list": [view]}
    saved.update(seen=collections.Counter("ab"), fixed=types.MappingProxyType({"a": 1.5}))
    save_state(saved, tmp_path / "a").wait()
    state = {"object": Object(), "list": {}, "seen": collections.Counter("aa")}
    load_state(state := {**state, "fixed": types.MappingProxyType({"a": 0})}, tmp_path / "a")
    loaded = state["object"]
    same([loaded.replay[0].left, loaded.replay.maxlen, state["list"]], [view, 5, [view]])
    assert type(loaded.options) is collections.UserDict
    assert (loaded.options, state["seen"], state["fixed"]["a"]) == ({"a": 1}, saved["seen"], 1.5)


def test_a_module_may_resize_its_own_buffers(device, tmp_path):
    saved, fresh = (torch.ao.quantization.PerChannelMinMaxObserver().to(device) for _ in range(2))
    saved(torch.randn(3, 2, device=device))
    save_state([saved], tmp_path / "a")
    same(load_state([fresh], tmp_path / "a")[0].state_dict(), saved.state_dict())


def test_one_tensor_cannot_take_two_values(device, tmp_path):
    model = nn.Linear(2, 2, device=device)
    state = {"model": model, "best": model.state_dict()}
    save_state(state, tmp_path / "same")
    save_state({**state, "best": nn.Linear(2, 2).state_dict()}, tmp_path / "other")
    load_state(state, tmp_path / "same")
    with pytest.raises(ValueError, match=r"'best\.bias' and 'model\.bias' differ"):
        load_state(state, tmp_path / "other")


def test_random_states_go_on(device, tmp_path):
    generator, numbers = torch.Generator(device), np.random.default_rng()
    state = [generator, numbers, random, np.random, torch.default_generator]
    state += [torch.cuda] if device != "cpu" else []

    def draw():
        tensors = torch.rand(1, generator=generator, device=device), torch.rand(1, device=device)
        return (
            *map(float, (*tensors, torch.rand(1))),
            numbers.random(),
            random.random(),
            np.random.rand(),
        )

    save_state(state, tmp_path / "a").wait()
    expected = draw()
    load_state(state, tmp_path / "a")
    assert draw() == expected


def test_pytorch_loads_ours(device, tmp_path):
    saved, state = job(device), job(device, 1)
    saved["more"], state["more"] = ({"pair": (torch.ones(2) * n, n)} for n in (1, 2))
    save_state(saved, tmp_path / "a").wait()
    dcp.load({k: state[k] for k in ("model", "optimizer", "more")}, checkpoint_id=tmp_path / "a")
    same([values(state), state["more"]], [values(saved), saved["more"]])
    dcp_to_torch_save(tmp_path / "a", tmp_path / "one")
    assert torch.load(tmp_path / "one").keys() == saved.keys()
    opcodes = pickletools.genops((tmp_path / "a" / ".metadata").read_bytes())
    assert {
        text.split(".")[0].split()[0] for code, text, _ in opcodes if "GLOBAL" in code.name
    } == {"torch"}


@pytest.mark.parametrize("has_names", [False, True])
def test_we_load_pytorchs(device, tmp_path, has_names):
    saved, state = job(device), job(device, 1, steps=0)
    named = dict(zip(("model", "optimizer"), get_state_dict(saved["model"], saved["optimizer"])))
    # Names count for more than their order.
    named["optimizer"]["param_groups"][0]["params"].reverse()
    dcp.save({**saved, **named} if has_names else saved, checkpoint_id=tmp_path / "a")
    load_state(state, tmp_path / "a")
    same(values(state), values(saved))
    assert state["scheduler"].milestones[1] == 1
    save_state({"model": job(device, 2)["model"]}, tmp_path / "a").wait()
    dcp.load({"model": state["model"]}, checkpoint_id=tmp_path / "a")
    same(state["model"].state_dict(), job(device, 2)["model"].state_dict())


@pytest.mark.parametrize("writer", [Writer, dcp.FileSystemWriter])
@pytest.mark.parametrize("reader", [Reader, dcp.FileSystemReader])
def test_our_parts_serve_pytorchs_calls(device, tmp_path, writer, reader):
    saved, state, stager = job(device), job(device, 1), Stager(device_budget=100)
    del state["scheduler"]
    for name in "ab":
        expected = values(saved)
        saving = dcp.async_save(saved, storage_writer=writer(tmp_path / name), async_stager=stager)
        train(saved, 1)
        saving.result()
        dcp.load(dict(state), storage_reader=reader(tmp_path / name))
        same(values(state), expected)
    same(values(load_state(job(device, 2, steps=0), tmp_path / "b")), expected)


def test_a_stager_never_reuses_memory_that_is_still_held(device):
    stager, tensor = Stager(device_budget=0), torch.ones(1000, device=device)
    first = stager.stage({"t": tensor})["t"]
    second = stager.stage({"t": tensor + 1})["t"]
    assert (first.sum(), second.sum()) == (1000, 2000)
    address = second.data_ptr()
    del second
    assert stager.stage({"t": tensor})["t"].data_ptr() == address


@pytest.mark.parametrize(
    "save", [lambda *a: save_state(*a).wait(), lambda s, p: dcp.save(s, checkpoint_id=p)]
)
def test_a_mismatch_is_refused_by_name_and_changes_nothing(device, tmp_path, save):
    save(job(device), tmp_path / "a")
    halves, longer, shorter = (job(device, 1) for _ in range(3))
    halves["model"][3].half()
    longer["model"].append(nn.Linear(3, 3))
    del shorter["model"][3]
    for state, text in (
        (job(device, 1, width=4), "'model.0.weight' is float32 of the shape (8, 2, 3, 3) in"),
        (halves, "but float16 of the shape (3, 32) in the state"),
        (longer, "lacks 'model.4.weight', 'model.4.bias'"),
        (shorter, "has 'model.3.bias', 'model.3.weight', which the model lacks"),
    ):
        before = values(state)
        with pytest.raises(ValueError, match=re.escape(text)):
            load_state(state, tmp_path / "a")
        same(values(state), before)
    with pytest.raises(ValueError, match=r"'optimizer\.state\.0\.exp_avg' is float32"):
        load_state({"optimizer": job(device, steps=0, width=4)["optimizer"]}, tmp_path / "a")
    load_state(longer, tmp_path / "a", strict=False)
    same(longer["model"][:4].state_dict(), job(device)["model"].state_dict())


def test_what_cannot_be_saved_is_refused_by_name(tmp_path):
    loop = {}
    loop["again"] = loop
    for state, text in (
        ({"f": lambda: 0}, "'f' is no tensor, and cannot be pickled"),
        ({"t": torch.ones(1, device="meta")}, "'t' is on the meta device"),
        ({"a.b": 1, "a": {"b": 2}}, "both be named 'a.b'"),
        (loop, "contains itself"),
    ):
        with pytest.raises((TypeError, ValueError), match=text):
            save_state(state, tmp_path / "a")
    with pytest.raises(FileNotFoundError):
        load_state({}, tmp_path / "a")
    with pytest.raises(ValueError, match="mounted file system"):
        load_state({}, "s3://bucket/a")


@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_damage_is_refused_by_name(device, tmp_path, damage):
    state = {"small": torch.ones(3, device=device), "large": torch.ones(1 << 20, device=device)}
    save_state(state, tmp_path / "a").wait()
    with data_file(tmp_path / "a").open("r+b") as file:
        file.seek(2 << 20)
        file.write(b"x") if damage == "flip" else file.truncate()
    with pytest.raises((OSError, ValueError), match="large" if damage == "flip" else "/a"):
        load_state(state, tmp_path / "a")


def test_the_last_few_are_kept_and_the_newest_is_found(tmp_path):
    assert latest_state(tmp_path / "run") is None
    for name in ("best", "step-7"):
        save_state([name], tmp_path / "run" / name).wait()
    # A job that is killed just before a save is finished leaves this.
    (tmp_path / "run" / "step-7" / ".metadata").unlink()
    for step in (8, 9, 10, 11):
        save_state({"step": step}, tmp_path / "run" / f"step-{step}", keep=2)
    (tmp_path / "run" / "step-12").mkdir()
    assert load_state({}, latest_state(tmp_path / "run")) == {"step": 11}
    assert sorted(os.listdir(tmp_path / "run")) == ["best", "step-10", "step-11", "step-12"]
    with next(tmp_path.glob("run/step-11/*/*.data")).open("r+b") as file:
        file.write(b"damage")
    assert latest_state(tmp_path / "run", verify=True).name == "step-10"
    next(tmp_path.glob("run/step-11/*/*.data")).unlink()
    os.truncate(tmp_path / "run" / "step-10" / ".metadata", 100)
    load_state(names := [None], latest_state(tmp_path / "run"))
    assert names == ["best"]


def test_keep_spares_another_runs_checkpoints(tmp_path):
    for name in ("seed1-step5.ckpt", "seed2-step5.ckpt", "seed2-step10.ckpt"):
        save_state([name], tmp_path / name, keep=1).wait()
    assert sorted(os.listdir(tmp_path)) == ["seed1-step5.ckpt", "seed2-step10.ckpt"]


def test_a_save_is_newer_than_what_the_job_resumed_from(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_last_step", 3 * 10**15)
    save_state([1], tmp_path / "step-1").wait()
    # This is a new process on a node whose clock is behind.
    folders._last_step = 0
    load_state([], latest_state(tmp_path))
    save_state([2], tmp_path / "step-2")
    assert latest_state(tmp_path).name == "step-2"


def test_a_full_disk_leaves_the_old_checkpoint_and_is_reported(device, tmp_path):
    save_state({"t": torch.ones(3)}, tmp_path / "a").wait()
    files, large = set(tmp_path.rglob("*")), {"t": torch.ones(1 << 20, device=device)}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            save_state(large, tmp_path / "a").wait()
        save_state(large, tmp_path / "a")
        same(load_state({}, tmp_path / "a"), {"t": torch.ones(3)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert set(tmp_path.rglob("*")) == files
    with pytest.raises(OSError, match="/a"):
        save_state(large, tmp_path / "b")
    save_state(large, tmp_path / "b").wait()


def test_an_interrupted_save_holds_up_no_later_one(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("threading.Thread.start", lambda _: signal.default_int_handler(0, None))
        save_state([1], tmp_path / "a")
    saving = save_state([2], tmp_path / "b")
    assert saving._ended.wait(30)
    assert latest_state(tmp_path).name == "b"


def test_the_exit_waits_for_a_save_and_shows_its_failure(tmp_path):
    script = """if True:
        import resource, sys, torch, gputopo.torch
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))
        gputopo.torch.save_state([torch.ones(3)], sys.argv[1] + "/small")
        gputopo.torch.save_state([torch.ones(1 << 20)], sys.argv[1] + "/large")"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 1
    assert "/large has failed" in done.stderr
    same(load_state([], latest_state(tmp_path)), [torch.ones(3)])


@pytest.mark.parametrize("budget", [None, 0])
def test_saving_and_loading_follow_the_current_stream(gpu, tmp_path, budget):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(1 << 24, device=gpu)
        torch.cuda._sleep(100_000_000)
        saving = save_state([tensor.add_(1)], tmp_path / "a", device_budget=budget)
        tensor.add_(1)
        saving.wait()
        torch.cuda._sleep(100_000_000)
        assert (load_state([tensor.zero_()], tmp_path / "a")[0] == 1).all()


def test_a_snapshot_leaves_the_device_memory_that_training_has_needed(gpu, tmp_path):
    state = {"t": torch.ones(1 << 28, device=gpu)}
    torch.cuda.empty_cache()
    room = torch.cuda.mem_get_info()[0] - (512 << 20)
    torch.empty(room, dtype=torch.uint8, device=gpu)
    torch.cuda.empty_cache()
    saving = save_state(state, tmp_path / "a")
    torch.empty(room, dtype=torch.uint8, device=gpu)
    saving.wait()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def test_the_manual_runs(tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs" / "training-checkpoints.md"
    monkeypatch.chdir(tmp_path)
    first = re.search(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)[1]
    for _ in range(2):
        exec(first, names := {})
    assert names["state"]["step"] == 100


def test_the_benchmark_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "python" / "bench")
    for name in ("GLOO_SOCKET_IFNAME", "MASTER_ADDR"):
        monkeypatch.setenv(name, "")
    module = importlib.import_module("bench_state")
    for case in module.CASES:
        case(module.Bench(torch.device("cpu"), 0.0001, 1, tmp_path))
    output = capsys.readouterr().out
    assert "did not run" not in output
    assert output.count("\n  gputopo  ") == 3
