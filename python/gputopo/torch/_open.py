# SPDX-License-Identifier: MIT
"""A stand-in for safetensors.safe_open."""

from __future__ import annotations

import functools
from typing import Any

import torch

from .._arguments import KIB, MIB
from .._device import DeviceLike
from ._fill import fill, is_basic, part_of
from ._format import CODES, Entry, stored_shape
from ._load import SMALL_FILE, check_backend, read_tensors
from ._shards import Checkpoint, Shard, open_one, open_shards
from ._tensors import CPU, torch_device

# The library is the faster from these sizes on. Below them, PyTorch or one plain read is.
_TO_GPU_FROM, _TO_CPU_FROM, _NEVER = MIB, 4 * MIB, 1 << 63
# Reading all of a smaller tensor takes less time than finding a part of it.
_IN_PARTS_FROM = 256 * KIB


@functools.cache
def _error_type() -> type[ValueError]:
    """Programs catch safetensors' own error, which exists only where that is installed."""
    try:
        from safetensors import SafetensorError
    except ImportError:
        return ValueError
    members = {"__reduce__": lambda self: (_error, self.args)}
    return type("SafetensorError", (SafetensorError, ValueError), members)


def _error(message: str) -> ValueError:
    return _error_type()(message)


def _map(descriptor: int, size: int) -> memoryview | None:
    """Returns None where the kernel refuses, as it may for a file that is larger than memory.

    Python's own mapping would use up a descriptor for as long as any tensor is over it.
    """
    try:
        whole = torch.from_file(
            f"/proc/self/fd/{descriptor}", False, size, dtype=torch.uint8, device=CPU
        )
    except RuntimeError:
        return None
    return whole.numpy().data


def _bytes_of(shard: Shard) -> memoryview | None:
    """All of a file, as memory that can be written without changing the file."""
    files, size = shard.files, shard.files.status.st_size
    # The legacy format aligns nothing, and PyTorch crashes on a complex128 that is misaligned.
    if files.pickle and any(each.offset % each.dtype.itemsize for each in shard.entries):
        return None
    if size <= SMALL_FILE:
        return memoryview(files.read(0, size))
    if files.descriptor is not None:
        return _map(files.descriptor, size)
    with files.opened() as descriptor:
        return _map(descriptor, size)


class _Source:
    """One file. It lasts as long as a slice of it does, as in safetensors."""

    def __init__(self, shard: Shard, device: torch.device, maps: bool) -> None:
        self.shard, self.device, self.data = shard, device, _bytes_of(shard) if maps else None
        self.library_from = _TO_CPU_FROM if device is CPU else _TO_GPU_FROM
        if self.data is not None and (device is CPU or len(self.data) < self.library_from):
            # A program may keep more files open than it has descriptors, as safetensors lets it.
            self.library_from = _NEVER
            shard.files.close()

    def get(self, entry: Entry) -> torch.Tensor:
        if entry.nbytes >= self.library_from:
            return self._read(entry)
        tensor = self._on_host(entry)
        return tensor if self.device is CPU else tensor.to(self.device)

    def get_part(self, entry: Entry, index: Any) -> torch.Tensor:
        if self.data is not None:
            # A view of a mapping costs nothing, and shows how much the index selects.
            part = self._on_host(entry)[index]
            if part.nbytes >= self.library_from and is_basic(index):
                return self._read(part_of(entry, index))
        elif entry.nbytes >= _IN_PARTS_FROM and is_basic(index):
            entry = part_of(entry, index)
            if entry.span() >= self.library_from:
                return self._read(entry)
            part = self._on_host(entry).contiguous()
        else:
            part = self._on_host(entry)[index].contiguous()
        return part if self.device is CPU else part.to(self.device)

    def _read(self, entry: Entry) -> torch.Tensor:
        tensor = torch.empty(entry.shape, dtype=entry.dtype, device=self.device)
        fill([(tensor, self.shard, entry)])
        return tensor

    def _on_host(self, entry: Entry) -> torch.Tensor:
        offset, nbytes, _, dtype, shape, strides = entry
        if not nbytes:
            return torch.empty(shape, dtype=dtype, device=CPU)
        if strides:
            nbytes = entry.span()
        if self.data is None:
            flat = torch.frombuffer(self.shard.files.read(offset, nbytes), dtype=dtype)
        else:
            flat = torch.frombuffer(self.data[offset : offset + nbytes], dtype=dtype)
        if strides:
            return flat.as_strided(shape, strides)
        return flat if len(shape) == 1 else flat.view(shape)


