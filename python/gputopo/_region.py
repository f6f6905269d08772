# SPDX-License-Identifier: MIT
"""Arrays that may be larger than a device, or than host memory."""

from __future__ import annotations

import atexit
import contextlib
import errno
import math
import os
import weakref
from collections.abc import Iterator
from ctypes import byref, c_uint64, sizeof
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arguments import MIB, Array, ShapeLike, count, layout
from ._box import Box, box_of, each_dimension
from ._buffer import Loan
from ._copy import PathLike, open_file
from ._device import Device, DeviceLike, open_device, process
from ._library import DISCARD, READ, WRITE, Handle, Place, ShapeInfo, c_string, lib, make
from ._queue import Queue, interruptibly, own_queue, stream_handle, wait_until
from ._shaped import Shaped
from ._view import Layout, Lease, View

_MODES = {"r": READ, "rw": READ | WRITE, "w": WRITE | DISCARD}
_ORDERS = ("C", "F")
_TILED_DIMENSIONS = 3
# Python can see a Ctrl-C between two copies of this size.
_SLAB = 256 * MIB
_STATS = (
    "prefetches_issued",
    "prefetches_pending",
    "prefetches_in_time",
    "prefetches_late",
    "prefetches_unused",
    "misses",
    "evictions",
    "bytes_uploaded",
    "bytes_downloaded",
    "bytes_from_peers",
    "patterns",
    "distance",
    "file_prefetches",
    "file_misses",
    "file_bytes_read",
    "file_bytes_written",
)
_LINGERING = "del the views that have ended, and the arrays over them"

# Regions and checkpoints with bytes that may not yet be on the disk.
_unsaved: weakref.WeakSet[Region | Checkpoint] = weakref.WeakSet()
os.register_at_fork(after_in_child=_unsaved.clear)


@atexit.register
def _save_all() -> None:
    with contextlib.ExitStack() as whatever_fails:
        for each in list(_unsaved):
            is_region = isinstance(each, Region)
            whatever_fails.callback(
                lib.region_flush if is_region else lib.checkpoint_wait, each._handle
            )


def region_stats(region: Handle) -> dict[str, int]:
    counts = (c_uint64 * len(_STATS))()
    lib.region_get_stats(region, counts, sizeof(counts))
    return dict(zip(_STATS, counts))


class Checkpoint:
    """A copy of a region on its way to the disk. Both methods raise its failure."""

    def __init__(self, region: Region, path: PathLike) -> None:
        pointer = make(lib.region_checkpoint, region._handle, c_string(path), 0)
        self._handle = Handle(pointer, lib.checkpoint_free, region._handle)
        _unsaved.add(self)

    def done(self) -> bool:
        return bool(lib.checkpoint_poll(self._handle))

    def wait(self) -> None:
        wait_until(self.done)


