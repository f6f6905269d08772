# SPDX-License-Identifier: MIT
"""Describes tensors to the library, which takes the snapshot, writes it, and reads it back."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from ... import _core
from ..._arguments import KIB, c_path
from ..._core import Handle
from ..._device import open_index, process
from ..._queue import Queue, stream_handle
from .._fill import SCRATCH_MOST
from .._tensors import CPU, _refuse_capture, await_downloads, base_of, is_plain
from . import folders
from .boxes import Shape
from .parts import OWN, Part
from .pickles import PICKLE, Placed, frame
from .source import Array, Read, Source
from .spare import spare_memory

_SMALL = 64 * KIB


def _is_packed(tensor: torch.Tensor) -> bool:
    return is_plain(tensor) and tensor.is_contiguous()


def _pack(part: Part) -> Part:
    if _is_packed(tensor := part.tensor):
        return part
    try:
        packed = torch.empty(tensor.shape, dtype=tensor.dtype, device=_device_for(tensor))
    except torch.cuda.OutOfMemoryError:
        packed = torch.empty(tensor.shape, dtype=tensor.dtype, device=CPU)
    return part._replace(tensor=packed.copy_(tensor), is_deferred=False)


def _device_for(tensor: torch.Tensor) -> torch.device:
    return tensor.device if tensor.is_cuda else CPU


def _describe(array: Array, name: str, offsets: Shape, tensor: torch.Tensor) -> tuple[Any, ...]:
    storage, address = tensor.untyped_storage(), tensor.data_ptr()
    if tensor.numel() and address + tensor.nbytes > storage.data_ptr() + storage.nbytes():
        raise ValueError(f"{name!r} is larger than its storage, which has been resized")
    box = array.shape, offsets, tuple(tensor.shape)
    return name, array.type, tensor.itemsize, *box, base_of(tensor.get_device()), address


def _frame_of(part: Part) -> tuple[bytes, bytes]:
    return part.frame or frame(part.tensor.dtype, part.tensor.shape)


def _place(part: Part, file: str, start: int) -> Placed:
    length = sum(map(len, _frame_of(part))) + part.tensor.nbytes
    box = part.shape, part.offsets, tuple(part.tensor.shape)
    return Placed(part.keys, part.public_names, part.type, *box, file, start, length)


def _gpus_of(tensors: Iterable[torch.Tensor]) -> list[int]:
    return sorted({tensor.get_device() for tensor in tensors} - {-1})


def _follow_streams(gpus: list[int]) -> Handle:
    """Gives the first GPU's current stream. The library takes one queue, so the others finish."""
    if not gpus:
        return Queue(open_index("cpu", 0)).handle
    _refuse_capture()
    first, *others = map(torch.cuda.current_stream, gpus)
    for stream in others:
        stream.synchronize()
    return Queue(open_index("cuda", gpus[0]), stream_handle(first), first).handle


