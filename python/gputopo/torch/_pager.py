# SPDX-License-Identifier: MIT
"""Keeps the bytes of offloaded weights, and has them on the device for each operation.

Their regions are a group, for which the library chooses what stays resident and what streams.
"""

from __future__ import annotations

import errno
import mmap
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from .. import _core
from .._arguments import KIB, MIB
from .._core import DISCARD, READ, WRITE, Handle, Hold, Range
from .._device import Device, open_device, process
from .._dlpack import address_of
from .._queue import LEGACY_STREAM, Queue
from ._files import Watch
from ._form import Form, tensor_at
from ._format import Entry
from ._tensors import CPU, advise_huge_pages, aligned, is_capturing

# Each chunk costs the calling thread some calls of the driver, so they are large.
_CHUNK_LEAST, _CHUNK_MOST = 64 * KIB, 64 * MIB
_CHUNKS_IN_BUDGET = 24
# Changed weights are packed again once all have been read this often, so not in a training loop.
_READS_BEFORE_PACKING = 4
_RANGES_KEPT = 1024
_PACKED_SHARES = {torch.bfloat16: 0.7, torch.float16: 0.88, torch.float32: 0.86}


def chunk_for(budget: int, most: int) -> int:
    chunk = 1 << max(min(budget // _CHUNKS_IN_BUDGET, most), 1).bit_length() - 1
    chunk = min(max(chunk, _CHUNK_LEAST), _CHUNK_MOST)
    # The library raises a chunk to the page of any GPU that it may yet open.
    return _core.region_set_chunk_size(_core.region_new(process.context, 1), chunk)


def _give_back(device: Device, context: Handle, group: Handle, least: int) -> None:
    """Evicts the group's chunks, and has the library's pool give their memory back to PyTorch."""
    if process.made is context and not is_capturing():
        _core.group_set_budget(group, device._handle, least)
        device.trim()


class Home:
    """The bytes of one weight in a region. The weight and all views of it refer to this."""

    def __init__(
        self,
        pager: Pager,
        region: Handle,
        offset: int,
        nbytes: int,
        stored: Any = None,
        watch: Watch | None = None,
    ) -> None:
        self.pager, self.region, self.offset, self.nbytes = pager, region, offset, nbytes
        self.stored = stored  # its shard and entry, while the region is in a file
        self.watch = watch  # of that file
        self._ranges: dict[tuple[Form, bool], Range] = {}
        # These pages take no memory. Their address tells programs which weights are tied.
        self._zeros = np.frombuffer(mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE, mmap.PROT_READ), "u1")
        self.address = address_of(self._zeros)
        pager.homes.add(self)

    def __del__(self) -> None:
        """The region goes before the pager, which then gives its memory back to the driver."""
        vars(self).pop("_ranges", None)
        vars(self).pop("region", None)

    def new_token(self) -> torch.Tensor:
        """An ordinary tensor of as many bytes, which compiled code hands on in a weight's place."""
        token = tensor_at(Form.of_bytes(0, self.nbytes), CPU, False, self.address)
        token.untyped_storage().home = self  # type: ignore[attr-defined]
        return token

    def range(self, form: Form, requires_grad: bool = False) -> Range:
        """For reading. Some operations choose their kernels by requires_grad."""
        found = self._ranges.get((form, requires_grad))
        if found is None:
            if len(self._ranges) >= _RANGES_KEPT:
                self._ranges.clear()
            found = self._ranges[form, requires_grad] = self._new_range(form, requires_grad, READ)
        return found

    def _new_range(self, form: Form, requires_grad: bool, flags: int) -> Range:
        start, length = form.span()
        make = partial(tensor_at, form, self.pager.torch_device, requires_grad)
        return Range(self.region, self.offset + start, length, flags, make)

    def _pieces(self, start: int, length: int) -> list[Form]:
        """Each lies in one chunk, so that any budget holds it."""
        chunk, end = self.pager.chunk, start + length
        cuts = [start, *range(start + chunk - (self.offset + start) % chunk, end, chunk), end]
        return [Form.of_bytes(first, last - first) for first, last in zip(cuts, cuts[1:])]

    def read_into(self, address: int, start: int, length: int) -> None:
        """Into host memory, which leaves the device's chunks as they are."""
        _core.region_copy(self.region, (self.offset + start, length), address, False)
        self.check()

    def check(self) -> None:
        """Call it after a use of the bytes, and before the result is given out."""
        if self.watch:
            self.watch.check()

    def read(self, start: int, length: int, device: torch.device) -> torch.Tensor:
        """Returns a copy of those bytes, on the CPU or the pager's device."""
        copy = torch.empty(length, dtype=torch.uint8, device=device)
        if length and device.type == "cpu":
            advise_huge_pages(copy.data_ptr(), length)
            self.read_into(copy.data_ptr(), start, length)
        elif length:
            for piece in self._pieces(start, length):
                self.pager.call(piece.within(copy, start).copy_, (self.range(piece),))
            self.check()
        return copy

    def write(self, start: int, data: torch.Tensor) -> None:
        """Takes bytes on the pager's device. A weight in a file first moves to host memory."""
        if self.stored:
            (moved,) = self.pager.store([self.read(0, self.nbytes, CPU)])
            self.region, self.offset, self.stored = moved.region, moved.offset, None
            self._ranges, self.watch = {}, None
        for piece in self._pieces(start, data.nbytes) if data.nbytes else ():
            # If the view discarded its bytes, a Ctrl-C before the copy would lose them.
            target = self._new_range(piece, False, READ | WRITE)
            self.pager.call(torch.Tensor.copy_, (target, piece.within(data, start)))
        self.pager.note_change()


class Pager:
    def __init__(self, device: torch.device, chunk: int, flags: int) -> None:
        self.torch_device, self.chunk, self.flags = device, chunk, flags
        self.device, self._context = open_device(device), process.context
        self.homes: weakref.WeakSet[Home] = weakref.WeakSet()
        self.models: weakref.WeakSet[torch.nn.Module] = weakref.WeakSet()
        # The room is the part of the budget that the ordinary tensors leave.
        self.budget = self.room = 0
        self.host_budget: int | None = None
        self.largest_copy = 0  # of weights that one operation needed, and that did not fit
        self._group = _core.group_new(self._context)
        self._own_queue = Queue(self.device) if self.device.backend == "host" else None
        self._queues: dict[int, Queue] = {}
        # One operation runs at a time, since each may need all of the budget.
        self._lock = threading.RLock()
        self._calls_until_start = 0
        weakref.finalize(
            self, _give_back, self.device, self._context, self._group, chunk
        ).atexit = False

    def set_budgets(self, budget: int, room: int, host_budget: int | None) -> None:
        with self._lock:
            if host_budget is not None:
                _core.group_set_budget(self._group, None, host_budget)
            _core.group_set_budget(self._group, self.device._handle, max(room, self.chunk))
            self.budget, self.room, self.host_budget = budget, room, host_budget

    def vacate(self) -> None:
        """Gives up the device's memory, until the weights are used again."""
        with self._lock:
            _give_back(self.device, self._context, self._group, self.chunk)
            self.set_budgets(self.budget, self.room, self.host_budget)

    def regions(self) -> list[Handle]:
        return list({home.region for home in self.homes})

    def _adopt(self, region: Handle) -> Handle:
        _core.region_set_chunk_size(region, self.chunk)
        _core.region_set_group(region, self._group)
        return region

    def flags_for_files(self, entries: list[Entry]) -> int:
        """Packing is slower than a disk, so it pays only if the host can keep all that it packs."""
        packed = sum(each.nbytes * _PACKED_SHARES.get(each.dtype, 1) for each in entries)
        fits = packed + 2 * self.chunk <= _core.group_get_host_budget(self._group)
        return self.flags if fits else 0

    def open(self, file: Handle, offset: int, nbytes: int, flags: int) -> Handle:
        return self._adopt(_core.region_open(file, offset, nbytes, flags))

    def store(self, tensors: Sequence[torch.Tensor]) -> list[Home]:
        """Copies them into a new region, with the strides that Tensor.to() would give.

        They are aligned as PyTorch's own are: kernels are chosen by that, and round differently.
        """
        offsets = [0, *np.cumsum([aligned(each.nbytes) for each in tensors]).tolist()]
        region = self._adopt(_core.region_new(self._context, offsets[-1], self.flags))
        with Hold()._acquire(region, None, (0, offsets[-1]), WRITE | DISCARD) as view:
            address = _core.address_of(view._held())
            for tensor, offset in zip(tensors, offsets):
                tensor_at(Form.dense(tensor), CPU, False, address + offset).copy_(tensor.detach())
        # A flush packs the region, and gives back its plain pages.
        _core.region_flush(region)
        return [Home(self, region, at, each.nbytes) for each, at in zip(tensors, offsets)]

    def start(self) -> None:
        """Packs what has changed, and has the library choose and fetch the resident chunks."""
        sizes = np.sort([home.nbytes for home in self.homes])
        # Half of the bytes are in weights that are no larger.
        typical = int(sizes[np.searchsorted(np.cumsum(sizes), sizes.sum() / 2)])
        with self._lock:
            self._calls_until_start = 0
            for region in self.regions():
                _core.region_flush(region)
            _core.group_keep_resident(self._group, self.device._handle, typical)

    def note_change(self) -> None:
        self._calls_until_start = _READS_BEFORE_PACKING * len(self.homes)

    def _current_queue(self) -> Queue:
        if torch._C._cuda_isCurrentStreamCapturing():
            raise RuntimeError("an offloaded model cannot be captured into a CUDA graph")
        handle = torch._C._cuda_getCurrentRawStream(self.torch_device.index) or LEGACY_STREAM
        queue = self._queues.get(handle)
        if queue is None:
            stream = torch.cuda.current_stream(self.torch_device)
            queue = Queue(self.device, handle, stream)
            # PyTorch never destroys its own streams, whose ids are odd. Another library may.
            if handle == LEGACY_STREAM or stream.stream_id % 2:
                self._queues[handle] = queue
        return queue

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Calls it with a tensor in place of each Range, for work on the current stream.

        Those tensors are over memory that comes and goes, so none may get out.
        """
        if process.made is not self._context:
            raise OSError(errno.ECHILD, "the model was offloaded before fork(); do it in the child")
        queue = self._own_queue or self._current_queue()
        with self._lock:
            if self._calls_until_start:
                self._calls_until_start -= 1
                if not self._calls_until_start:
                    self.start()
            finishes = queue is self._own_queue
            return _core.call_with_views(queue.handle, finishes, function, arguments)
