# SPDX-License-Identifier: MIT
"""Reads what PyTorch's own FileSystemWriter has written."""

from __future__ import annotations

import contextlib
import io
import math
import os
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.distributed.checkpoint.filesystem import FileSystemReader
from torch.distributed.checkpoint.metadata import MetadataIndex
from torch.distributed.checkpoint.utils import _create_file_view

from .. import _fill
from .._files import Files
from .._format import Entry
from .._shards import Shard
from .pickles import PICKLE, type_of
from .source import Array, Read, Source


class StockSource(Source):
    """These files have no checksums that PyTorch's reader checks, and none is checked here."""

    def __init__(self, path: Path, metadata: Path) -> None:
        self.path, self.metadata = path, metadata.read_bytes()
        self._reader: Any = FileSystemReader(path)
        with self._naming(metadata.name):
            self._contents = pickle.loads(self.metadata)
            self._items = self._contents.state_dict_metadata
        self.arrays = {
            name: Array(type_of(item.properties.dtype), tuple(item.size))
            if hasattr(item, "chunks")
            else Array(PICKLE, ())
            for name, item in self._items.items()
        }

    @contextlib.contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) and error.filename:
                raise
            raise ValueError(f"{name!r} is damaged in {str(self.path)!r}: {error!r:.200}") from None

    def _decode(self, place: Any) -> bytes:
        """Undoes PyTorch's extensions, such as its compression."""
        with (self.path / place.relative_path).open("rb") as file:
            stream = _create_file_view(file, place.offset, place.length)
            if descriptors := getattr(place, "transform_descriptors", None):
                stream = self._reader.transforms.transform_load_stream(None, descriptors, stream)
            return bytes(stream.read(-1))

    def read_bytes(self, name: str) -> bytes:
        with self._naming(name):
            return self._decode(self._contents.storage_data[MetadataIndex(name)])

    def _find_entry(self, name: str, place: Any) -> Entry | None:
        """None means that only torch.load() can read the chunk."""
        if getattr(place, "transform_descriptors", None):
            return None
        with (self.path / place.relative_path).open("rb") as file:
            if os.fstat(file.fileno()).st_size < place.offset + place.length:
                raise ValueError(f"{place.relative_path} is cut short")
            window: Any = _create_file_view(file, place.offset, place.length)
            form = torch.load(window, map_location="meta", weights_only=True)
            if type(form) is not torch.Tensor or form.is_conj() or form.is_neg():
                return None
            window.seek(0)
            archive: Any = torch._C.PyTorchFileReader(window)
            start = place.offset + archive.get_record_offset("data/0")
        return Entry(start, 0, name, form.dtype, ()).viewed_as(form)

    def _overlaps(self, read: Read) -> Iterator[tuple[Any, torch.Tensor, tuple[slice, ...]]]:
        """For each chunk that is needed: its place, what it fills, and which part of it does."""
        name, offsets, tensor = read
        lacking = tensor.numel()
        for chunk in self._items[name].chunks:
            spans = [
                (max(at, start), min(at + n, start + size))
                for at, n, start, size in zip(offsets, tensor.shape, chunk.offsets, chunk.sizes)
            ]
            if all(low < high for low, high in spans):
                to, part = (
                    tuple(slice(low - at, high - at) for (low, high), at in zip(spans, origin))
                    for origin in (offsets, chunk.offsets)
                )
                place = self._contents.storage_data[MetadataIndex(name, chunk.offsets)]
                lacking -= math.prod(high - low for low, high in spans)
                yield place, tensor.detach()[to], part
        if lacking > 0:
            raise ValueError(f"it lacks {lacking} of its elements")

    def _fills(self, reads: Iterable[Read]) -> Iterator[_fill.Read]:
        shards: dict[str, Shard] = {}
        for read in reads:
            with self._naming(read.name):
                for place, to, part in self._overlaps(read):
                    if (entry := self._find_entry(read.name, place)) is None:
                        data = io.BytesIO(self._decode(place))
                        to.copy_(torch.load(data, map_location="cpu", weights_only=True)[part])
                        continue
                    if place.relative_path not in shards:
                        path = (self.path / place.relative_path).absolute()
                        shards[place.relative_path] = Shard(Files(path, path.stat()), [])
                    yield to, shards[place.relative_path], _fill.part_of(entry, part)

    def read(self, reads: Iterable[Read]) -> None:
        _fill.fill(self._fills(reads))
