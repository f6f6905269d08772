# SPDX-License-Identifier: MIT
"""load_file and save_file, with the safetensors package as the oracle."""

from __future__ import annotations

import errno
import gc
import json
import os
import pty
import random
import resource
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

torch = pytest.importorskip("torch")
oracle = pytest.importorskip("safetensors.torch")

from gputopo import _transfer  # noqa: E402
from gputopo.torch import _format, _load, _progress, _save, _shards, load_file, save_file  # noqa: E402

MIB = 1 << 20


def noise(dtype: Any, *shape: int) -> Any:
    count = torch.Size(shape).numel() * dtype.itemsize
    top = 2 if dtype == torch.bool else 256
    return (
        torch.randint(top, (count + 16,), dtype=torch.uint8)
        .view(dtype)[: count // dtype.itemsize]
        .reshape(shape)
        if count
        else torch.empty(shape, dtype=dtype)
    )


def contents(tensors: dict[str, Any]) -> dict[str, Any]:
    def raw(tensor: Any) -> bytes:
        flat = tensor.cpu().contiguous().reshape(-1)
        return flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""

    return {name: (each.dtype, each.shape, raw(each)) for name, each in tensors.items()}


def oracles_dtypes() -> list[Any]:
    def can_save(dtype: Any) -> bool:
        try:
            return bool(oracle.save({"a": torch.zeros(32, dtype=torch.uint8).view(dtype)}))
        except Exception:
            return False

    return list(filter(can_save, {d for d in vars(torch).values() if isinstance(d, torch.dtype)}))


@pytest.fixture
def path(tmp_path: Path) -> Path:
    return tmp_path / "model.safetensors"


def test_every_dtype_goes_both_ways(path: Path, device: str) -> None:
    tensors = {str(dtype): noise(dtype, 3, 5) for dtype in oracles_dtypes()}
    assert len(tensors) >= 15
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.ones(4, 0), 'é"\n': torch.ones(1)}
    oracle.save_file(tensors, path)
    loaded = load_file(path, device)
    assert contents(loaded) == contents(tensors)
    assert list(loaded) == list(oracle.load_file(path))
    for tensor in loaded.values():
        assert (type(tensor), str(tensor.device)) == (torch.Tensor, device)
        assert tensor.untyped_storage().nbytes() == tensor.nbytes
    save_file(loaded, path, {"format": "pt"})
    assert contents(oracle.load_file(path)) == contents(tensors)
    with oracle.safe_open(path, "pt") as file:
        assert file.metadata() == {"format": "pt"}


def test_large_tensors_cross_requests(path: Path, device: str, monkeypatch: Any) -> None:
    monkeypatch.setattr(_transfer, "_SMALLEST", MIB)
    monkeypatch.setattr(_transfer, "_LARGEST", 4 * MIB)
    tensors = {f"t{n}": noise(torch.uint8, n * n * 99_991) for n in range(9)}
    save_file({k: v.to(device) if len(v) % 2 else v for k, v in tensors.items()}, path)
    assert contents(oracle.load_file(path)) == contents(tensors)
    assert contents(load_file(path, device)) == contents(tensors)


def test_views_and_shared_tensors_are_saved_by_value(path: Path, device: str) -> None:
    a, z = torch.randn(6, 4, device=device, requires_grad=True), torch.randn(3, dtype=torch.cfloat)
    tensors = {"a": a, "same": a, "t": a.T, "row": a[2], "wide": a[0].expand(3, 4), "z": z.conj()}
    save_file(tensors, path)
    loaded = oracle.load_file(path)
    assert all(torch.equal(loaded[name], tensor.cpu()) for name, tensor in tensors.items())
    save_file({}, path)
    assert oracle.load_file(path) == load_file(path) == {}


def test_shards_are_found_and_replaced(path: Path) -> None:
    save_file({"old": torch.ones(1)}, path)
    for names in (["00001-of-00003.safetensors"], ["00001-of-00003.1.safetensors"]):
        tensors = {f"t{n}": torch.randn(256) for n in range(5)}
        save_file(tensors, path, max_shard_size="2KiB")
        index, shards = Path(f"{path}.index.json"), sorted(path.parent.glob("*.safetensors"))
        assert len(os.listdir(path.parent)) == 4
        assert shards[0].name == "model-" + names[0]
        for name, shard in json.loads(index.read_text())["weight_map"].items():
            assert torch.equal(oracle.load_file(path.parent / shard)[name], tensors[name])
        index.write_bytes(b"\xef\xbb\xbf" + index.read_bytes().replace(b"\n", b"\r\n"))
        for checkpoint in (path, index, path.parent, str(path.parent), shards):
            assert contents(load_file(checkpoint)) == contents(tensors)


