# SPDX-License-Identifier: MIT
"""Arrays that may be larger than a device, or than host memory."""

from __future__ import annotations

import math
from typing import Any, Union

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _core
from ._arguments import MIB, Array, PathLike, ShapeLike, c_path, count, layout
from ._box import Box, box_of, each_dimension, is_element
from ._copy import open_file
from ._core import DISCARD, PACKED, READ, WRITE, Handle
from ._device import Device, DeviceLike, open_device, process
from ._dlpack import address_of, array_at
from ._exit import flush_at_exit
from ._fork import may_be_librarys
from ._queue import Queue, interruptibly, own_queue, stream_handle
from ._shaped import Shaped
from ._view import Layout, View

Part = Union[tuple[int, int], tuple[tuple[int, ...], ...]]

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
    "bytes_saved_uploading",
    "bytes_packed",
    "packed_size",
    "bytes_saved_on_devices",
    "bytes_on_devices",
    "bytes_on_host",
)


def region_stats(region: Handle) -> dict[str, int]:
    return dict(zip(_STATS, memoryview(_core.region_get_stats(region)).cast("Q")))


class Checkpoint:
    """A copy of a region on its way to the disk. Both methods raise its failure."""

    def __init__(self, region: Region, path: PathLike) -> None:
        flush_at_exit()
        self._handle = _core.region_checkpoint(region._handle, c_path(path), region._as_array())

    def done(self) -> bool:
        return _core.checkpoint_poll(self._handle)

    def wait(self) -> None:
        _core.checkpoint_wait(self._handle)


