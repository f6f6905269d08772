# SPDX-License-Identifier: MIT
"""PyTorch's own files, with torch.load() as the oracle, and the formats that are refused."""

from __future__ import annotations

import collections
import gzip
import io
import json
import os
import pickle
import random
import tarfile
import zipfile

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from test_torch_files import contents, noise, oracles_dtypes  # noqa: E402

from gputopo.torch import iter_file, load_file, load_into, safe_open, save_file  # noqa: E402

both_formats = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "pytorch_model.bin"


def save(value, path, is_zip=True, **options):
    torch.save(value, path, _use_new_zipfile_serialization=is_zip, **options)


def values(tensors):
    return contents(
        {k: v.detach().clone(memory_format=torch.contiguous_format) for k, v in tensors.items()}
    )


def views():
    a = torch.randn(12, 50, 700)
    return collections.OrderedDict(
        a=a,
        tied=a,
        turned=a.permute(2, 0, 1),
        part=a[3:, ::2, 5:90],
        wide=a[1, 1].expand(3, 700),
        windows=a[2, 2].unfold(0, 5, 2),
        scalar=torch.tensor(3),
        empty=torch.empty(0, 2),
        parameter=torch.nn.Parameter(torch.ones(3, dtype=torch.bfloat16)),
        double=torch.randn(3, dtype=torch.complex128),
    )


@both_formats
def test_views_and_shared_storages_load_as_by_torch(path, device, is_zip, monkeypatch):
    save(views(), path, is_zip)
    expected = torch.load(path, device, weights_only=True)
    monkeypatch.delattr(torch, "load")
    loaded = load_file(path, device)
    assert (type(loaded), list(loaded)) == (type(expected), list(expected))
    assert values(loaded) == values(expected)
    for name, tensor in expected.items():
        for query in (type, torch.Tensor.stride, torch.Tensor.get_device):
            assert query(loaded[name]) == query(tensor)
    assert loaded["tied"].data_ptr() == loaded["turned"].data_ptr() == loaded["a"].data_ptr()
    assert values(dict(iter_file(path, device))) == values(expected)
    slices = {"turned": np.s_[100:, 2:5], "part": np.s_[..., ::3], "wide": 1, "windows": np.s_[7:]}
    parts = {name: expected[name][index] for name, index in slices.items()}
    targets = {name: torch.zeros(each.shape, device=device) for name, each in parts.items()}
    load_into(targets, path, slices=slices)
    assert values(targets) == values(parts)
    for backend in ("mmap", "pread"):
        with safe_open(path, "pt", device, backend=backend) as file:
            assert values({name: file.get_tensor(name) for name in expected}) == values(expected)
            assert values({k: file.get_slice(k)[v] for k, v in slices.items()}) == values(parts)


def test_every_dtype_loads(path, device):
    tensors = {str(dtype): noise(dtype, 3, 4) for dtype in oracles_dtypes()}
    save(tensors, path)
    assert contents(load_file(path, device)) == contents(dict(iter_file(path))) == contents(tensors)


@both_formats
def test_a_nest_comes_back_whole_or_by_dotted_names(path, is_zip):
    nest = {"model": {"w": torch.ones(2)}, "step": 7, "moments": [torch.zeros(1), None]}
    save(nest, path, is_zip)
    assert repr(load_file(path)) == repr(nest)
    assert safe_open(path, "pt").keys() == ["model.w", "moments.0"]
    nest["moments"] += [nest, nest]
    save(nest, path, is_zip)
    assert load_file(path)["moments"][2]["step"] == 7
    with pytest.raises(ValueError, match="too deep, or repeats itself"):
        safe_open(path, "pt")
    save(nest["model"], path, is_zip, pickle_protocol=4)
    with pytest.raises(ValueError, match="weights_only refuses"), pytest.warns(match="protocol"):
        load_file(path)
    save(torch.arange(3), path, is_zip)
    assert load_file(path).tolist() == [0, 1, 2]


@pytest.mark.parametrize("variant", ["", ".fp16"])
def test_shards_are_found_by_their_index(tmp_path, device, variant):
    tensors = {name: torch.randn(5) for name in "abc"}
    places = {
        name: f"pytorch_model{variant}-0000{n + 1}-of-00003.bin" for n, name in enumerate(tensors)
    }
    for name, shard in places.items():
        save({name: tensors[name], "unlisted": torch.ones(1)}, tmp_path / shard, name != "b")
    save({}, tmp_path / "training_args.bin")
    with pytest.raises(ValueError, match="name one"):
        load_file(tmp_path)
    index = tmp_path / f"pytorch_model.bin.index{variant}.json"
    index.write_text(json.dumps({"weight_map": places}))
    for checkpoint in (tmp_path, index, tmp_path / f"pytorch_model{variant}.bin"):
        assert contents(load_file(checkpoint, device)) == contents(tensors)
        assert contents(dict(iter_file(checkpoint, device))) == contents(tensors)
    with pytest.raises(ValueError, match=r"both .* have 'unlisted'"):
        load_file([tmp_path / shard for shard in places.values()])
    index.write_text(json.dumps({"weight_map": {"x": places["a"]}}))
    with pytest.raises(ValueError, match="lacks 'x'"):
        load_file(tmp_path)
    save_file({"first": torch.ones(1)}, tmp_path / "model.safetensors")
    assert list(load_file(tmp_path)) == ["first"]