def test_bad_sets_of_shards_are_refused(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError, match="no safetensors file"):
        load_file(tmp_path)
    shards = [tmp_path / "a.safetensors", tmp_path / "b.safetensors"]
    for shard in shards:
        save_file({"x": torch.ones(1)}, shard)
    with pytest.raises(ValueError, match="name one"):
        load_file(tmp_path)
    with pytest.raises(ValueError, match=r"both .* have 'x'"):
        load_file(shards)
    for places, error, message in [
        ({"y": "a.safetensors"}, ValueError, "lacks 'y'"),
        ({"x": "c.safetensors"}, FileNotFoundError, "c.safetensors"),
        ({"x": "../a.safetensors"}, ValueError, "no file in its folder"),
        ({"x": 3}, ValueError, "no file in its folder"),
        ([], ValueError, "no weight_map"),
    ]:
        (tmp_path / "index.json").write_text(json.dumps({"weight_map": places}))
        with pytest.raises(error, match=message):
            load_file(tmp_path / "index.json")


def file_of(header: Any, nbytes: int = 8) -> bytes:
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(nbytes)


def entry(**fields: Any) -> dict[str, Any]:
    return {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **fields}


DAMAGED = [
    (b"", "length of a header"),
    (b"\xff" * 64, "length of a header"),
    (b"PK\x03\x04" + b"\x08" * 60, "list of members"),
    (file_of({"a": entry()})[:20], "inside its header"),
    (file_of({"a": entry()}, 7), "cut short"),
    (file_of({"a": entry()}, 9), "after its last tensor"),
    (file_of(b"{\xff}"), "JSON"),
    (file_of(b"[" * 100_000), "JSON"),
    (file_of([]), "not an object"),
    (file_of(b'{"a": 1, "a": 2}'), "twice"),
    (file_of({"a": 1}), "not described"),
    (file_of({"a": entry(dtype="F33")}), "dtype 'F33'"),
    (file_of({"a": entry(shape=[-2])}), "shape"),
    (file_of({"a": entry(shape=[2.0])}), "shape"),
    (file_of({"a": entry(shape=[1 << 62, 1 << 62, 0], data_offsets=[0, 0])}, 0), "shape"),
    (file_of({"a": entry(shape=[3])}), "needs 12 bytes"),
    (file_of({"a": entry(data_offsets=[8])}), "offsets"),
    (file_of({"a": entry(), "b": entry()}), "overlaps"),
    (file_of({"a": entry(data_offsets=[4, 12])}, 12), "gap"),
    (file_of({"a": entry(shape=[1 << 40], data_offsets=[0, 1 << 42])}), "cut short"),
]


@pytest.mark.parametrize(("data", "message"), DAMAGED, ids=[message for _, message in DAMAGED])
def test_damage_is_named(path: Path, data: bytes, message: str) -> None:
    path.write_bytes(data)
    with pytest.raises(ValueError, match=f"model.safetensors' is damaged.*{message}"):
        load_file(path)


def test_mutated_headers_are_refused_or_load_as_in_safetensors(path: Path) -> None:
    rng, loads = random.Random(0), 0
    sound = oracle.save({"a": torch.ones(2, 3), "b": torch.arange(4), "c": torch.ones(0)})
    words = [b"0", b"-1", b"2.0", b"true", b"null", b"[", b"]", b"{}", b'"', b",", b"I32", b"\xff"]
    end = 8 + int.from_bytes(sound[:8], "little")
    for _ in range(3000):
        header = bytearray(sound[8:end])
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(header))
            header[at : at + rng.randint(0, 3)] = rng.choice(words)
        path.write_bytes(file_of(bytes(header), 0) + sound[end:])
        try:
            loaded = load_file(path)
        except ValueError:
            with pytest.raises(Exception, match=r"(?i)error"):
                oracle.load_file(path)
        else:
            assert contents(loaded) == contents(oracle.load_file(path))
            loads += 1
    assert loads > 10


