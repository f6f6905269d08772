# SPDX-License-Identifier: MIT
"""A stand-in for safetensors.safe_open."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from typing import Any

import torch

from .._arguments import KIB, MIB
from .._device import DeviceLike
from ._fill import fill, is_basic, part_of
from ._format import CODES, Entry, Header, read_header, stored_shape
from ._load import check_backend, read_small, read_tensors
from ._shards import Checkpoint, Shard, open_shards
from ._tensors import CPU, torch_device

# The library takes longer to start a smaller read than PyTorch takes to copy it from a mapping.
_LIBRARY_FROM = MIB
# The same for a plain read of the whole tensor.
_LIBRARY_FROM_UNMAPPED = 256 * KIB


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


def _map(descriptor: int) -> memoryview | None:
    """Returns None where the kernel refuses, as it may for a file that is larger than memory.

    Python's own mapping would use up a descriptor for as long as any tensor is over it.
    """
    path, size = f"/proc/self/fd/{descriptor}", os.fstat(descriptor).st_size
    try:
        return torch.from_file(path, False, size, dtype=torch.uint8, device=CPU).numpy().data
    except RuntimeError:
        return None


class _Source:
    """One file. It lasts as long as a slice of it does, as in safetensors."""

    def __init__(self, device: torch.device, data: Any, shard: Shard | None = None) -> None:
        """The data is the file's bytes, or None. With no shard, every tensor comes from that."""
        self.device, self.data, self.shard = device, data, shard

    def get(self, entry: Entry) -> torch.Tensor:
        if self.shard and self._is_for_library(entry.nbytes):
            return self._read(self.shard, entry)
        tensor = self._on_host(entry)
        return tensor if self.device is CPU else tensor.to(self.device)

    def get_part(self, entry: Entry, index: Any) -> torch.Tensor:
        shard = self.shard
        if self.data is None and shard and self._is_for_library(entry.nbytes) and is_basic(index):
            return self._read(shard, part_of(entry, index))
        part = self._on_host(entry)[index]
        if shard and self._is_for_library(part.nbytes) and is_basic(index):
            return self._read(shard, part_of(entry, index))
        if self.device is CPU:
            return part.contiguous() if self.data is None else part
        return part.to(self.device)

    def _is_for_library(self, nbytes: int) -> bool:
        if self.data is None:
            return nbytes >= _LIBRARY_FROM_UNMAPPED
        return nbytes >= _LIBRARY_FROM and self.device is not CPU

    def _read(self, shard: Shard, entry: Entry) -> torch.Tensor:
        tensor = torch.empty(entry.shape, dtype=entry.dtype, device=self.device)
        fill([(tensor, shard, entry)])
        return tensor

    def _on_host(self, entry: Entry) -> torch.Tensor:
        offset, nbytes, _, dtype, shape, strides = entry
        if not nbytes:
            return torch.empty(shape, dtype=dtype, device=CPU)
        count = entry.span() if strides else nbytes // dtype.itemsize
        data = self.data
        if data is None and self.shard:
            data, offset = self.shard.files.read(offset, count * dtype.itemsize), 0
        flat = torch.frombuffer(data, dtype=dtype, count=count, offset=offset)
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


def _open_mapped(filename: Checkpoint) -> tuple[Any, Header] | None:
    """Returns None for all but a sound safetensors file, so every error comes from one place."""
    try:
        descriptor = os.open(filename, os.O_RDONLY | os.O_NONBLOCK)  # type: ignore[arg-type]
        try:
            header, data = read_header(descriptor), _map(descriptor)
        finally:
            os.close(descriptor)
    except (OSError, TypeError, ValueError):
        return None
    return None if data is None else (data, header)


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
        self._shards: list[Shard] = []
        if framework not in ("pt", "torch", "pytorch"):
            raise _error(f"framework {framework} is invalid; gputopo.torch gives only 'pt'")
        try:
            self._device = torch_device("cpu" if device is None else device)
        except (RuntimeError, ValueError) as error:
            raise _error(f"device {device} is invalid: {error}") from None
        try:
            check_backend(backend)
            self._open(filename, backend == "mmap")
        except ValueError as error:
            raise _error(str(error)) from None

    def _open(self, filename: Checkpoint, maps: bool) -> None:
        whole = read_small(filename) if maps else None
        if not whole and maps and self._device is CPU:
            whole = _open_mapped(filename)
        if whole:
            data, (entries, metadata) = whole
            data = bytearray(data) if type(data) is bytes else data
            self._add(_Source(self._device, data), entries, metadata)
            return
        self._shards = open_shards(filename, strided=True)
        for shard in self._shards:
            with shard.files.opened() as descriptor:
                data = _map(descriptor) if maps else None
            self._add(_Source(self._device, data, shard), shard.entries, shard.files.metadata)

    def _add(self, source: _Source, entries: Iterable[Entry], metadata: Any) -> None:
        self._open_tensors().update({entry.name: (source, entry) for entry in entries})
        if metadata is None:
            return
        if type(metadata) is not dict or any(type(v) is not str for v in metadata.values()):
            raise ValueError(f"the file's metadata is not of strings only: {metadata!r:.200}")
        self._metadata = {**(self._metadata or {}), **metadata}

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
        self._tensors, self._shards = None, []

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
        if self._shards and any(s.data is None or s.device is not CPU for s, _ in tensors.values()):
            stored = [(shard, entry) for shard in self._shards for entry in shard.entries]
            return read_tensors(stored, self._device)
        return {name: source.get(entry) for name, (source, entry) in tensors.items()}