def rezip(path, compression, changes):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w", compression) as new:
        for name, data in members.items():
            new.writestr(name, changes.get(name.partition("/")[2], data))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["sparse", "quantized", "conjugate", "compressed", "big-endian"])
def test_what_cannot_be_read_in_place_is_left_to_torch(path, kind):
    tensor = torch.arange(4.0)
    special = {
        "sparse": tensor.to_sparse,
        "quantized": lambda: torch.quantize_per_tensor(tensor, 0.5, 0, torch.qint8),
        "conjugate": (tensor * 1j).conj,
    }
    save({"a": special.get(kind, tensor.clone)()}, path)
    expected = repr(torch.load(path, weights_only=True))
    if kind == "compressed":
        rezip(path, zipfile.ZIP_DEFLATED, {})
    if kind == "big-endian":
        swapped = tensor.numpy().byteswap().tobytes()
        rezip(path, zipfile.ZIP_STORED, {"byteorder": b"big", "data/0": swapped})
    assert repr(load_file(path)) == expected
    with pytest.raises(ValueError, match="cannot be read in parts; load_file"):
        iter_file(path)


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@both_formats
@pytest.mark.parametrize("first", [None, torch.ones(1).to_sparse()], ids=["plain", "sparse"])
def test_no_code_in_a_file_runs(path, is_zip, first):
    save({"first": first, "a": MakesFolder(path.with_name("made"))}, path, is_zip)
    with pytest.raises(ValueError, match=r"bin' holds more than tensors.*mkdir"):
        load_file(path)
    assert os.listdir(path.parent) == [path.name]


def test_a_storage_that_is_too_short_is_damage(path):
    save({"a": torch.ones(4)[1:]}, path)
    with zipfile.ZipFile(path) as archive:
        text = archive.read("pytorch_model/data.pkl")
    for changes, message in [
        ({"data.pkl": text.replace(b"QK\x01", b"QK\x02")}, "passes the end of its storage"),
        ({"data.pkl": text, "data/0": bytes(15)}, "needs 16 bytes, and has 15"),
    ]:
        rezip(path, zipfile.ZIP_STORED, changes)
        with pytest.raises(ValueError, match=f"is damaged.*{message}"):
            load_file(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@both_formats
def test_mutated_files_are_refused_or_load_as_by_torch(path, is_zip):
    a, rng, loads = torch.arange(12.0).view(3, 4), random.Random(0), 0
    save({"a": a, "b": a.T[1:], "c": torch.arange(3)}, path, is_zip)
    sound, unchanged = path.read_bytes(), repr(load_file(path))
    for turn in range(1500):
        data, at = bytearray(sound), rng.randrange(len(sound))
        data[at] = rng.choice([0, 1, 255, data[at] ^ 1, rng.randrange(256)])
        path.write_bytes(data if turn % 10 else data[:at])
        try:
            loaded = load_file(path)
        except ValueError:
            continue
        assert turn % 10, "it was cut short"
        try:
            expected = torch.load(path, "cpu", weights_only=True)
        except Exception:
            # PyTorch also checks what says nothing about the tensors, such as its version.
            continue
        assert repr(loaded) in (unchanged, repr(expected))
        loads += 1
    assert loads > 100


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def zipped(*names):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in names:
                archive.writestr(name, "x")

    return written(write)


OTHERS = {
    "GGUF": b"GGUF\x03\x00\x00\x00" + bytes(100),
    "ONNX": b"\x08\x07\x12\x07pytorch\x1a\x042.10",
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(100),
    "npz": written(lambda buffer: np.savez(buffer, a=np.ones(3))),
    "npy": written(lambda buffer: np.save(buffer, np.ones(3))),
    "msgpack": b"\x81\xa6params\x80",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "HTML": b"\r\n<!DOCTYPE html><title>Sign in</title>",
    "Lite": b"\x1c\x00\x00\x00TFL3" + bytes(100),
    "TorchScript": zipped("m/data.pkl", "m/constants.pkl"),
    "Keras": zipped("config.json", "model.weights.h5"),
    "ZIP archive": zipped("model.safetensors"),
    "distributed": 2 * written(lambda buffer: torch.save(torch.ones(1), buffer)),
    "gzip": gzip.compress(b"x"),
    "tar archive": tarfile.TarInfo("model").tobuf(),
    "pickle": pickle.dumps({"a": np.ones(1)}),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_formats_are_refused_by_their_name(tmp_path, name):
    for file in ("model.gguf", "pytorch_model.bin", "model.safetensors.index.json"):
        (tmp_path / file).write_bytes(OTHERS[name])
        for load in (load_file, iter_file, safe_open):
            for checkpoint in (tmp_path, tmp_path / file):
                if file.endswith("json") and name != "Git LFS":
                    continue
                with pytest.raises(ValueError, match=f"{file}' is [^']*{name}") as caught:
                    load(checkpoint)
                assert "damaged" not in str(caught.value)


@pytest.mark.parametrize("length", [0x0280, 0x120708, 0x088B1F, 0xA681])
def test_a_length_that_looks_like_another_format_is_none(path, length):
    header = json.dumps({"a": {"dtype": "U8", "shape": [70_000], "data_offsets": [0, 70_000]}})
    path.write_bytes(length.to_bytes(8, "little") + header.encode().ljust(length) + bytes(70_000))
    assert load_file(path)["a"].shape == (70_000,)