def test_the_quick_scan_of_a_header_agrees_with_the_json_parser() -> None:
    tensors = {
        "a": torch.ones(2, 3),
        "aa": torch.ones(2, 3),
        "é": torch.ones(0),
        "d": torch.ones(()),
    }
    sound, rng = oracle.save(tensors, {"k": '"}'}), random.Random(0)
    words = [b"", b"0", b"4", b"9" * 30, b" ", b"\n", b"\\", b"]", b"}", b'"', b",", b"\xff", b"a"]
    end, scans = 8 + int.from_bytes(sound[:8], "little"), 0
    for _ in range(20_000):
        header = bytearray(sound[8:end])
        at = rng.randrange(len(header))
        header[at : at + rng.choice([0, 1, 1, 2, 999])] = rng.choice(words)
        data = file_of(bytes(header), 0)
        if scanned := _format._scan_usual(data, len(data)):
            assert scanned == _format._parse_any(data, len(data))
            scans += 1
    assert scans > 200


@pytest.mark.parametrize("most", [None, "1MiB"])
def test_failed_save_leaves_the_old_checkpoint(path: Path, device: str, most: Any) -> None:
    old = {"a": torch.ones(MIB // 4), "b": torch.zeros(MIB // 4)}
    save_file(old, path, max_shard_size=most)
    files, limit = sorted(os.listdir(path.parent)), resource.getrlimit(resource.RLIMIT_FSIZE)
    new = {"a": torch.zeros(8, device=device), "b": torch.ones(MIB, device=device)}
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * MIB, limit[1]))
    try:
        with pytest.raises(OSError) as caught:
            save_file(new, path, max_shard_size=most)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert caught.value.errno == errno.EFBIG
    for bad in (torch.ones(2).to_sparse(), torch.ones(2, device="meta"), "text"):
        with pytest.raises(ValueError, match="'c'"):
            save_file({**new, "c": bad}, path, max_shard_size=most)
    assert sorted(os.listdir(path.parent)) == files
    assert contents(load_file(path)) == contents(old)


