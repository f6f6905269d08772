# SPDX-License-Identifier: MIT
"""Copies a state_dict for torch.distributed.checkpoint.async_save()."""

from __future__ import annotations

import copy
import dataclasses
import weakref
from typing import Any

import numpy as np
import torch

from ..._arguments import Array, SizeLike, size
from ..._pinned import pinned_empty
from .._tensors import aligned, await_downloads, base_of, is_plain, keep_alive, transfer
from .boxes import is_dtensor
from .nest import leaves_of
from .spare import spare_memory


def _inner_tensors(value: Any) -> list[Any]:
    if not isinstance(value, torch.Tensor):
        return []
    if hasattr(value, "local_shards"):
        return [shard.tensor for shard in value.local_shards()]
    return [value._local_tensor if is_dtensor(value) else value]  # type: ignore[attr-defined]


def _rewrap(value: Any, copies: dict[int, Any]) -> Any:
    """A sharded tensor like this one, over the copies of its shards."""
    if is_dtensor(value):
        return type(value)(copies[id(value._local_tensor)], value._spec, requires_grad=False)
    new = torch.Tensor._make_wrapper_subclass(type(value), value.size(), dtype=value.dtype)
    shards = [dataclasses.replace(each) for each in value.local_shards()]
    for shard in shards:
        shard.tensor = copies[id(shard.tensor)]
    vars(new).update(vars(value), _local_shards=shards)
    return new


class Stager:
    """For async_save(async_stager=...), with any writer. The copy is made when stage() returns.

    It uses spare device memory, and then pinned memory, which it keeps for the next save.
    """

    _synchronize_after_execute = should_synchronize_after_execute = False

    def __init__(self, *, device_budget: SizeLike | None = None) -> None:
        self._budget = None if device_budget is None else size(device_budget, "device_budget")
        self._block: Array | None = None
        self._lent: Any = lambda: None

    def _lend(self, nbytes: int, index: int) -> Array:
        if self._block is None or self._block.nbytes < nbytes or self._lent() is not None:
            self._block = None
            self._block = pinned_empty(nbytes, np.uint8, device="cpu" if index < 0 else index)
        # The copies keep this view alive, and so it tells whether a save still has them.
        view = self._block[:nbytes]
        self._lent = weakref.ref(view)
        return view

    def _copy_on_devices(self, tensors: list[torch.Tensor]) -> dict[int, Any]:
        gpus = {tensor.get_device() for tensor in tensors if tensor.is_cuda}
        room = {each: spare_memory(each) if self._budget is None else self._budget for each in gpus}
        copies = {}
        for tensor in tensors:
            if tensor.nbytes <= room.get(index := tensor.get_device(), -1):
                room[index] -= tensor.nbytes
                try:
                    copies[id(tensor)] = tensor.clone(memory_format=torch.contiguous_format)
                except torch.cuda.OutOfMemoryError:
                    room[index] = -1
        # The writer's thread has another current stream.
        for index in gpus:
            torch.cuda.current_stream(index).synchronize()
        return copies

    def _copy_to_host(self, tensors: list[torch.Tensor]) -> dict[int, Any]:
        copies: dict[int, Any] = {}
        places = [tensor.get_device() for tensor in tensors]

        def segments() -> Any:
            block, offset = self._lend(sum(aligned(t.nbytes) for t in tensors), max(places)), 0
            for tensor, place in zip(tensors, places):
                new = torch.frombuffer(
                    block, dtype=tensor.dtype, count=tensor.numel(), offset=offset
                )
                copies[id(tensor)] = new.view(tensor.shape)
                packed, offset = tensor.contiguous(), offset + aligned(new.nbytes)
                owners = keep_alive(packed, packed.data_ptr(), new.nbytes), new
                yield None, new.data_ptr(), base_of(place), packed.data_ptr(), new.nbytes, owners

        if tensors:
            await_downloads(tensors)
            transfer(segments(), places)
        return copies

    def stage(self, state_dict: dict[str, Any], **options: Any) -> dict[str, Any]:
        leaves = list(leaves_of(state_dict))
        inner = {id(each): each for leaf in leaves for each in _inner_tensors(leaf)}
        plain = [each for each in inner.values() if is_plain(each) and each.numel()]
        with torch.no_grad():
            copies = self._copy_on_devices(plain)
            copies |= self._copy_to_host([each for each in plain if id(each) not in copies])
            copies |= {key: each.clone() for key, each in inner.items() if key not in copies}
        for leaf in leaves:
            if isinstance(leaf, torch.Tensor) and id(leaf) not in copies:
                copies[id(leaf)] = _rewrap(leaf, copies)
        return copy.deepcopy(state_dict, copies)

    def synchronize_staging(self) -> None:
        """There is nothing to wait for."""

    def close(self) -> None:
        self._block = None
