# SPDX-License-Identifier: MIT
"""Which pool each thread allocates from. A model of PyTorch's rules stands in for two GPUs."""

from __future__ import annotations

import collections
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from gputopo.torch import SleepGroup, _sleep_pools  # noqa: E402


class Allocator:
    """It has the functions of torch._C that the pools call."""

    def __init__(self):
        self.device, self.owners, self.uses, self.routes = 0, {}, collections.Counter(), {}

    def __getattr__(self, name):
        return getattr(torch._C, name)

    def _cuda_maybeExchangeDevice(self, device):
        before, self.device = self.device, device
        return before

    def new_pool(self, allocate):
        key = self.device, (0, len(self.owners) + 1)
        self.owners[key], self.uses[key] = allocate, 1
        return SimpleNamespace(id=key[1])

    def _cuda_beginAllocateCurrentThreadToPool(self, *key):
        assert self.uses[key] > 0
        assert key not in self.routes
        self.uses[key] += 1
        self.routes[key] = threading.get_ident()

    def _cuda_endAllocateToPool(self, *key):
        del self.routes[key]

    def _cuda_releasePool(self, *key):
        assert self.uses[key] > 0
        self.uses[key] -= 1

    def pool(self, device=1):
        """The pool that this thread would allocate from, of which there may only be one."""
        mine = threading.get_ident()
        (key,) = [k for k, by in self.routes.items() if (k[0], by) == (device, mine)] or [None]
        return key

    def is_in(self, group):
        return self.owners.get(self.pool()) == group._allocator[0]


@pytest.fixture
def allocator(monkeypatch):
    model = Allocator()
    monkeypatch.setattr(_sleep_pools, "_C", model)
    monkeypatch.setattr(_sleep_pools, "_allocator", lambda allocate, _: allocate)
    monkeypatch.setattr(_sleep_pools, "_devices", lambda: range(2))
    monkeypatch.setattr(_sleep_pools, "_make_workspaces", lambda: None)
    monkeypatch.setattr(torch.cuda, "MemPool", model.new_pool)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: model.device)
    yield model
    assert (model.routes, model.device) == ({}, 0)
    assert not any(model.uses.values())


def test_the_innermost_block_counts_even_if_they_end_out_of_order(allocator):
    outer, inner = SleepGroup("outer"), SleepGroup("inner")
    with outer:
        first = allocator.pool()
        with inner:
            assert allocator.is_in(inner)
            with outer:
                assert allocator.is_in(outer)
            assert allocator.is_in(inner)
        assert allocator.pool() == first
    outer.__enter__()
    inner.__enter__()
    outer.__exit__(None, None, None)
    assert allocator.is_in(inner)
    inner.__exit__(None, None, None)
    assert torch._C._is_multithreading_enabled()
    outer.sleep()
    inner.sleep()


def test_only_threads_that_a_block_starts_are_in_it_until_it_ends(allocator):
    group = SleepGroup("weights")
    with ThreadPoolExecutor(1) as earlier, ThreadPoolExecutor(1) as later:
        earlier.submit(int).result()
        with group:
            answers = [each.submit(allocator.is_in, group).result() for each in (earlier, later)]
            assert answers == [False, True]
            assert allocator.is_in(group)
        assert later.submit(allocator.pool).result() is None
    group.sleep()


def test_a_capture_gets_a_pool_of_its_own(allocator):
    class Graph:
        def capture_begin(self, pool=None, capture_error_mode="global"):
            self.key = 0, pool
            allocator._cuda_beginAllocateCurrentThreadToPool(*self.key)

        def capture_end(self):
            allocator._cuda_endAllocateToPool(*self.key)

    _sleep_pools._wrap(Graph, "capture_begin", _sleep_pools._capture_begin)
    _sleep_pools._wrap(Graph, "capture_end", _sleep_pools._capture_end)
    group, graph = SleepGroup("model"), Graph()
    with group:
        ordinary = allocator.pool(0)
        graph.capture_begin(capture_error_mode="relaxed")
        assert allocator.pool(0) == graph.key != ordinary
        assert allocator.owners[graph.key] == group._allocator[0]
        graph.capture_end()
        assert allocator.pool(0) == ordinary
    group.sleep()
    with pytest.raises(RuntimeError, match="this graph needs the group 'model'"):
        graph.replay()
    allocator._cuda_releasePool(*graph.key)