class Region(Shaped):
    """A zeroed array in host memory, which comes to devices in pieces, ahead of its use.

    With a tile, any box of it can be acquired, and without one a range of its slowest dimension.
    """

    def __init__(
        self,
        shape: ShapeLike,
        dtype: DTypeLike = float,
        *,
        tile: ShapeLike | None = None,
        order: str = "C",
    ) -> None:
        self._describe(shape, dtype, tile, order)
        self._adopt(make(lib.region_new, process.context, self.nbytes, 0))

    @classmethod
    def wrap(cls, array: Array, *, tile: ShapeLike | None = None) -> Region:
        """Over a contiguous array, which has what was written after each flush()."""
        if not isinstance(array, np.ndarray) or not array.flags.forc:
            raise TypeError("a region can be made only over a contiguous NumPy array")
        self, flags = cls.__new__(cls), WRITE if array.flags.writeable else 0
        self._describe(array.shape, array.dtype, tile, "C" if array.flags.c_contiguous else "F")
        pointer = make(lib.region_wrap, process.context, array.ctypes.data, self.nbytes, flags)
        self._adopt(pointer, array)
        self._wrapped = range(array.ctypes.data, array.ctypes.data + array.nbytes)
        if flags:
            _unsaved.add(self)
        return self

    @classmethod
    def open(
        cls,
        path: PathLike,
        shape: ShapeLike,
        dtype: DTypeLike = float,
        *,
        offset: int = 0,
        write: bool = False,
        tile: ShapeLike | None = None,
        order: str = "C",
    ) -> Region:
        """Over a file that holds the plain array. With write, a new or empty one gets zeros."""
        self, flags, offset = cls.__new__(cls), WRITE if write else 0, count(offset, "the offset")
        self._describe(shape, dtype, tile, order)
        self._adopt(
            make(lib.region_open, open_file(path, READ | flags), offset, self.nbytes, flags)
        )
        self._has_file = True
        if flags:
            _unsaved.add(self)
        return self

    def _describe(
        self, shape: ShapeLike, dtype: DTypeLike, tile: ShapeLike | None, order: str
    ) -> None:
        self._shape, self._dtype, _ = layout(shape, dtype)
        if order not in _ORDERS:
            raise ValueError(f"the order cannot be {order!r}; use 'C' or 'F'")
        if not self._shape or (tile is not None and len(self._shape) > _TILED_DIMENSIONS):
            raise ValueError("a region has at least one dimension, and with a tile three at most")
        self._tile = None if tile is None else each_dimension(tile, len(self._shape), "the tile")
        self._order: Any = order
        self._slowest = 0 if order == "C" else len(self._shape) - 1

    def _adopt(self, pointer: int, *needs: Any) -> None:
        self._handle = Handle(pointer, lib.region_free, process.context, *needs)
        self._has_file, self._wrapped = False, range(0)
        self._checkpoint: Checkpoint | None = None
        self._queues: dict[tuple[Device, int], Queue] = {}
        # Views that have ended but stay for their arrays, each with what it has yet to put back.
        self._lingering: weakref.WeakKeyDictionary[Lease, Box | None] = weakref.WeakKeyDictionary()
        if self._tile:
            order = _ORDERS.index(self._order)
            info = ShapeInfo(len(self.shape), order, self.dtype.itemsize, self.shape, self._tile)
            lib.region_set_shape(self._handle, byref(info))

    def __repr__(self) -> str:
        return f"<gputopo.Region {self.shape} of {self.dtype}>"

    def _range(self, box: Box) -> tuple[int, int]:
        """Its offset and length, in a region without tiles."""
        rows, row = box.ranges[self._slowest], self.nbytes // self.shape[self._slowest]
        if len(rows) * row != math.prod(box.counts) * self.dtype.itemsize:
            raise IndexError("only the slowest dimension can be cut; give the region a tile")
        return rows.start * row, len(rows) * row

    @contextlib.contextmanager
    def _advising(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.EBUSY, errno.ENOSPC) and self._lingering:
                error.strerror = f"{error.strerror}; {_LINGERING}"
            raise

    def _queue_for(self, device: Device, stream: Any) -> Queue:
        if device.backend == "opencl":
            raise ValueError("OpenCL memory has no address to share; use regions from C there")
        if device.backend != "cuda":
            return own_queue(device)
        key = device, stream_handle(stream)
        return self._queues.get(key) or self._queues.setdefault(key, Queue(*key, stream))

    def _hold(
        self, box: Box, halo: tuple[int, ...], device: Device, queue: Queue | None, flags: int
    ) -> Loan:
        if self._tile:
            pointer = make(
                lib.region_acquire_box, self._handle, queue, byref(box.info(halo)), flags
            )
        else:
            pointer = make(lib.region_acquire, self._handle, queue, *self._range(box), flags)
        return Loan(pointer, lib.view_release, device, self._handle, queue)

    def _layout(self, loan: Loan, box: Box, outer: Box) -> Layout:
        dimensions = range(len(self.shape))
        if self._tile:
            steps = [lib.view_get_stride(loan, each) for each in dimensions]
        elif self._order == "C":
            steps = [math.prod(self.shape[each + 1 :]) for each in dimensions]
        else:
            steps = [math.prod(self.shape[:each]) for each in dimensions]
        strides = [step * self.dtype.itemsize for step in steps]
        before = [own.start - more.start for own, more in zip(box.ranges, outer.ranges)]
        return Layout(
            lib.view_get_pointer(loan) - sum(n * stride for n, stride in zip(before, strides)),
            outer.on_axes(outer.counts),
            outer.on_axes(strides),
            outer.on_axes([slice(n, n + length) for n, length in zip(before, box.counts)]),
            self.dtype,
            lib.view_get_pointer(loan) not in self._wrapped,
        )

    def _linger(
        self, written: Box | None, hold: Any, is_on_host: bool, loan: Loan, lease: Lease
    ) -> None:
        """Ends as much of a view as can be ended under the arrays that are left."""
        if not lib.view_is_copy(loan):
            if is_on_host and not self._has_file:
                lease.holds = self._handle
                loan.free_now()
                return
            if written:
                reading = hold(READ)
                if lib.view_get_pointer(reading) == lib.view_get_pointer(loan):
                    lease.holds, written = reading, None
                    loan.hand_over(reading)
        self._lingering[lease] = written

    def acquire(
        self,
        key: Any = ...,
        mode: str = "r",
        *,
        halo: ShapeLike = 0,
        device: DeviceLike = None,
        stream: Any = None,
        host: bool = False,
    ) -> View:
        """A view of region[key], for "r", "rw", or "w" if every element will be written.

        It is for work on that stream, or CUDA's default one. A halo is only to be read.
        """
        if mode not in _MODES:
            raise ValueError(f"the mode cannot be {mode!r}; use 'r', 'rw' or 'w'")
        box, halos = box_of(key, self.shape), each_dimension(halo, len(self.shape), "the halo")
        if any(halos) and not self._tile:
            raise ValueError("a halo needs a region with a tile")
        outer = box.grown(halos, self.shape)
        if any(written and written.overlaps(outer) for written in list(self._lingering.values())):
            raise OSError(errno.EBUSY, f"a view that wrote there is not yet put back; {_LINGERING}")
        opened = open_device("cpu" if host else device)
        queue = None if host else self._queue_for(opened, stream)
        hold = partial(self._hold, box, halos, opened, queue)
        with self._advising():
            loan = hold(_MODES[mode])
        linger = partial(self._linger, None if mode == "r" else box, hold, host)
        return View(loan, opened, queue, self._layout(loan, box, outer), mode != "r", linger)

    def _copy(self, box: Box, array: Array, writes: bool) -> None:
        for slab, index in box.slabs(self._slowest, _SLAB // self.dtype.itemsize):
            part = np.asarray(array[index], order=self._order)
            place = Place(None, part.ctypes.data, 0)
            with self._advising():
                if self._tile:
                    call = lib.region_write_box if writes else lib.region_read_box
                    call(self._handle, None, byref(slab.info()), place, None, 0, None)
                else:
                    call = lib.region_write if writes else lib.region_read
                    call(self._handle, None, *self._range(slab), place, 0, None)

    def __getitem__(self, key: Any) -> Any:
        """A copy, in a new NumPy array."""
        box = box_of(key, self.shape)
        result = np.empty(box.counts, self.dtype, self._order)
        self._copy(box, result, False)
        return result.reshape(box.on_axes(box.counts))[()]

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        box = box_of(key, self.shape)
        source = np.broadcast_to(np.asarray(value, self.dtype), box.on_axes(box.counts))
        self._copy(box, source.reshape(box.counts), True)

    def flush(self) -> None:
        """Waits until all that was written is in host memory, or for a file on the disk."""
        with self._advising():
            interruptibly(lib.region_flush, self._handle)

    def checkpoint(self, path: PathLike) -> Checkpoint:
        """Starts to save the plain array as it is now. The path is replaced once that is whole."""
        with self._advising():
            # Kept, since freeing it would wait.
            self._checkpoint = checkpoint = Checkpoint(self, path)
        return checkpoint

    def restore(self, path: PathLike) -> None:
        """Fills it from a file of just its size."""
        with self._advising():
            interruptibly(lib.region_restore, self._handle, c_string(path))

    def stats(self) -> dict[str, int]:
        """The fields of gputopo_region_stats."""
        return region_stats(self._handle)