class Slice:
    """A tensor that has not been read. Indexing it reads what the index selects."""

    __slots__ = ("_entry", "_source")

    def __init__(self, source: _Source, entry: Entry) -> None:
        self._source, self._entry = source, entry

    def get_shape(self) -> list[int]:
        return stored_shape(self._entry.name, self._entry.dtype, self._entry.shape)

    def get_dtype(self) -> str:
        return CODES.get(self._entry.dtype) or str(self._entry.dtype)

    def __getitem__(self, index: Any) -> torch.Tensor:
        return self._source.get_part(self._entry, index)


class safe_open:
    """As safetensors.safe_open. It also takes PyTorch's files, an index, a folder or a list."""

    def __init__(
        self,
        filename: Checkpoint,
        framework: str = "pt",
        device: DeviceLike = "cpu",
        *,
        backend: str = "mmap",
    ) -> None:
        self._tensors: dict[str, tuple[_Source, Entry]] | None = {}
        self._metadata: dict[str, str] | None = None
        self._sources: list[_Source] = []
        if framework not in ("pt", "torch", "pytorch"):
            raise _error(f"framework {framework} is invalid; gputopo.torch gives only 'pt'")
        try:
            self._device = torch_device("cpu" if device is None else device)
        except (RuntimeError, ValueError) as error:
            raise _error(f"device {device} is invalid: {error}") from None
        try:
            check_backend(backend)
            one = open_one(filename)
            for shard in [one] if one else open_shards(filename, strided=True):
                self._add(_Source(shard, self._device, backend == "mmap"))
        except ValueError as error:
            raise _error(str(error)) from None

    def _add(self, source: _Source) -> None:
        files, entries = source.shard
        self._sources.append(source)
        self._open_tensors().update({entry.name: (source, entry) for entry in entries})
        if files.metadata is None:
            return
        if type(files.metadata) is not dict or set(map(type, files.metadata.values())) - {str}:
            raise ValueError(f"{files.path!r} is damaged: its metadata is not of strings only")
        self._metadata = {**(self._metadata or {}), **files.metadata}

    def _open_tensors(self) -> dict[str, tuple[_Source, Entry]]:
        if self._tensors is None:
            raise _error("File is closed")
        return self._tensors

    def _find(self, name: str) -> tuple[_Source, Entry]:
        try:
            return self._tensors[name]  # type: ignore[index]
        except (KeyError, TypeError):
            if not isinstance(name, str):
                raise TypeError(f"the name of a tensor is a str, not {name!r}") from None
            self._open_tensors()
            raise _error(f"File does not contain tensor {name}") from None

    def __enter__(self) -> safe_open:
        return self

    def __exit__(self, *exception: object) -> None:
        self._tensors, self._sources = None, []

    def keys(self) -> list[str]:
        return sorted(self._open_tensors())

    def offset_keys(self) -> list[str]:
        return list(self._open_tensors())

    def metadata(self) -> dict[str, str] | None:
        self._open_tensors()
        return None if self._metadata is None else dict(self._metadata)

    def get_tensor(self, name: str) -> torch.Tensor:
        source, entry = self._find(name)
        return source.get(entry)

    def get_slice(self, name: str) -> Slice:
        return Slice(*self._find(name))

    def get_tensors(self) -> dict[str, torch.Tensor]:
        tensors = self._open_tensors()
        if all(source.library_from == _NEVER for source in self._sources):
            return {name: source.get(entry) for name, (source, entry) in tensors.items()}
        stored = [(source.shard, entry) for source, entry in tensors.values()]
        return read_tensors(stored, self._device)