def test_save_keeps_links_and_modes(path: Path) -> None:
    link = path.with_name("latest")
    link.symlink_to(path.name)
    path.touch(0o640)
    save_file({"a": torch.ones(1)}, link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert list(load_file(path)) == ["a"]
    with pytest.raises(ValueError, match="not a regular file"):
        save_file({}, path.parent)
    with pytest.raises(FileNotFoundError, match="absent/model"):
        save_file({}, path.parent / "absent/model")


def step(number: int, count: int = 3) -> dict[str, Any]:
    return {f"t{n}": torch.full((4,), number) for n in range(count)}


def steps_in(tensors: dict[str, Any]) -> set[int]:
    return {int(each[0]) for each in tensors.values()}


def files_in(folder: Path) -> dict[str, bytes]:
    return {each.name: each.read_bytes() for each in folder.iterdir()}


def after_first_call(monkeypatch: Any, module: Any, name: str, action: Any) -> None:
    real = getattr(module, name)

    def call(*arguments: Any, **keywords: Any) -> Any:
        monkeypatch.setattr(module, name, real)
        result = real(*arguments, **keywords)
        action()
        return result

    monkeypatch.setattr(module, name, call)


def test_equal_tensors_give_the_bytes_that_safetensors_writes(tmp_path: Path, device: str) -> None:
    class Tagged(torch.Tensor):
        pass

    tensors = {
        f"{n}{dtype}": noise(dtype, 3, 2) for dtype in oracles_dtypes() for n in "zé\n😀\uffff"
    }
    tensors |= {"": torch.ones(0), "deep": torch.ones([1] * 65)}
    tensors["tagged"] = torch.ones(3).as_subclass(Tagged)
    for metadata in (None, {}, {"format": '"\x7f\x1f'}):
        save_file(
            {k: v.to(device) if v.ndim < 9 else v for k, v in tensors.items()},
            tmp_path / "x.json",
            metadata,
        )
        assert (tmp_path / "x.json").read_bytes() == oracle.save(tensors, metadata)
    assert contents(load_file(tmp_path / "x.json")) == contents(tensors)
    for name, order in (("a", list), ("b", reversed)):
        (tmp_path / name).mkdir()
        metadata = dict(order([("x", "1"), ("y", "2")]))
        save_file(dict(order(tensors.items())), tmp_path / name / "m", metadata, max_shard_size=500)
    assert files_in(tmp_path / "a") == files_in(tmp_path / "b")
    assert contents(load_file(tmp_path / "a/m")) == contents(tensors)
    with pytest.raises(ValueError, match="too large"):
        save_file({"a": torch.empty(0, 1 << 62)}, tmp_path / "x.json")


def test_load_takes_the_arguments_of_safetensors(path: Path, device: str) -> None:
    save_file(tensors=step(1), filename=str(path), metadata=None)
    name = torch.device(device).index if device != "cpu" else device
    for backend in ("mmap", "pread"):
        assert str(load_file(filename=path, device=name, backend=backend)["t0"].device) == device
    assert load_file(path, None)["t0"].is_cpu
    with pytest.raises(ValueError, match="'pread', not 'fast'"):
        load_file(path, backend="fast")


def test_one_file_and_shards_replace_each_other(path: Path) -> None:
    others = {"config.json", "model-00001-of-00009.safetensors", "model.fp16.safetensors"}
    for name in others:
        path.with_name(name).touch()
    save_file(step(0), path)
    path.chmod(0o440)
    for number, most in enumerate([1, 1, None, 1, "1GiB"], 1):
        save_file(step(number), path, max_shard_size=most)
        own = [each for each in path.parent.iterdir() if each.name not in others]
        assert [each.stat().st_mode & 0o777 for each in own] == [0o440] * (4 if most == 1 else 1)
        assert steps_in(load_file(path.parent)) == {number}
    assert set(os.listdir(path.parent)) == {*others, path.name}


def test_a_shards_name_does_not_come_back_for_a_slow_reader(path: Path) -> None:
    seen: list[str] = []
    for count in (3, 3, 3, 4, 3, 2, 4):
        save_file(step(1, count), path, max_shard_size=1)
        seen += json.loads(Path(f"{path}.index.json").read_text())["weight_map"].values()
    assert seen[:3] == [f"model-0000{n}-of-00003.safetensors" for n in (1, 2, 3)]
    assert len(seen) == len(set(seen))


@pytest.mark.parametrize("layouts", [[1], [None], [1, 1], [None, 1]])
def test_a_load_that_saves_overtake_gets_the_last(
    path: Path, monkeypatch: Any, layouts: Any
) -> None:
    def save() -> None:
        for number, most in enumerate(layouts, 1):
            save_file(step(number), path, max_shard_size=most)

    save_file(step(0), path, max_shard_size=1)
    after_first_call(monkeypatch, _shards, "read_header", save)
    assert steps_in(load_file(path)) == {len(layouts)}


def test_a_load_outlasts_saves_that_each_remove_what_it_found(path: Path, monkeypatch: Any) -> None:
    def save_and_open(file: Path) -> Any:
        if layouts:
            most = layouts.pop()
            with monkeypatch.context() as saving:
                saving.setattr(_shards, "open_to_read", open_to_read)
                save_file(step(len(layouts)), path, max_shard_size=most)
        return open_to_read(file)

    layouts, open_to_read = [None, 1] * 4, _shards.open_to_read
    save_file(step(9), path)
    monkeypatch.setattr(_shards, "open_to_read", save_and_open)
    assert steps_in(load_file(path.parent)) == {0}


def test_a_save_goes_on_if_another_turns_its_file_into_shards(path: Path, monkeypatch: Any) -> None:
    save_file(step(0), path)
    after_first_call(monkeypatch, Path, "stat", lambda: save_file(step(1), path, max_shard_size=1))
    save_file(step(2), path)
    assert steps_in(load_file(path)) == {2}
    assert os.listdir(path.parent) == [path.name]


def test_savers_and_readers_at_once_see_whole_saves(path: Path) -> None:
    def work(rank: int) -> None:
        for turn in range(12):
            save_file(step(rank * 100 + turn), path, max_shard_size=1 if turn % 3 else None)
            loaded = load_file(path)
            assert (len(loaded), len(steps_in(loaded))) == (3, 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(os.listdir(path.parent)) == 4


def test_a_signal_handler_can_save_during_a_save(path: Path, monkeypatch: Any) -> None:
    found = []

    def handle(*_: Any) -> None:
        save_file(step(2), path)
        found.append(steps_in(load_file(path)))

    before = signal.signal(signal.SIGUSR1, handle)
    after_first_call(monkeypatch, _save, "transfer", lambda: signal.raise_signal(signal.SIGUSR1))
    try:
        save_file(step(1), path, max_shard_size=1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert (found, steps_in(load_file(path)), len(os.listdir(path.parent))) == ([{2}], {1}, 4)


def test_a_killed_save_is_cleared_away(path: Path, run_script: Any) -> None:
    save_file(step(1), path, max_shard_size=1)
    script = """
        import os, sys, torch
        from gputopo.torch import _save
        _save._make_index = lambda *_: os._exit(0)
        _save.save_file({name: torch.ones(1) for name in "ab"}, sys.argv[1], max_shard_size=1)
    """
    run_script(script, path)
    assert (steps_in(load_file(path.parent)), len(os.listdir(path.parent))) == ({1}, 5)
    save_file(step(2), path)
    assert os.listdir(path.parent) == [path.name]


def test_what_release_0_2_left_goes_once_it_is_old(path: Path) -> None:
    def plant(names: list[str], hours: int) -> None:
        for name in names:
            path.with_name(name).write_bytes(b"" if "-00002-" in name else b"x")
            os.utime(path.with_name(name), (time.time() - hours * 3600,) * 2)

    left = [".gputopo-0123456789abcdef.partial", "model-00001-of-00002.1.safetensors"]
    left += ["model-00001-of-00003.safetensors", "model-00002-of-00003.safetensors"]
    kept = ["model-00001-of-00005.safetensors", "other-00002-of-00002.safetensors", "x.partial"]
    plant(kept, 2)
    for hours, wanted in ((0, [*left, *kept]), (2, kept)):
        plant(left, hours)
        save_file(step(1), path)
        assert set(os.listdir(path.parent)) == {*wanted, path.name}


@pytest.mark.parametrize("before", [None, 1])
@pytest.mark.parametrize("after", [None, 1])
def test_a_hub_caches_blobs_stay_as_they_are(tmp_path: Path, before: Any, after: Any) -> None:
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    save_file(step(1), snapshot / "model.safetensors", max_shard_size=before)
    for number, file in enumerate(list(snapshot.iterdir())):
        file.rename(blobs / f"{number:064x}")
        file.symlink_to(f"../../blobs/{number:064x}")
    shared = files_in(blobs)
    assert steps_in(load_file(snapshot)) == {1}
    save_file(step(2), snapshot / "model.safetensors", max_shard_size=after)
    assert (files_in(blobs), steps_in(load_file(snapshot))) == (shared, {2})
    assert len(os.listdir(snapshot)) == (4 if after else 1)


@pytest.mark.parametrize("stem", ["model", "diffusion_pytorch_model"])
@pytest.mark.parametrize("shard", ["{}.fp16-0000{}-of-00003", "{}-0000{}-of-00003.fp16"])
def test_a_hub_folders_variants_are_told_apart(tmp_path: Path, stem: str, shard: str) -> None:
    places = {f"t{n}": shard.format(stem, n + 1) + ".safetensors" for n in range(3)}
    for name, file in places.items():
        oracle.save_file({name: step(16)[name]}, tmp_path / file)
    assert contents(load_file(tmp_path)) == contents(step(16))
    index = tmp_path / f"{stem}.safetensors.index.fp16.json"
    index.write_text(json.dumps({"weight_map": places}))
    (tmp_path / f"._{stem}.safetensors").touch()
    assert steps_in(load_file(tmp_path)) == {16}
    plain, variant = (tmp_path / f"{stem}{each}.safetensors" for each in ("", ".fp16"))
    for most in (None, 1):
        save_file(step(32), plain, max_shard_size=most)
        assert (steps_in(load_file(tmp_path)), steps_in(load_file(variant))) == ({32}, {16})
    save_file(step(17), variant, max_shard_size=1)
    assert steps_in(load_file(index)) == {17}
    save_file(step(18), variant)
    assert (steps_in(load_file(tmp_path)), len(os.listdir(tmp_path))) == ({32}, 6)


def test_some_of_a_saves_shards_are_no_checkpoint(tmp_path: Path) -> None:
    save_file(step(1), tmp_path / "model-00001-of-00002.safetensors")
    with pytest.raises(ValueError, match="not one whole set"):
        load_file(tmp_path)
    save_file(step(1), tmp_path / "adapter.safetensors")
    with pytest.raises(ValueError, match="name one"):
        load_file(tmp_path)


def test_more_shards_than_open_files(path: Path, device: str, monkeypatch: Any) -> None:
    tensors = {f"t{n:03}": torch.full((2,), n, device=device) for n in range(150)}
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    save_file(step(1), path)
    load_file(path, device)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 64, limit[1]))
    try:
        save_file(tensors, path, max_shard_size=1, durable=False)
        assert contents(load_file(path, device)) == contents(tensors)
        last = path.with_name("model-00150-of-00150.safetensors")
        after_first_call(
            monkeypatch,
            _load,
            "base_of",
            lambda: save_file({"t149": torch.zeros(2).long()}, last),
        )
        with pytest.raises(OSError, match="replaced it while it was read"):
            load_file(path, device)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limit)