class Writing:
    """What one process writes of a save. Only deferred parts must stay unchanged after this.

    The library counts each file as a rank, and files maps their numbers to their parts. The budgets
    are in bytes. None is what is spare on each device, and the library's default on the host.
    """

    def __init__(
        self,
        path: Path,
        step: int,
        files: dict[int, list[Part]],
        all_files: int,
        device_budget: int | None,
        host_budget: int | None,
    ) -> None:
        # The program may change its working directory meanwhile.
        self._folder, self._step = path.absolute(), step
        self._shares: list[object] = []
        self._placed: list[Placed] = []
        self.files: dict[int, Path] = {}
        tensors = [part.tensor for parts in files.values() for part in parts]
        self._storages = [tensor.untyped_storage() for tensor in tensors]
        await_downloads(tensors)
        files = {number: list(map(_pack, parts)) for number, parts in files.items()}
        self._queue: Any = _follow_streams(gpus := _gpus_of(tensors))
        room = {i: spare_memory(i) if device_budget is None else device_budget for i in gpus}
        room |= {} if host_budget is None else {-1: host_budget}
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        for number, parts in files.items():
            self._start(number, all_files, parts, room)
        if len(gpus) > 1:
            self.wait_until_copied()

    def _start(self, number: int, all_files: int, parts: list[Part], room: dict[int, int]) -> None:
        """Takes the memory that it may use out of the room on each device, and on the host."""
        boxes = [_describe(Array(p.type, p.shape), p.name, p.offsets, p.tensor) for p in parts]
        frames = [(*_frame_of(part), part.is_deferred) for part in parts]
        folder = c_path(self._folder)
        share, file = _core.share_begin(process.context, folder, self._step, number, all_files)
        starts = _core.share_fill(share, boxes, frames)
        for index, nbytes in room.items():
            _core.share_set_budget(share, base_of(index), nbytes)
            needed = sum(p.tensor.nbytes for p in parts if index in (-1, p.tensor.get_device()))
            room[index] = max(nbytes - needed, 0)
        _core.share_start(share, self._queue)
        self._shares.append(share)
        self._placed += [_place(part, file, start) for part, start in zip(parts, starts)]
        self.files[number] = self._folder / file

    def wait_until_copied(self) -> None:
        for share in self._shares:
            _core.share_wait_until_copied(share)

    def wait(self) -> list[Placed]:
        """Returns once all of it is on the disk."""
        self.wait_until_copied()
        self._storages = []
        for share in self._shares:
            _core.share_wait(share)
        return self._placed

    def commit(self, metadata: bytes, keep: int | None) -> None:
        """One rank calls this, once all have waited."""
        _core.share_commit(self._shares[0])
        folders.publish(self._folder, self._step, metadata)
        if keep is not None:
            folders.keep_newest(self._folder, self._step, keep)

    def close(self) -> None:
        """Waits for the files, and frees what the library holds for them."""
        self.wait_until_copied()
        self._shares, self._queue = [], None

    def discard(self) -> None:
        """Only a rank that knows that no commit is under way may call this."""
        self.close()
        folders.discard(self._folder, self._step)


class OwnSource(Source):
    def __init__(self, path: Path, step: int, metadata: bytes) -> None:
        self.path, self.metadata = path, metadata
        self._record = _core.record_open(process.context, c_path(path.absolute()), step)
        found = (_core.record_get_array(self._record, index) for index in itertools.count())
        self.arrays = {each[0]: Array(*each[1:]) for each in iter(found.__next__, None)}

    def _read_pickles(self, names: list[str]) -> dict[str, bytes]:
        reads = [
            Read(name, (0,), torch.empty(self.arrays[name].shape, dtype=torch.uint8, device=CPU))
            for name in names
        ]
        self._read_packed(reads)
        return {read.name: read.tensor.numpy().tobytes() for read in reads}

    @functools.cached_property
    def _small_pickles(self) -> dict[str, bytes]:
        """These share the blocks that checksums cover, so one request reads each block once."""
        return self._read_pickles(
            [
                name
                for name, (type, shape) in self.arrays.items()
                if type == PICKLE and shape[0] < _SMALL and OWN not in name
            ]
        )

    def read_bytes(self, name: str) -> bytes:
        return self._small_pickles.get(name) or self._read_pickles([name])[name]

    def _read_packed(self, reads: list[Read]) -> None:
        boxes = [_describe(self.arrays[read.name], *read) for read in reads]
        queue = _follow_streams(_gpus_of(read.tensor for read in reads))
        _core.record_read(self._record, queue, boxes)

    def read(self, reads: Iterable[Read]) -> None:
        packed, copies, room = [], [], SCRATCH_MOST
        waiting = [read for read in reads if read.tensor.numel()][::-1]
        while waiting:
            name, offsets, tensor = read = waiting.pop()
            dtype = getattr(torch, self.arrays[name].type)
            if not _is_packed(tensor) or tensor.dtype != dtype:
                scratch = torch.empty(tensor.shape, dtype=dtype, device=_device_for(tensor))
                copies.append((tensor, scratch))
                read, room = Read(name, offsets, scratch), room - scratch.nbytes
            packed.append(read)
            if room < 0 or not waiting:
                self._read_packed(packed)
                for tensor, scratch in copies:
                    with torch.inference_mode(tensor.is_inference()):
                        tensor.detach().copy_(scratch)
                packed, copies, room = [], [], SCRATCH_MOST
