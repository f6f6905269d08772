# SPDX-License-Identifier: MIT
"""Moves each tensor of a model to where offload() wants it: into a region, or to the device."""

from __future__ import annotations

import os
import resource
from functools import partial

import torch
from torch import nn

from .._arguments import GIB, PathLike
from .._device import process
from ._files import Watch
from ._form import Form
from ._items import Item
from ._load import read_shards
from ._move import copy_all
from ._pager import Home, Pager
from ._scratch import Scratch
from ._shards import Shard, Stored
from ._tensors import ALIGNMENT, CPU, aligned
from ._undo import Undo
from ._weight import Weight

# The model's own memory is freed a region at a time.
_REGION_MOST = GIB
# A file that streams takes two descriptors, and the program is left with that many.
_SPARE_DESCRIPTORS = 32


def _page_from_host(pager: Pager, items: list[Item], undo: Undo) -> None:
    runs: list[list[Item]] = []
    end = _REGION_MOST
    for item in items:
        if end + item.nbytes > _REGION_MOST:
            runs.append([])
            end = 0
        runs[-1].append(item)
        end += aligned(item.nbytes)
    for run in runs:
        for item, home in zip(run, pager.store([item.tensor for item in run])):
            form = Form.dense(item.tensor)
            undo.release(item.tensor, partial(_read_back, home, form))
            item.put(item.kind.over(home, form))


def _read_back(home: Home, form: Form) -> torch.Tensor:
    value = torch.empty_strided(form.shape, form.strides, dtype=form.dtype, device=CPU)
    home.read_into(value.data_ptr(), 0, home.nbytes)
    return value


def _page_from_file(
    pager: Pager, shard: Shard, items: list[tuple[Stored, Item]], flags: int
) -> None:
    """One region, or another from each weight that would not be aligned in that."""
    runs: list[list[tuple[Stored, Item]]] = []
    start = 0
    for stored, item in sorted(items, key=lambda pair: pair[0][1].offset):
        if not runs or (stored[1].offset - start) % ALIGNMENT:
            runs.append([])
            start = stored[1].offset
        runs[-1].append((stored, item))
    watch = Watch(shard.files, shard.files[process.context])
    for run in runs:
        start = run[0][0][1].offset
        end = max(entry.offset + entry.nbytes for (_, entry), _ in run)
        region = pager.open(watch.file, start, end - start, flags)
        for stored, item in run:
            home = Home(pager, region, stored[1].offset - start, item.nbytes, stored, watch)
            item.put(item.kind.over(home, Form.of(item.form())))


def _by_shard(items: list[Item]) -> list[tuple[Shard, list[tuple[Stored, Item]]]]:
    shards: dict[int, tuple[Shard, list[tuple[Stored, Item]]]] = {}
    for item in items:
        if item.stored:
            shard = item.stored[0]
            shards.setdefault(id(shard.files), (shard, []))[1].append((item.stored, item))
    return list(shards.values())


def _fetch_staying(items: list[Item], device: torch.device) -> list[torch.Tensor]:
    # Two shards may have the same name.
    parts = [
        Shard(shard.files, [entry._replace(name=str(id(item))) for (_, entry), item in own])
        for shard, own in _by_shard(items)
    ]
    read = read_shards(parts, device, False)
    plain = [item for item in items if not item.stored and not isinstance(item.tensor, Weight)]
    copies = dict(zip(plain, copy_all([item.tensor for item in plain], device)))
    copies.update((item, read[str(id(item))]) for item in items if item.stored)
    return [copies[i] if i in copies else i.tensor.copy_to(device) for i in items]  # type: ignore[attr-defined]


def is_placed(item: Item, device: torch.device) -> bool:
    return not item.stored and not isinstance(item.tensor, Weight) and item.tensor.device == device


def _is_paged_by(tensor: torch.Tensor, pager: Pager) -> bool:
    return isinstance(tensor, Weight) and tensor._home.pager is pager


def _where_stored(item: Item) -> Stored | None:
    """Of a weight that another pager reads from a file."""
    weight = item.tensor
    if not isinstance(weight, Weight) or not weight._home.stored:
        return None
    stored: Stored = weight._home.stored
    is_whole = (stored[1].shape, stored[1].dtype) == (weight.shape, weight.dtype)
    return stored if is_whole and weight.is_contiguous() else None


def _cannot_stream(items: list[Item]) -> list[Item]:
    """torch.save() empties a file before it reads the weights, and only so many can be open."""
    shards = _by_shard(items)
    closed = [own for shard, own in shards if not shard.files.pickle and not shard.files]
    unfit = [own for shard, own in shards if shard.files.pickle]
    if closed:
        free = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - len(os.listdir("/proc/self/fd"))
        unfit += closed[max(free - _SPARE_DESCRIPTORS, 0) // 2 :]
    return [item for own in unfit for _, item in own]


def leave_unfit_files(items: list[Item], host_budget: int, folder: PathLike | None) -> None:
    """Weights that cannot stream from their files go to host memory, or else to a scratch file."""
    leaving = _cannot_stream(items)
    if leaving and sum(item.nbytes for item in items) > host_budget:
        scratch = Scratch(folder)
        for item in leaving:
            item.stored = scratch.write(*_fetch_staying([item], CPU))
    elif leaving:
        for item, value in zip(leaving, _fetch_staying(leaving, CPU)):
            item.stored, item.parts = None, {}
            item.put(value)


def page(pager: Pager, items: list[Item], undo: Undo) -> None:
    """Puts stand-ins into the model, for those that the pager does not have already."""
    moving = [item for item in items if item.stored or not _is_paged_by(item.tensor, pager)]
    for item in moving:
        item.stored = item.stored or _where_stored(item)
    _page_from_host(pager, [item for item in moving if not item.stored], undo)
    in_files = [home.stored[1] for home in pager.homes if home.stored]
    flags = pager.flags_for_files(in_files + [item.stored[1] for item in moving if item.stored])
    for shard, own in _by_shard(moving):
        _page_from_file(pager, shard, own, flags)


def place(items: list[Item], device: torch.device, undo: Undo) -> None:
    """Makes them ordinary tensors on the device."""
    moving = [item for item in items if not is_placed(item, device)]
    for item, copy in zip(moving, _fetch_staying(moving, device)):
        if type(item.tensor) is nn.Parameter and not item.stored:
            undo.move(item.tensor, copy)
        else:
            item.put(copy)
