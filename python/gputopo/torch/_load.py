# SPDX-License-Identifier: MIT
"""Reads checkpoints into new tensors."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from .. import _core
from .._arguments import KIB, SizeLike, size
from .._device import DeviceLike, process
from .._transfer import Segment
from ._files import Files
from ._fill import Read, fill, selected
from ._format import Entry, collector_paused, parse_header
from ._kinds import FormatError
from ._move import to
from ._pickle import Pickle, explain_failure
from ._progress import progress_line
from ._shards import Checkpoint, Shard, Stored, find_shards, naming, open_shards
from ._tensors import CPU, advise_huge_pages, base_of, index_of_device, torch_device, transfer

Slices = Mapping[str, Any]

# For a file of up to this size, one read takes less time than opening it in the library.
SMALL_FILE = 64 * KIB
_MANY_TENSORS = 10_000
_NO_TENSOR = torch.empty(0, device="cpu")


def check_backend(backend: str) -> None:
    if backend not in ("mmap", "pread"):
        raise ValueError(f"the backend must be 'mmap' or 'pread', not {backend!r}")


def _read_small(filename: Checkpoint) -> dict[str, torch.Tensor] | None:
    """Returns None for all but a small file that is sound, so every error comes from one place."""
    try:
        descriptor = os.open(filename, os.O_RDONLY | os.O_NONBLOCK)  # type: ignore[arg-type]
        try:
            nbytes = os.fstat(descriptor).st_size
            data = os.read(descriptor, nbytes) if 0 < nbytes <= SMALL_FILE else b""
        finally:
            os.close(descriptor)
        entries, _ = parse_header(data, len(data))
    except (OSError, TypeError, ValueError):
        return None
    tensors = {}
    for offset, nbytes, name, dtype, shape, _ in entries:
        tensors[name] = tensor = torch.empty(shape, dtype=dtype, device=CPU)
        _core.copy_bytes(tensor.data_ptr(), data, offset, nbytes)
    return tensors


def read_shards(
    shards: list[Shard], device: torch.device, progress: bool | None
) -> dict[str, torch.Tensor]:
    """For entries that are contiguous, which take less time to describe than fill() would."""
    tensors: dict[str, torch.Tensor] = {}
    index = index_of_device(device)

    def segments() -> Iterator[Segment]:
        base, last_shape, tensor = base_of(index), None, _NO_TENSOR
        for files, entries in shards:
            # There may be more shards than a process can have open, so each is opened in its turn.
            file = files[process.context]
            for offset, nbytes, name, dtype, shape, _ in entries:
                if shape is last_shape and dtype is tensor.dtype:
                    # This takes half the time, and tensors of one form share their shape's tuple.
                    tensor = torch.empty_like(tensor)
                else:
                    tensor = torch.empty(shape, dtype=dtype, device=device)
                tensors[name], last_shape = tensor, shape
                address = tensor.data_ptr()
                if base is None:
                    advise_huge_pages(address, nbytes)
                yield base, address, file, offset, nbytes, tensor

    total = sum(entry.nbytes for _, entries in shards for entry in entries)
    with progress_line("loading", total, progress) as show:
        transfer(segments(), [index], progress=show)
    return tensors


def _dtype_of(entry: Entry, dtype: torch.dtype | None) -> torch.dtype:
    """As in Module.to(), only floating-point tensors change."""
    return dtype if dtype is not None and entry.dtype.is_floating_point else entry.dtype


def read_tensors(
    stored: list[Stored],
    device: torch.device,
    dtype: torch.dtype | None = None,
    progress: bool | None = False,
) -> dict[str, torch.Tensor]:
    """Gives contiguous tensors for any entries."""
    tensors: dict[str, torch.Tensor] = {}

    def reads() -> Iterator[Read]:
        for shard, entry in stored:
            tensor = torch.empty(entry.shape, dtype=_dtype_of(entry, dtype), device=device)
            tensors[entry.name] = tensor
            yield tensor, shard, entry

    with progress_line("loading", sum(entry.nbytes for _, entry in stored), progress) as show:
        fill(reads(), show)
    return tensors


def _select(
    filename: Checkpoint,
    keys: Iterable[str] | None,
    slices: Slices | None,
    dtype: torch.dtype | None,
) -> list[Stored]:
    """Checks every argument before anything is read, and keeps the order of the files."""
    if isinstance(keys, str):
        raise TypeError(f"keys is a list of names; for one, give [{keys!r}]")
    if dtype is not None and not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise TypeError(f"the dtype must be one of PyTorch's for floating point, not {dtype!r}")
    shards, slices = open_shards(filename, process.context, strided=True), slices or {}
    stored = {entry.name: (shard, entry) for shard in shards for entry in shard.entries}
    wanted = stored.keys() if keys is None else set(keys)
    if unknown := {*wanted, *slices} - stored.keys():
        raise ValueError(f"the checkpoint has no tensor {min(unknown, key=str)!r:.200}")
    return [
        (shard, selected(entry, slices[name]) if name in slices else entry)
        for name, (shard, entry) in stored.items()
        if name in wanted
    ]


def _load_pickle(files: Files, pickle: Pickle, device: torch.device, progress: bool | None) -> Any:
    """Gives what torch.load() does, so tensors that shared a storage share it again."""
    if not pickle.obstacle:
        storages = sorted(pickle.storages, key=lambda entry: entry.offset)
        return pickle.rebuild(read_shards([Shard(files, storages)], device, progress))
    with files.opened() as descriptor, open(descriptor, "rb", closefd=False) as file:
        file.seek(0)
        with naming(files.path, "file of torch.save()"):
            try:
                return torch.load(file, device, weights_only=True, mmap=False)
            except (OSError, MemoryError, torch.cuda.OutOfMemoryError):
                raise
            except Exception as error:
                raise explain_failure(error) from None


def _load_whole(shards: list[Shard], device: torch.device, progress: bool | None) -> dict[str, Any]:
    tensors = read_shards([each for each in shards if not each.files.pickle], device, progress)
    for files, _ in shards:
        if not files.pickle:
            continue
        value = _load_pickle(files, files.pickle, device, progress)
        if len(shards) == 1 and files.listed is None:
            return value  # type: ignore[no-any-return]
        if not isinstance(value, Mapping):
            raise FormatError(f"{files.path!r} holds no dict, so it is no shard; load it alone")
        files.check_listed(value)
        own = {k: v for k, v in value.items() if files.listed is None or k in files.listed}
        if repeated := own.keys() & tensors.keys():
            raise ValueError(f"both {files.path!r} and another file have {repeated.pop()!r}")
        tensors |= own
    return tensors


def load_file(
    filename: Checkpoint,
    device: DeviceLike = "cpu",
    *,
    keys: Iterable[str] | None = None,
    slices: Slices | None = None,
    dtype: torch.dtype | None = None,
    backend: str = "mmap",
    progress: bool | None = None,
) -> dict[str, torch.Tensor]:
    """As safetensors.torch.load_file(). It also takes a .pt file, an index, a folder or a list.

    keys names the tensors to read, slices maps a name to the index of the part to read, and dtype
    is what floating-point tensors become on the device. Both of safetensors' backends give the same
    tensors, so the library reads in its own way.
    """
    check_backend(backend)
    target = torch_device("cpu" if device is None else device)
    if keys is not None or slices is not None or dtype is not None:
        return read_tensors(_select(filename, keys, slices, dtype), target, dtype, progress)
    small = None if progress else _read_small(filename)
    if small is not None:
        return small if target is CPU else to(small, target)
    with collector_paused():
        shards = find_shards(filename, process.context)
        if sum(len(entries) for _, entries in shards) >= _MANY_TENSORS:
            tensors = _load_whole(shards, target, progress)
            del shards
            return tensors
    return _load_whole(shards, target, progress)


def iter_file(
    filename: Checkpoint,
    device: DeviceLike = "cpu",
    *,
    keys: Iterable[str] | None = None,
    slices: Slices | None = None,
    dtype: torch.dtype | None = None,
    budget: SizeLike = "512MiB",
) -> Iterator[tuple[str, torch.Tensor]]:
    """Gives the names and tensors that load_file() would, in the order of the files.

    The tensors that it has read and not yet given take at most the budget, or are only one.
    """
    target, most = torch_device("cpu" if device is None else device), size(budget, "the budget")
    batches: list[list[Stored]] = []
    room = 0
    for shard, entry in _select(filename, keys, slices, dtype):
        nbytes = entry.nbytes // entry.dtype.itemsize * _dtype_of(entry, dtype).itemsize
        if nbytes > room or not batches:
            batches.append([])
            room = most
        batches[-1].append((shard, entry))
        room -= nbytes

    def each_tensor() -> Iterator[tuple[str, torch.Tensor]]:
        for batch in batches:
            tensors = read_tensors(batch, target, dtype)
            for name in list(tensors):
                yield name, tensors.pop(name)

    return each_tensor()
