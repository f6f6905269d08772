# SPDX-License-Identifier: MIT
"""PyTorch's devices and tensors as the ends of a transfer. PyTorch allocates them all."""

from __future__ import annotations

import functools
import mmap
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .. import _core, _transfer
from .._arguments import MIB
from .._core import Handle
from .._device import Device, DeviceLike, open_device, open_index
from .._foreign import storage_of
from .._queue import own_queue
from .._transfer import Gather, Segment

# Of PyTorch's allocator for GPUs.
ALIGNMENT = 512
CPU = torch.device("cpu")

_HUGE_FROM = 4 * MIB
_SPIN_SECONDS = 0.002
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


@functools.cache
def named_device(name: DeviceLike) -> torch.device:
    """As it was named, so "cuda" has no index. None is "cuda" where there is a GPU."""
    if name is None:
        name = "cuda" if open_device().backend == "cuda" else "cpu"
    device = torch.device(str(name) if isinstance(name, Device) else name)
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"the device must be the CPU or a CUDA GPU, not {device}")
    return CPU if device.type == "cpu" else device


# A child has a context of its own, whose default device may be another.
os.register_at_fork(after_in_child=named_device.cache_clear)


def torch_device(name: DeviceLike) -> torch.device:
    """With its index. "cuda" is PyTorch's current GPU, and None that or else the CPU."""
    device = named_device(name)
    if device is CPU or device.index is not None:
        return device
    return named_device(torch.cuda.current_device())


def is_plain(tensor: Any) -> bool:
    """Whether it is a tensor, and its memory is all that there is to it."""
    return (
        type(tensor) in _PLAIN_TYPES
        and tensor.layout is torch.strided
        and (tensor.is_cpu or tensor.is_cuda)
        and not (tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg())
    )


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def base_of(index: int) -> Handle | None:
    """The base of a segment's end on the device that Tensor.get_device() has given."""
    return None if index < 0 else open_index("cuda", index)._handle


def keep_alive(tensor: torch.Tensor, address: int, nbytes: int) -> Any:
    """What keeps a plain tensor's memory, which is checked to be all there."""
    if nbytes < _HUGE_FROM:
        # This is the quicker, but its memory is then freed under the GIL.
        storage = tensor.untyped_storage()
        if address + nbytes <= storage.data_ptr() + storage.nbytes():
            return storage
    return storage_of(tensor)


def advise_huge_pages(address: int, nbytes: int) -> None:
    """For host memory that was never written, since most of filling that is page faults."""
    if nbytes >= _HUGE_FROM:
        before = -address % mmap.PAGESIZE
        whole_pages = (nbytes - before) // mmap.PAGESIZE * mmap.PAGESIZE
        _core.advise(address + before, whole_pages, mmap.MADV_HUGEPAGE)


def await_downloads(tensors: Iterable[torch.Tensor]) -> None:
    """A non_blocking download may still be filling pinned memory, from any stream of any GPU."""
    if not torch.cuda.is_initialized() or not any(t.is_cpu and t.is_pinned() for t in tensors):
        return
    _refuse_capture()
    for index in range(torch.cuda.device_count()):
        # A wait would start a GPU that the program has not used.
        if torch._C._cuda_hasPrimaryContext(index):  # type: ignore[attr-defined,unused-ignore]
            torch.cuda.synchronize(index)


def is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _refuse_capture() -> None:
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError("this copy cannot be captured into a CUDA graph; make it before that")


def _follow(stream: torch.cuda.Stream) -> None:
    """Polls, since Python handles no signal inside a driver. A long wait ends 5% late at most."""
    if stream.query():
        return
    event, start = stream.record_event(), time.perf_counter()
    while not event.query():
        waited = time.perf_counter() - start
        if waited > _SPIN_SECONDS:
            time.sleep(min(waited / 20, 0.01))


def transfer(
    segments: Iterable[Segment | Gather],
    gpus: Iterable[int],
    flags: int = 0,
    *,
    starts_large: bool = False,
    frees_early: bool = True,
    progress: Callable[[int], None] | None = None,
) -> None:
    """Follows the current streams, on which the memory of a new tensor may also be in use still.

    The GPUs are as Tensor.get_device() gives them, so -1 for the CPU may be among them.
    """
    gpus = sorted({index for index in gpus if index >= 0})
    if gpus:
        _refuse_capture()
    streams = [torch.cuda.current_stream(index) for index in gpus]
    queue = own_queue(open_index("cuda", gpus[0]) if gpus else open_index("cpu", 0))

    def follow_streams() -> None:
        for stream in streams:
            _follow(stream)

    _transfer.transfer(
        queue,
        segments,
        flags,
        starts_large=starts_large,
        frees_early=frees_early,
        prepare=follow_streams,
        progress=progress,
    )


def index_of_device(device: torch.device) -> int:
    """As Tensor.get_device() gives it."""
    return -1 if device.index is None else device.index