def test_save_waits_for_a_download_on_any_stream(path: Path, gpu: str) -> None:
    source = torch.ones(MIB, device=gpu)
    pinned = torch.zeros(MIB, pin_memory=True)
    save_file({"warm": pinned}, path)
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        pinned.zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(500_000_000)
            pinned.copy_(source, non_blocking=True)
        save_file({"whole": pinned, "strided": pinned[::2]}, path)
        assert all(each.all() for each in load_file(path).values())


@pytest.mark.parametrize(("is_started", "is_pinned"), [(True, True), (True, False), (False, True)])
def test_save_waits_only_for_started_gpus_and_pinned_tensors(
    path: Path, monkeypatch: Any, is_started: bool, is_pinned: bool
) -> None:
    """The stand-in for a GPU's download adds the GPU's number when it is waited for."""
    tensor = torch.zeros(4)
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda _: is_pinned)
    monkeypatch.setattr(torch._C, "_cuda_hasPrimaryContext", lambda n: n != 2, raising=False)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: is_started)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "synchronize", tensor.add_)
    save_file({"strided": tensor[::2]}, path)
    monkeypatch.undo()
    assert steps_in(load_file(path)) == {4 if is_started and is_pinned else 0}


def test_save_of_cpu_tensors_does_not_start_cuda(path: Path, gpu: str, run_script: Any) -> None:
    script = """
        import sys, torch
        from gputopo.torch import save_file
        save_file({"a": torch.ones(1)}, sys.argv[1])
        assert not torch.cuda.is_initialized()
    """
    run_script(script, path)