class Region(Shaped):
    """A zeroed array in host memory, which comes to devices in pieces, ahead of its use.

    With a tile, any box of it can be acquired, and without one a range of its slowest dimension.
    With packed, the pieces are kept compressed without loss, so more fit and fewer bytes move.
    """

    def __init__(
        self,
        shape: ShapeLike,
        dtype: DTypeLike = float,
        *,
        tile: ShapeLike | None = None,
        order: str = "C",
        packed: bool = False,
    ) -> None:
        self._describe(shape, dtype, tile, order)
        self._adopt(_core.region_new(process.context, self.nbytes, PACKED if packed else 0))

    @classmethod
    def wrap(cls, array: Array, *, tile: ShapeLike | None = None, packed: bool = False) -> Region:
        """Over a contiguous array, which has what was written after each flush()."""
        if not isinstance(array, np.ndarray) or not array.flags.forc:
            raise TypeError("a region can be made only over a contiguous NumPy array")
        self, flags = cls.__new__(cls), WRITE if array.flags.writeable else 0
        self._describe(array.shape, array.dtype, tile, "C" if array.flags.c_contiguous else "F")
        if flags:
            flush_at_exit()
        start, flags = address_of(array), flags | (PACKED if packed else 0)
        handle = _core.region_wrap(process.context, start, self.nbytes, flags, array)
        self._adopt(handle, range(start, start + self.nbytes))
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
        create: bool = True,
        tile: ShapeLike | None = None,
        order: str = "C",
        packed: bool = False,
    ) -> Region:
        """Over a file that holds the plain array.

        With write, a file that is missing or empty gets zeros, or without create is an error.
        """
        self, flags, offset = cls.__new__(cls), WRITE if write else 0, count(offset, "the offset")
        self._describe(shape, dtype, tile, order)
        if write:
            flush_at_exit()
        file = open_file(path, READ | flags | (_core.EXISTING if write and not create else 0))
        self._adopt(_core.region_open(file, offset, self.nbytes, flags | (PACKED if packed else 0)))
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

    def _adopt(self, handle: Handle, wrapped: range = range(0)) -> None:
        self._handle = handle
        self._layout = Layout(self.shape, self.dtype, self._order, bool(self._tile), wrapped)
        self._checkpoint: Checkpoint | None = None
        self._queues: dict[tuple[Device, int], Queue] = {}
        if self._tile:
            dimensions, is_fortran = len(self.shape), self._order == "F"
            _core.region_set_shape(
                handle, dimensions, is_fortran, self.dtype.itemsize, self.shape, self._tile
            )

    def __repr__(self) -> str:
        return f"<gputopo.Region {self.shape} of {self.dtype}>"

    def _part(self, box: Box, halo: tuple[int, ...] = ()) -> Part:
        """The box as the library takes it, which without tiles is an offset and a length."""
        if self._tile:
            return box.starts, box.counts, halo
        rows, row = box.ranges[self._slowest], self.nbytes // self.shape[self._slowest]
        if len(rows) * row != math.prod(box.counts) * self.dtype.itemsize:
            raise IndexError("only the slowest dimension can be cut; give the region a tile")
        return rows.start * row, len(rows) * row

    def _queue_for(self, device: Device, stream: Any) -> Queue:
        if device.backend == "opencl":
            raise ValueError("OpenCL memory has no address to share; use regions from C there")
        if device.backend != "cuda":
            return own_queue(device)
        key = device, stream_handle(stream)
        return self._queues.get(key) or self._queues.setdefault(key, Queue(*key, stream))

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
        outer = box.grown(halos, self.shape) if any(halos) else box
        opened = open_device("cpu" if host else device)
        queue = None if host else self._queue_for(opened, stream)
        # No variable has the view, so a Ctrl-C that comes before the caller has it releases it.
        return View(self._layout, box, outer, opened, queue, mode != "r")._acquire(
            self._handle, queue.handle if queue else None, self._part(box, halos), _MODES[mode]
        )

    def _copy(self, box: Box, array: Array, writes: bool) -> None:
        for slab, index in box.slabs(self._slowest, _SLAB // self.dtype.itemsize):
            part = np.asarray(array[index], order=self._order)
            _core.region_copy(self._handle, self._part(slab), address_of(part), writes)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """A copy, in a new NumPy array."""
        box = box_of(key, self.shape)
        result = np.empty(box.counts, self.dtype, self._order)
        self._copy(box, result, False)
        result = result.reshape(box.on_axes(box.counts))
        return result[()] if is_element(key, box) else result

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a region's elements can be shared only through acquire()")
        return np.asarray(self[...], dtype)

    def _may_overlap(self, array: Array) -> bool:
        wrapped = self._layout.wrapped
        over = array_at(wrapped.start, (len(wrapped),), np.dtype("u1"), None) if wrapped else ()
        return np.may_share_memory(array, over) or may_be_librarys(array)

    def _converted(self, value: Any, shape: tuple[int, ...], is_one: bool) -> Array:
        """The value as NumPy would assign it, which reads all of it before it writes any."""
        if is_one or np.isscalar(value):
            source = np.empty(1, self.dtype)
            source[0 if is_one else ...] = value
        else:
            source = np.asarray(value, self.dtype)
        if self._may_overlap(source):
            source = source.copy()
        while source.ndim > len(shape) and len(source) == 1:
            source = source[0, ...]
        return np.broadcast_to(source, shape)

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        box = box_of(key, self.shape)
        source = self._converted(value, box.on_axes(box.counts), is_element(key, box))
        self._copy(box, source.reshape(box.counts), True)

    def flush(self) -> None:
        """Waits until all that was written is in host memory, or for a file on the disk."""
        interruptibly(_core.region_flush, self._handle)

    def checkpoint(self, path: PathLike) -> Checkpoint:
        """Starts to save the plain array as it is now. The path is replaced once that is whole."""
        # It is kept, since freeing it would wait.
        self._checkpoint = checkpoint = Checkpoint(self, path)
        return checkpoint

    def restore(self, path: PathLike) -> None:
        """Fills it from a checkpoint of its shape and dtype, or a plain file of its size."""
        interruptibly(_core.region_restore, self._handle, c_path(path), self._as_array())

    def _as_array(self) -> tuple[object, ...]:
        # A record has up to 12 dimensions.
        shape = self.shape if len(self.shape) <= 12 else (self.nbytes // self.dtype.itemsize,)
        return str(self.dtype)[:1000], self.dtype.itemsize, self._order == "F", shape

    def stats(self) -> dict[str, int]:
        """The fields of gputopo_region_stats."""
        return region_stats(self._handle)
