# SPDX-License-Identifier: MIT
"""Gives the lazy weights of loaded models their place: on the device, or under a budget."""

from __future__ import annotations

import functools

import torch
from torch import nn

from .._arguments import KIB, PathLike, SizeLike, size
from ._items import Item
from ._lazy import Lazy, read, uncached
from ._move import to
from ._offload import auto_budget, default_host_budget, offload_stored
from ._scratch import Scratch
from ._shards import Stored
from ._tensors import CPU, is_plain

# Smaller weights stay in memory, since together they are a tiny part of a model.
_FILE_FROM = 64 * KIB


def _items(models: list[nn.Module]) -> list[Item]:
    """Lists only tensors and places, so it takes any model, also one that cannot be offloaded."""
    items: dict[int, Item] = {}
    for module in (each for model in models for each in model.modules()):
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None:
                items.setdefault(id(tensor), Item(tensor)).places.append((module, name))
    return list(items.values())


def _read_lazy(items: list[Item], device: torch.device) -> None:
    lazy = {item: item.tensor for item in items if isinstance(item.tensor, Lazy)}
    for item, copy in zip(lazy, read(list(lazy.values()), device)):
        item.put(copy)


def read_in_place(models: list[nn.Module]) -> None:
    """Reads each lazy weight to the device that the model's library has chosen for it."""
    items = _items(models)
    for device in {item.tensor.device for item in items if isinstance(item.tensor, Lazy)}:
        _read_lazy([item for item in items if item.tensor.device == device], device)


def _is_worth_a_file(tensor: torch.Tensor) -> bool:
    is_simple = isinstance(tensor, Lazy) or (is_plain(tensor) and tensor.is_cpu)
    return is_simple and tensor.nbytes >= _FILE_FROM and tensor.is_contiguous()


class Placement:
    """Where the weights of one call go. Its arguments are checked before anything is loaded."""

    def __init__(
        self,
        device: torch.device,
        budget: SizeLike | None,
        host_budget: SizeLike | None,
        folder: PathLike | None,
    ) -> None:
        self.device, self.has_budget, self._folder = device, budget is not None, folder
        is_auto = str(budget).strip().lower() == "auto"
        self._budget = None if budget is None or is_auto else size(budget, "the budget")
        self._host_budget = 0
        if self.has_budget:
            given = default_host_budget() if host_budget is None else host_budget
            self._host_budget = size(given, "host_budget")
        self._in_host = 0

    @functools.cached_property
    def _scratch(self) -> Scratch:
        return Scratch(self._folder)

    def keep_within_host_budget(self, weight: nn.Parameter) -> torch.Tensor:
        """Takes each weight that was really loaded, and returns a lazy one past the host budget."""
        if isinstance(weight, Lazy) or not _is_worth_a_file(weight):
            return weight
        self._in_host += weight.nbytes
        if self._in_host <= self._host_budget:
            return weight
        item = Item(weight)
        item.put(Lazy.of(self._scratch.write(weight)))
        return item.tensor

    def place(self, models: list[nn.Module]) -> None:
        items = _items(models)
        nbytes = sum(item.tensor.nbytes for item in items)
        if self.has_budget and (self._budget is not None or nbytes > auto_budget(self.device)):
            stored = self._leave_in_files(items, nbytes > self._host_budget)
            # The items would keep each weight in memory after offloading has copied it.
            del items
            budget = "auto" if self._budget is None else self._budget
            offload_stored(
                models,
                budget,
                self.device,
                stored=stored,
                host_budget=self._host_budget,
                folder=self._folder,
            )
            return
        _read_lazy(items, self.device)
        rest = [item for item in items if item.tensor.device != self.device]
        # A model's to() takes milliseconds, and often only a few computed buffers are left.
        if all(type(item.tensor) is torch.Tensor for item in rest):
            for item, copy in zip(rest, to([item.tensor for item in rest], self.device)):
                item.put(copy)
        else:
            to(models, self.device)

    def _leave_in_files(self, items: list[Item], is_host_short: bool) -> dict[int, Stored]:
        """Afterwards each weight is an ordinary tensor, or has no data and is in the result."""
        stored: dict[int, Stored] = {}
        for item in items:
            tensor = item.tensor
            where = tensor.stored() if isinstance(tensor, Lazy) else None
            if not where and is_host_short and _is_worth_a_file(tensor):
                where = self._scratch.write(uncached(tensor))
            if where:
                item.put(where[1].form())
                stored[id(item.tensor)] = where
        _read_lazy(items, CPU)
        return stored
