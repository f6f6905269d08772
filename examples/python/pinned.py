# SPDX-License-Identifier: MIT
"""Pinned host memory next to a GPU, for PyTorch and CuPy, through libgputopo's C API.

    pinned = Pinned(index=0)
    batch = pinned.tensor((256, 3, 224, 224), torch.float32)
    cupy.cuda.set_pinned_memory_allocator(pinned.for_cupy)

A block lives as long as any tensor or array over it, and then until the work on the default stream
is done. For a copy on another stream, keep the tensor until the copy has ended. A child of fork(),
such as a DataLoader's worker, does not have these pages.
"""

from __future__ import annotations

import ctypes
import errno
import math
import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_void_p
from importlib import import_module
from types import SimpleNamespace
from typing import Any

library = ctypes.CDLL("libgputopo.so.0")
library.gputopo_error_message.restype = c_char_p
library.gputopo_new.argtypes = [c_void_p, POINTER(c_void_p)]
library.gputopo_device_open_index.argtypes = [c_void_p, c_char_p, c_int, POINTER(c_void_p)]
library.gputopo_queue_wrap_cuda.argtypes = [c_void_p, c_void_p, POINTER(c_void_p)]
library.gputopo_host_alloc.argtypes = [c_void_p, c_size_t, c_uint, POINTER(c_void_p)]
library.gputopo_host_free.argtypes = [c_void_p, c_void_p, c_void_p]


def check(status: int) -> None:
    if status < 0:
        raise OSError(-status, library.gputopo_error_message().decode(errors="replace"))


class Pinned:
    """The pool of one device, which is kept until the process ends. The index is CUDA's."""

    def __init__(self, index: int = 0, backend: str = "cuda") -> None:
        context, device, queue = c_void_p(), c_void_p(), c_void_p()
        check(library.gputopo_new(None, byref(context)))
        check(library.gputopo_device_open_index(context, backend.encode(), index, byref(device)))
        if backend == "cuda":
            check(library.gputopo_queue_wrap_cuda(device, None, byref(queue)))
        self.device, self.queue = device, queue

    def allocate(self, size: int) -> ctypes.Array[c_ubyte]:
        """Uninitialised bytes, for anything that takes a buffer."""
        block_type, address = c_ubyte * size, c_void_p()
        check(library.gputopo_host_alloc(self.device, max(size, 1), 0, byref(address)))
        block = block_type.from_address(address.value or 0)
        # At exit the block may still be in use, and the driver may be gone.
        weakref.finalize(block, self._free, address).atexit = False
        return block

    def _free(self, address: c_void_p) -> None:
        status = library.gputopo_host_free(self.device, address, self.queue)
        if status != -errno.ECHILD:
            check(status)

    def tensor(self, shape: Sequence[int], dtype: Any) -> Any:
        """In place of torch.empty(shape, dtype=dtype, pin_memory=True)."""
        count = math.prod(shape)
        # frombuffer() refuses an empty buffer.
        block = self.allocate(max(count, 1) * dtype.itemsize)
        return import_module("torch").frombuffer(block, dtype=dtype)[:count].view(shape)

    def for_cupy(self, size: int) -> Any:
        """An allocator for cupy.cuda.set_pinned_memory_allocator()."""
        block = self.allocate(size)
        memory = SimpleNamespace(ptr=ctypes.addressof(block), size=size, owner=block)
        return import_module("cupy").cuda.PinnedMemoryPointer(memory, 0)
