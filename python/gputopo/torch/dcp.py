# SPDX-License-Identifier: MIT
"""A stager, a writer and a reader for the calls of torch.distributed.checkpoint."""

from __future__ import annotations

import collections
import dataclasses
import io
import os
import pickle
from pathlib import Path
from typing import Any

import torch
from torch.distributed.checkpoint.filesystem import _StorageInfo
from torch.distributed.checkpoint.metadata import Metadata
from torch.distributed.checkpoint.planner import (
    LoadItemType,
    LoadPlan,
    LoadPlanner,
    SavePlan,
    SavePlanner,
)
from torch.distributed.checkpoint.storage import StorageReader, StorageWriter, WriteResult
from torch.futures import Future

from .._arguments import PathLike
from ._state.folders import choose_step, local_path
from ._state.library import Writing
from ._state.load import open_source
from ._state.parts import Part, bytes_part, tensor_parts
from ._state.save import check_keep
from ._state.source import Read, Source
from ._state.stager import Stager

__all__ = ["Reader", "Stager", "Writer"]

# A planner that caches its plans hands out the step of its first save again.
_uses: collections.Counter[int] = collections.Counter()


def _completed(result: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(result)
    return future


class _Storage:
    def __init__(self, path: PathLike | None = None) -> None:
        self._path = path

    def reset(self, checkpoint_id: PathLike | None = None) -> None:
        self._path = checkpoint_id or self._path

    @property
    def checkpoint_id(self) -> Path:
        if self._path is None:
            raise ValueError("give a path to the writer or reader, or a checkpoint_id to the call")
        return local_path(self._path)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: PathLike) -> bool:
        return "://" not in os.fsdecode(checkpoint_id)

    def prepare_local_plan(self, plan: Any) -> Any:
        return plan


def _part_of(item: Any, value: Any) -> Part:
    name = item.index.fqn
    if isinstance(value, io.BytesIO):
        return bytes_part(name, value)
    if not (parts := tensor_parts(name, value)):
        raise ValueError(f"{name!r} is sparse or quantized; convert it, or use save_state()")
    shape, offsets = tuple(item.tensor_data.size), tuple(item.tensor_data.chunk.offsets)
    return parts[0]._replace(shape=shape, offsets=offsets, is_deferred=True)


class Writer(_Storage, Stager, StorageWriter):
    """Writes what save_state() would, with checksums and one commit. It is its own stager.

    keep is as for save_state().
    """

    def __init__(self, path: PathLike | None = None, *, keep: int | None = None) -> None:
        check_keep(keep)
        _Storage.__init__(self, path)
        Stager.__init__(self)
        self._keep = keep
        self._writing: Any = None

    def __reduce__(self) -> Any:
        """PyTorch's saving process gets a writer without the memory."""
        return Writer, (self._path,), {"_keep": self._keep}

    def set_up_storage_writer(self, is_coordinator: bool, *arguments: Any, **options: Any) -> None:
        if not options.get("use_collectives", True):
            raise ValueError("the ranks commit together, which needs use_collectives=True")
        self._is_coordinator = is_coordinator

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        step, size = choose_step(self.checkpoint_id), len(plans)
        return [
            dataclasses.replace(plan, storage_data=(step, rank, size))
            for rank, plan in enumerate(plans)
        ]

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        step, rank, size = plan.storage_data
        parts = [_part_of(item, planner.resolve_data(item)) for item in plan.items]
        writing = Writing(self.checkpoint_id, step + _uses[step], {rank: parts}, size, 0, 0)
        _uses[step] += 1
        try:
            boxes = writing.wait()
        except BaseException:
            writing.discard()
            raise
        if self._is_coordinator:
            self._writing = writing
        else:
            writing.close()
        return _completed(
            [
                WriteResult(item.index, box.length, _StorageInfo(box.file, box.offset, box.length))
                for item, box in zip(plan.items, boxes)
            ]
        )

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        metadata.storage_data = {each.index: each.storage_data for of in results for each in of}
        writing, self._writing = self._writing, None
        try:
            writing.commit(pickle.dumps(metadata), self._keep)
        except BaseException:
            writing.discard()
            raise
        writing.close()


class Reader(_Storage, StorageReader):
    """Reads our checkpoints and PyTorch's own, straight into the tensors."""

    _source: Source
    _failure: Exception | None = None

    def read_metadata(self, *arguments: Any, **options: Any) -> Any:
        # PyTorch would drop a failure here, and say only that there is no metadata.
        try:
            self._source, self._failure = open_source(self.checkpoint_id, None), None
            return pickle.loads(self._source.metadata)
        except Exception as error:
            self._failure = error
            return Metadata({})

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *arguments: Any, **options: Any
    ) -> None:
        if self._failure:
            raise self._failure
        # Two names of one array have one place, and the array has the first of them.
        places = [(each.relative_path, each.offset) for each in metadata.storage_data.values()]
        names = [index.fqn for index in metadata.storage_data]
        first = dict(zip(reversed(places), reversed(names)))
        self._names = {name: first[place] for name, place in zip(names, places)}

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        return plans

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        reads, filled = [], []
        for item in plan.items:
            name = self._names[item.storage_index.fqn]
            if item.type is LoadItemType.BYTE_IO:
                planner.load_bytes(item, io.BytesIO(self._source.read_bytes(name)))
                continue
            chunk = item.storage_index.offset or [0] * len(item.lengths)
            offsets = tuple(a + b for a, b in zip(chunk, item.storage_offsets))
            filled.append((item, tensor := planner.resolve_tensor(item).detach()))
            reads.append(Read(name, offsets, tensor))
        with torch.no_grad():
            self._source.read(reads)
        del self._source
        for item, tensor in filled:
            planner.commit_tensor(item, tensor)
        return _completed(None)
