# SPDX-License-Identifier: MIT
"""Sends the CUDA allocations of a with block to PyTorch's memory pools over a group's allocator."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ._sleep_guard import swap_tensors
from ._tensors import is_capturing

_C: Any = torch._C
PoolId = tuple[int, int]


def _immortal(value: Any) -> Any:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


@functools.cache
def _allocator(allocate: int, free: int) -> Any:
    """Tensors may need it until the process ends, and some versions of PyTorch do not own it."""
    return _immortal(_C._cuda_customAllocator(allocate, free))


def _devices() -> range:
    return range(torch.cuda.device_count())


class Pools:
    """A group's pools. PyTorch lets one thread use a pool at a time, so it may have several."""

    def __init__(self, allocate: int, free: int) -> None:
        self._functions = allocate, free
        self._idle: list[list[PoolId]] = []  # Each has a pool for every device.
        self.blocks: set[Block] = set()
        self.graphs: weakref.WeakSet[Any] = weakref.WeakSet()

    def new(self, device: int) -> PoolId:
        """The caller ends it with _cuda_releasePool()."""
        # Unlike torch.cuda.device(), this makes no context on a GPU that is not in use.
        before = _C._cuda_maybeExchangeDevice(device)
        try:
            # A MemPool's destructor aborts the process if any other pool is in use just then.
            pool: PoolId = _immortal(torch.cuda.MemPool(_allocator(*self._functions))).id
        finally:
            _C._cuda_maybeExchangeDevice(before)
        return pool

    def take(self) -> list[PoolId]:
        try:
            return self._idle.pop()
        except IndexError:
            return [self.new(device) for device in _devices()]

    def give_back(self, pools: list[PoolId]) -> None:
        self._idle.append(pools)

    def release_idle(self) -> None:
        """After this, torch.cuda.empty_cache() frees what they hold and no tensor uses."""
        with contextlib.suppress(IndexError):
            while True:
                for device, pool in enumerate(self._idle.pop()):
                    _C._cuda_releasePool(device, pool)

    def free_cache(self) -> None:
        self.release_idle()
        torch.cuda.empty_cache()


class Block:
    """One with block. The threads that are started inside it are inside it too, until it ends."""

    def __init__(self, group: object, pools: Pools) -> None:
        self.group, self.pools = group, pools
        self.is_open = True
        self._lock = threading.RLock()
        self._routes: dict[int, list[PoolId]] = {}  # by thread

    def route(self) -> None:
        """Sends this thread's allocations to the group."""
        with self._lock:
            if self.is_open and threading.get_ident() not in self._routes:
                pools = self._routes[threading.get_ident()] = self.pools.take()
                for device, pool in enumerate(pools):
                    _C._cuda_beginAllocateCurrentThreadToPool(device, pool)

    def unroute(self, thread: int | None = None) -> None:
        with self._lock:
            pools = self._routes.pop(thread or threading.get_ident(), None)
            if pools is None:
                return
            for device, pool in enumerate(pools):
                _C._cuda_endAllocateToPool(device, pool)
                _C._cuda_releasePool(device, pool)
            self.pools.give_back(pools)

    def close(self) -> None:
        with self._lock:
            self.is_open = False
            for thread in list(self._routes):
                self.unroute(thread)
        self.pools.blocks.discard(self)


class _Thread(threading.local):
    """Only a thread's innermost block is routed, since PyTorch's versions nest differently."""

    def __init__(self) -> None:
        self.blocks: list[tuple[Block, bool]] = []  # with autograd's setting from before each

    @property
    def block(self) -> Block | None:
        return next((block for block, _ in reversed(self.blocks) if block.is_open), None)

    def suspend(self) -> None:
        if self.block:
            self.block.unroute()

    def resume(self) -> None:
        if self.block:
            self.block.route()


_thread = _Thread()


def _make_workspaces() -> None:
    """All matrix products on a stream share cuBLAS's workspace, so that must not be in a group."""
    in_use = [device for device in _devices() if _C._cuda_hasPrimaryContext(device)]
    for device in in_use or ([torch.cuda.current_device()] if _devices() else []):
        matrix = torch.zeros(16, 16, device=f"cuda:{device}", dtype=torch.float16)
        torch.addmm(matrix[0], matrix @ matrix, matrix)


def enter(group: object, pools: Pools, is_first: bool) -> None:
    _install_hooks()
    _thread.suspend()
    try:
        _make_workspaces()
        if is_first:
            # While a pool is in use, PyTorch would run out of memory rather than free its cache.
            pools.free_cache()
        block = Block(group, pools)
        block.route()
        pools.blocks.add(block)
        _thread.blocks.append((block, _C._is_multithreading_enabled()))
        # Gradients would otherwise be made by autograd's own threads.
        _C._set_multithreading_enabled(False)
    finally:
        _thread.resume()


def leave(group: object) -> None:
    """Generators and coroutines may leave their blocks in any order."""
    index = max(i for i, (block, _) in enumerate(_thread.blocks) if block.group is group)
    block, was_enabled = _thread.blocks.pop(index)
    block.close()
    if index < len(_thread.blocks):
        _thread.blocks[index] = _thread.blocks[index][0], was_enabled
    else:
        _C._set_multithreading_enabled(was_enabled)
    _thread.resume()


def _start(start: Callable[[Any], None], thread: Any) -> None:
    block, run = _thread.block, thread.run
    if block is None or is_capturing():
        return start(thread)

    def run_in_block() -> None:
        del thread.run
        _thread.blocks.append((block, True))
        block.route()
        try:
            run()
        finally:
            block.unroute()

    # A loader may have reserved a whole model in this thread's pool, which its threads cannot use.
    block.unroute()
    block.pools.free_cache()
    block.route()
    thread.run = run_in_block
    return start(thread)


def _capture_begin(
    begin: Callable[..., None], graph: Any, pool: Any = None, *a: Any, **k: Any
) -> None:
    """A graph needs a pool of its own, or later tensors would get the memory that it writes."""
    block = _thread.block
    if block is None:
        return begin(graph, pool, *a, **k)
    device = torch.cuda.current_device()
    block.unroute()
    own = block.pools.new(device) if pool is None else None
    try:
        _make_workspaces()
        begin(graph, own or pool, *a, **k)
    except BaseException:
        block.route()
        raise
    finally:
        if own:
            _C._cuda_releasePool(device, own)
    graph._gputopo_group = block.group  # whose allocator its pool has
    return block.pools.graphs.add(graph)


def _capture_end(end: Callable[[Any], None], graph: Any) -> None:
    try:
        end(graph)
    finally:
        _thread.resume()


def _wrap(owner: object, name: str, hook: Callable[..., None]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *a, **k: hook(original, *a, **k)))


_hooks: list[tuple[object, str, Callable[..., None]]] = [
    (threading.Thread, "start", _start),
    (torch.cuda.CUDAGraph, "capture_begin", _capture_begin),
    (torch.cuda.CUDAGraph, "capture_end", _capture_end),
    (torch.utils, "swap_tensors", swap_tensors),
]
_hooks_lock = threading.Lock()


def _install_hooks() -> None:
    """They change no result outside a block."""
    with _hooks_lock:
        while _hooks:
            _wrap(*_hooks.pop())