def test_progress_shows_only_on_a_terminal(path: Path, monkeypatch: Any, capsys: Any) -> None:
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    save_file({"a": torch.ones(MIB)}, path)
    assert capsys.readouterr().err == ""
    reader, writer = pty.openpty()
    with open(reader, "rb", 0) as screen, open(writer, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        load_file(path)
        print("end", file=terminal, flush=True)
        monkeypatch.undo()
        assert b"loading 4.0 MiB of 4.0 MiB" in screen.read(1000)


def test_load_takes_no_more_device_memory_than_the_tensors(path: Path, gpu: str) -> None:
    tensors = {f"t{n}": torch.full((2 * MIB * (n % 4 + 1),), 1.0 * n) for n in range(32)}
    save_file(tensors, path, durable=False)
    peaks = []
    for load in (oracle.load_file, load_file):
        loaded = None
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        loaded = load(path, gpu)
        peaks.append((torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()))
    assert all(ours <= theirs for theirs, ours in zip(*peaks))
    assert all(torch.equal(loaded[name].cpu(), tensor) for name, tensor in tensors.items())


def test_shards_of_a_variant_or_a_numbered_name_are_found_again(tmp_path: Path) -> None:
    save_file(step(1), tmp_path / "model.fp16.safetensors", max_shard_size=1)
    assert (tmp_path / "model.safetensors.index.fp16.json").exists()
    numbered = tmp_path / "numbered" / "step.500"
    numbered.parent.mkdir()
    for number, most in enumerate((1, 1, None)):
        save_file(step(number), numbered, max_shard_size=most)
        assert contents(load_file(numbered)) == contents(step(number))
    assert os.listdir(numbered.parent) == ["step.500"]
