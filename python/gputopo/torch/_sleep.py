# SPDX-License-Identifier: MIT
"""Groups of tensors that give their GPU memory back for a while."""

from __future__ import annotations

import contextlib
import errno
import threading
import weakref
from dataclasses import dataclass

import torch

from .. import _core
from .._arguments import PathLike, SizeLike, c_path, size, size_text
from .._device import process
from . import _sleep_pools
from ._sleep_guard import Guard, address_of
from ._tensors import is_capturing

_NO_LIMIT = 1 << 62


@dataclass(frozen=True)
class SleepStats:
    """The fields of gputopo_sleep_stats, in gputopo-sleep(3)."""

    bytes: int
    bytes_asleep: int
    host_bytes: int
    file_bytes: int
    bytes_saved: int
    bytes_unchanged: int
    bytes_zero: int
    bytes_downloaded: int
    bytes_uploaded: int


def _abandon(slot: int, pools: _sleep_pools.Pools) -> None:
    pools.release_idle()
    # Tensors may outlive the group. If they are asleep, their copy ends when they do.
    with contextlib.suppress(OSError):
        _core.sleep_group_drop_copy(slot)
    _core.sleep_group_abandon(slot)


class SleepGroup:
    """The CUDA tensors and graphs that are made inside its with blocks. They keep their addresses.

    With keep_copy, the host's copy stays after a wake, and the next sleep moves only what changed.
    That copy takes at most host_limit bytes. With a folder, the rest goes to a private file there.
    """

    def __init__(
        self,
        name: str,
        *,
        keep_copy: bool = False,
        host_limit: SizeLike | None = None,
        folder: PathLike | None = None,
    ) -> None:
        if torch.version.hip:
            raise OSError(errno.ENOTSUP, "only the memory of NVIDIA's GPUs can sleep")
        if torch.version.cuda and not hasattr(torch._C, "_cuda_beginAllocateCurrentThreadToPool"):
            raise OSError(errno.ENOTSUP, "sleep groups need PyTorch 2.8 or later")
        limit = _NO_LIMIT if host_limit is None else size(host_limit, "the host limit")
        self.name, self.keep_copy = name, keep_copy
        backend = "cuda" if torch.cuda.device_count() else "host"
        self._slot, *self._allocator = _core.sleep_group_new(process.context, backend)
        self._pools = _sleep_pools.Pools(*self._allocator)
        weakref.finalize(self, _abandon, self._slot, self._pools).atexit = False
        _core.sleep_group_set_storage(self._slot, limit, None if folder is None else c_path(folder))
        self._guard = Guard(name, self._slot)
        self._lock = threading.RLock()
        self._has_been_entered = False  # since it last slept

    def __repr__(self) -> str:
        state = "asleep" if self.is_asleep else "awake"
        return f"<gputopo.torch.SleepGroup {self.name!r}, {size_text(self.stats.bytes)}, {state}>"

    def __reduce__(self) -> str:
        raise TypeError("a sleep group cannot be pickled or copied")

    def __contains__(self, tensor: torch.Tensor) -> bool:
        return _core.sleep_group_contains(self._slot, address_of(tensor))

    @property
    def is_asleep(self) -> bool:
        return bool(_core.sleep_group_get_stats(self._slot)[0])

    @property
    def stats(self) -> SleepStats:
        return SleepStats(*_core.sleep_group_get_stats(self._slot)[1:])

    def __enter__(self) -> SleepGroup:
        if is_capturing():
            raise RuntimeError("begin the group's with block first, and the capture inside it")
        with self._lock:
            if self.is_asleep:
                raise RuntimeError(f"the group {self.name!r} is asleep; wake it first")
            _sleep_pools.enter(self, self._pools, not self._has_been_entered)
            self._has_been_entered = True
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _sleep_pools.leave(self)
        if isinstance(error, torch.cuda.OutOfMemoryError):
            _core.sleep_group_raise_failure()

    def sleep(self, *, discard: bool = False) -> None:
        """Saves the tensors and frees their GPU memory. With discard, they wake as zeros."""
        _change(self, None, discard)

    def wake(self) -> None:
        """Brings the tensors back. If the GPU has no room, it raises OSError and holds nothing."""
        _change(None, self, False)

    def swap(self, other: SleepGroup, *, discard: bool = False) -> None:
        """Puts this group to sleep while it wakes the other. A GPU needs room only for one."""
        if not isinstance(other, SleepGroup):
            raise TypeError(f"a group swaps with another SleepGroup, not {type(other).__name__}")
        _change(self, other, discard)

    def drop_copy(self) -> None:
        """Frees the host's copy that keep_copy has kept."""
        _core.sleep_group_drop_copy(self._slot)

    def _prepare_to_sleep(self) -> None:
        if self._pools.blocks:
            raise RuntimeError(f"the group {self.name!r} cannot sleep while a with block is open")
        # What PyTorch has cached of tensors that are gone is not worth saving.
        self._pools.free_cache()
        self._guard.begin(self._pools.graphs, self._has_been_entered)
        self._has_been_entered = False


def _change(to_sleep: SleepGroup | None, to_wake: SleepGroup | None, discard: bool) -> None:
    if is_capturing():
        raise RuntimeError("a group cannot sleep or wake while a CUDA graph is being captured")
    groups = sorted(filter(None, (to_sleep, to_wake)), key=id)
    out, into = (group._slot if group else -1 for group in (to_sleep, to_wake))
    arguments = out, into, discard, bool(to_wake and to_wake.keep_copy)
    with contextlib.ExitStack() as stack:
        for group in groups:
            stack.enter_context(group._lock)
        try:
            has_emptied_cache = to_sleep is not None and not to_sleep.is_asleep
            if to_sleep and has_emptied_cache:
                to_sleep._prepare_to_sleep()
            try:
                _core.sleep_group_change(*arguments)
            except OSError as error:
                if error.errno != errno.ENOMEM or has_emptied_cache:
                    raise
                # PyTorch's cache may have grown into the room meanwhile.
                torch.cuda.empty_cache()
                _core.sleep_group_change(*arguments)
        finally:
            for group in groups:
                if not group.is_asleep:
                    group._guard.end()
