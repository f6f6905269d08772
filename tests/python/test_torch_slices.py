# SPDX-License-Identifier: MIT
"""Reading parts of a checkpoint, with safetensors and PyTorch's own indexing as the oracles."""

from __future__ import annotations

import os
import pickle
import random
import weakref

import numpy as np
import pytest

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors")

from test_torch_files import contents, file_of, noise, oracles_dtypes  # noqa: E402

from gputopo.torch import (  # noqa: E402
    _fill,
    _open,
    iter_file,
    load_file,
    load_into,
    safe_open,
    save_file,
)

MIB = 1 << 20
SHAPES = [(), (0, 3), (1,), (700,), (9, 3000), (300, 70), (5, 1, 40, 33), (4, 5, 6, 7, 8)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def tensors(path):
    dtypes = [torch.float32, torch.bfloat16, torch.int8, torch.int64]
    torch.manual_seed(0)
    made = {
        f"t{n}": (torch.randn(shape) * 50).to(dtypes[n % 4]) for n, shape in enumerate(SHAPES * 2)
    }
    save_file(made, path, {"format": "pt"}, durable=False)
    return made


def random_index(rng, shape, is_basic):
    """Some are out of range or of the wrong kind, unless is_basic."""

    def bound(length):
        return rng.choice([None, rng.randint(-length - 2, length + 2), rng.randint(0, length)])

    def item(length):
        choices = [slice(None), slice(bound(length), bound(length), rng.choice([None, 1, 2, 5]))]
        choices += [slice(rng.randint(0, length // 2), None, rng.randint(1, 3))] * 2
        if length:
            choices += [rng.choice([int, np.int64])(rng.randrange(-length, length))]
        if not is_basic and rng.random() < 0.3:
            picks = [rng.randrange(length or 1) for _ in range(rng.randint(0, 3))]
            choices = [length, picks, torch.tensor(picks, dtype=torch.long), True, 1.5, "x"]
            choices += [slice(None, None, -1), torch.arange(length) % 2 == 0, torch.tensor(0)]
        return rng.choice(choices)

    items = [item(length) for length in shape]
    first = rng.randint(0, len(items))
    if rng.random() < 0.3:
        items[first : rng.randint(first, len(items))] = [...]
    elif rng.random() < 0.3:
        del items[first:]
    if rng.random() < 0.2:
        items.insert(rng.randint(0, len(items)), None if is_basic else rng.choice([None, 0]))
    return items[0] if len(items) == 1 else tuple(items)


def outcome(function, *arguments):
    try:
        result = function(*arguments)
    except Exception as error:
        return type(error), str(error)
    return result.device, contents({"": result.cpu().clone(memory_format=torch.contiguous_format)})


@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")
@pytest.mark.parametrize("backend", ["mmap", "pread"])
@pytest.mark.parametrize("library_from", [1, MIB])
def test_any_index_gives_what_safetensors_gives(
    path, tensors, device, backend, library_from, monkeypatch
):
    monkeypatch.setattr(_open, "_TO_GPU_FROM", library_from)
    monkeypatch.setattr(_open, "_TO_CPU_FROM", library_from)
    monkeypatch.setattr(_open, "_IN_PARTS_FROM", 5000)
    rng, failures = random.Random(library_from), 0
    theirs = safetensors.safe_open(path, "pt", device)
    ours = safe_open(path, "pt", device, backend=backend)
    for _ in range(1500):
        name = rng.choice(list(tensors))
        index = random_index(rng, tensors[name].shape, False)
        expected = outcome(theirs.get_slice(name).__getitem__, index)
        assert outcome(ours.get_slice(name).__getitem__, index) == expected, (name, index)
        failures += isinstance(expected[0], type)
    assert 100 < failures < 700


@pytest.mark.parametrize("backend", ["mmap", "pread"])
@pytest.mark.parametrize("length", [2, 30_000, MIB // 2])
def test_every_query_is_answered_as_by_safetensors(path, device, backend, length):
    dtypes = oracles_dtypes() if length < MIB // 2 else [torch.float32, torch.int8]
    made = {str(dtype): noise(dtype, 2, length) for dtype in dtypes}
    for metadata in (None, {"a": "é"}):
        save_file({**made, "z": torch.tensor(1)}, path, metadata, durable=False)
        theirs = safetensors.safe_open(path, "pt", device)
        with safe_open(filename=path, framework="pt", device=device, backend=backend) as ours:
            for query in ("keys", "offset_keys", "metadata"):
                assert getattr(ours, query)() == getattr(theirs, query)()
            for name in theirs.offset_keys():
                assert outcome(ours.get_tensor, name) == outcome(theirs.get_tensor, name)
                for query in ("get_shape", "get_dtype"):
                    answers = [getattr(file.get_slice(name), query)() for file in (ours, theirs)]
                    assert answers[0] == answers[1]
            assert contents(ours.get_tensors()) == contents(theirs.get_tensors())


@pytest.mark.parametrize("backend", ["mmap", "pread"])
def test_errors_are_those_of_safetensors(path, tensors, backend):
    def failures(opener):
        found = []

        def note(function, *arguments, **keywords):
            with pytest.raises(Exception) as caught:
                function(*arguments, **keywords)
            is_own = isinstance(caught.value, safetensors.SafetensorError)
            found.append("own" if is_own else type(caught.value))
            return str(pickle.loads(pickle.dumps(caught.value))) if opener is safe_open else None

        with opener(path, "pt", backend=backend) as file:
            kept = file.get_slice("t4")
            assert note(file.get_tensor, "x") in (None, "File does not contain tensor x")
            note(file.get_slice, "x")
            note(file.get_tensor, 1)
        for query in (file.keys, file.offset_keys, file.metadata, file.get_tensors):
            assert note(query) in (None, "File is closed")
        note(file.get_tensor, "t4")
        assert kept[1].equal(tensors["t4"][1])
        note(opener, path, "cobol")
        note(opener, path, "pt", "abacus")
        note(opener, path, "pt", backend="fast")
        note(opener, path.with_name("absent"), "pt", backend=backend)
        for data in (b"", path.read_bytes()[:-1], file_of({"__metadata__": {"a": 1}}, 0)):
            path.with_name("bad").write_bytes(data)
            note(opener, path.with_name("bad"), "pt", backend=backend)
        return found

    assert failures(safe_open) == failures(safetensors.safe_open)


@pytest.mark.parametrize("backend", ["mmap", "pread"])
def test_an_open_file_stays_as_it_was(path, tensors, device, backend, monkeypatch):
    monkeypatch.setattr(_open, "_TO_GPU_FROM", 1000)
    monkeypatch.setattr(_open, "_TO_CPU_FROM", 1000)
    before = path.read_bytes()
    safe_open(path, "pt", device, backend=backend).get_tensor("t4").zero_()
    assert path.read_bytes() == before
    with safe_open(path, "pt", device, backend=backend) as file:
        save_file({"t4": torch.ones(1)}, path, durable=False)
        assert contents({name: file.get_tensor(name) for name in tensors}) == contents(tensors)


def test_kept_tensors_hold_no_descriptor(path, tensors, device):
    def get(backend):
        with safe_open(path, "pt", device, backend=backend) as file:
            return file.get_tensor("t4")

    kept, before = [get("mmap"), get("pread")], len(os.listdir("/proc/self/fd"))
    kept += [get(backend) for backend in ("mmap", "pread") * 5]
    files = [safe_open(path, "pt") for _ in range(5)]
    assert len(os.listdir("/proc/self/fd")) <= before
    kept += [file.get_tensor("t4") for file in files]
    assert all(each.cpu().equal(tensors["t4"]) for each in kept)


def test_a_file_that_is_cut_short_while_open_is_an_error(path, tensors):
    with safe_open(path, "pt", backend="pread") as file:
        os.truncate(path, 2000)
        with pytest.raises(OSError, match="cut short"):
            file.get_tensor("t12")


def test_slices_fill_tensors_of_any_dtype_and_strides(path, tensors, device, monkeypatch):
    monkeypatch.setattr(_fill, "SCRATCH_MOST", 40_000)
    rng = random.Random(1)
    for _ in range(40):
        slices = {name: random_index(rng, each.shape, True) for name, each in tensors.items()}
        expected = {name: each[slices[name]] for name, each in tensors.items()}
        loaded = load_file(path, device, slices=slices)
        assert contents(loaded) == contents(
            {k: torch.empty(v.shape).to(v).copy_(v) for k, v in expected.items()}
        )
        wholes, targets, wanted = {}, {}, {}
        for name, part in expected.items():
            dtype = rng.choice([part.dtype, part.dtype, torch.float64])
            order = list(range(part.ndim))[:: rng.choice([1, 1, -1])]
            margin, place = rng.choice([0, 0, 1]), rng.choice([device, device, "cpu"])
            inside = (*(slice(margin, None) for _ in order), ...)
            wanted[name] = torch.full([part.shape[d] + margin for d in order], 7, dtype=dtype)
            wholes[name] = wanted[name].to(place, copy=True)
            targets[name] = wholes[name][inside].permute(order)
            wanted[name][inside].permute(order).copy_(part)
        load_into(targets, path, slices=slices)
        assert contents(wholes) == contents(wanted)


def test_only_the_slices_are_read(path, device):
    def bytes_read():
        with open("/proc/self/io") as counts:
            return int(counts.readline().split()[1])

    whole = torch.arange(4 * MIB, dtype=torch.int32).view(512, -1)
    save_file({"a": whole, "b": whole}, path, durable=False)
    for index in (np.s_[64:128], np.s_[:, 1024:2048]):
        load_file(path, device, keys=["b"], slices={"b": index})
        before = bytes_read()
        loaded = load_file(path, device, keys=["b"], slices={"b": index})
        assert bytes_read() - before < whole.nbytes // 7
        assert contents(loaded) == contents({"b": whole[index]})


def test_a_dtype_changes_only_floating_point_tensors(path, tensors, device):
    expected = {k: v.half() if v.is_floating_point() else v for k, v in tensors.items()}
    assert contents(load_file(path, device, dtype=torch.half)) == contents(expected)
    assert contents(dict(iter_file(path, device, dtype=torch.half))) == contents(expected)


@pytest.mark.parametrize("load", [load_file, iter_file])
def test_bad_selections_are_refused_at_once(path, tensors, load):
    for keywords, error, message in [
        ({"keys": ["t1", "x"]}, ValueError, "no tensor 'x'"),
        ({"keys": "t1"}, TypeError, "list of names"),
        ({"slices": {"x": 0}}, ValueError, "no tensor 'x'"),
        ({"slices": {"t4": 9}}, IndexError, "'t4'.*out of bounds"),
        ({"slices": {"t4": [0, 1]}}, IndexError, "only integers"),
        ({"dtype": torch.int8}, TypeError, "floating point"),
    ]:
        with pytest.raises(error, match=message):
            load(path, **keywords)


def test_the_iterator_holds_no_more_than_its_budget(path, device, monkeypatch):
    made = {f"t{n:02}": torch.full((4000 if n == 7 else 250,), float(n)) for n in range(20)}
    save_file(made, path, max_shard_size=7000, durable=False)
    alive, real, seen = [], torch.empty, {}

    def empty(*arguments, **keywords):
        tensor = real(*arguments, **keywords)
        alive.extend([] if tensor.is_meta else [(weakref.ref(tensor), tensor.nbytes)])
        held = [nbytes for each, nbytes in alive if each() is not None]
        assert sum(held) <= 3000 or len(held) == 1
        return tensor

    monkeypatch.setattr(torch, "empty", empty)
    for name, tensor in iter_file(path.parent, device, budget=3000):
        seen[name] = tensor.cpu().clone()
        del tensor
    assert (list(seen), contents(seen), len(alive)) == (list(made), contents(made), 20)


def build(device, dtype=torch.float32):
    model = torch.nn.Sequential(
        torch.nn.Embedding(50, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 50)
    )
    model[2].weight = model[0].weight
    return model.to(device, dtype)


def test_a_model_is_filled_as_by_load_state_dict(path, device):
    state = {name: each + 1 for name, each in build("cpu").state_dict().items()}
    model, expected = build(device, torch.bfloat16), build(device, torch.bfloat16)
    expected.load_state_dict(state)
    del state["2.weight"]
    save_file(state, path, max_shard_size=300, durable=False)
    addresses = [each.data_ptr() for each in model.parameters()]
    assert load_into(model, path) == ([], [])
    assert contents(model.state_dict()) == contents(expected.state_dict())
    assert [each.data_ptr() for each in model.parameters()] == addresses
    with torch.inference_mode():
        model = build(device, torch.bfloat16)
    load_into(model, path)
    assert contents(model.state_dict()) == contents(expected.state_dict())


def test_autograd_notices_that_a_saved_weight_was_loaded(path, device):
    weight = torch.ones(3, device=device, requires_grad=True)
    save_file({"w": torch.zeros(3)}, path, durable=False)
    loss = (weight * weight).sum()
    load_into({"w": weight}, path)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_fused_tensor_is_split_and_two_are_fused(path, device):
    a, b = torch.randn(8, 6), torch.randn(8, 6)
    save_file({"a": a, "b": b}, path, durable=False)
    fused = torch.zeros(8, 6, device=device)
    targets = {"left": fused[:, :3], "right": fused[:, 3:], "top": torch.zeros(2, 6)}
    slices = {"left": np.s_[:, 3:], "right": np.s_[:, 3:], "top": np.s_[:2]}
    load_into(targets, path, slices=slices, names={"left": "a", "right": "b", "top": "a"})
    assert fused.cpu().equal(torch.cat([a[:, 3:], b[:, 3:]], 1))
    assert targets["top"].equal(a[:2])


def test_a_rank_fills_its_own_part_of_a_dtensor(path, run_script):
    script = """
        import sys, pytest, torch, torch.distributed as dist
        from torch.distributed.tensor import DeviceMesh, Partial, Replicate, Shard, zeros
        from torch.testing._internal.distributed.fake_pg import FakeStore
        from gputopo.torch import load_into, save_file

        whole = torch.randn(7, 9)
        save_file({"w": whole}, sys.argv[1])
        dist.init_process_group("fake", rank=5, world_size=6, store=FakeStore())
        mesh = DeviceMesh("cpu", torch.arange(6).view(2, 3))
        for placements, part in [
            ([Shard(0), Shard(1)], whole[4:, 6:]),
            ([Replicate(), Shard(0)], whole[6:]),
            ([Shard(1), Shard(1)], whole[:, 9:]),
            ([Replicate(), Replicate()], whole),
        ]:
            weight = torch.nn.Parameter(zeros(7, 9, device_mesh=mesh, placements=placements))
            load_into(torch.nn.ParameterDict({"w": weight}), sys.argv[1])
            assert weight.to_local().equal(part), placements
        partial = zeros(7, 9, device_mesh=mesh, placements=[Partial(), Replicate()])
        with pytest.raises(ValueError, match="to_local"):
            load_into({"w": partial}, sys.argv[1])
    """
    run_script(script, path)


def test_a_model_that_does_not_match_is_left_as_it_was(path, device):
    model = build(device)
    before, state = contents(model.state_dict()), build("cpu").state_dict()
    lacking = {name: each for name, each in state.items() if name != "2.bias"}
    for stored, keywords, message in [
        (lacking, {}, "lacks '2.bias'"),
        ({**state, "x": torch.ones(1)}, {}, "unlike the model, 'x'"),
        ({**state, "2.bias": torch.ones(1)}, {"strict": False}, r"'2.bias' has the shape \(1,\)"),
        (state, {"slices": {"x": 0}}, "target has no tensor 'x'"),
    ]:
        save_file(stored, path, durable=False)
        with pytest.raises(ValueError, match=message):
            load_into(model, path, **keywords)
    with pytest.raises(ValueError, match="to_empty"):
        load_into(build("meta"), path)
    hook = model._register_state_dict_hook(lambda _, state, *__: state.update(x=torch.ones(1)))
    with pytest.raises(ValueError, match="computes 'x'"):
        load_into(model, path)
    hook.remove()
    assert contents(model.state_dict()) == before
    save_file({**lacking, "x": torch.ones(1)}, path, durable=False)
    assert load_into(model, path, strict=False) == (["2.bias"], ["x"])
    assert model[0].weight.cpu().equal(state["0.weight"])


def test_a_change_of_dtype_takes_bounded_device_memory(path, gpu, monkeypatch):
    monkeypatch.setattr(_fill, "SCRATCH_MOST", 8 * MIB)
    stored = {"a": torch.randn(4096, 4096), "b": torch.randn(4096, 1024)}
    save_file(stored, path, durable=False)
    targets = {k: torch.empty_like(v, device=gpu, dtype=torch.bfloat16) for k, v in stored.items()}
    torch.cuda.reset_peak_memory_stats()
    load_into(targets, path)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() <= 9 * MIB
    assert all(targets[name].cpu().equal(each.bfloat16()) for name, each in stored.items())


def test_a_load_follows_the_work_on_the_current_stream(path, gpu):
    save_file({"a": torch.ones(MIB), "b": torch.ones(MIB).half()}, path, durable=False)
    targets = {name: torch.empty(MIB, device=gpu) for name in "ab"}
    load_into(targets, path)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        for each in targets.values():
            each.zero_()
        load_into(targets, path)
    assert all(each.all() for each in targets.values())
