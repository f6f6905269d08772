# SPDX-License-Identifier: MIT
"""Shares out a budget among the tensors of models, and undoes that."""

from __future__ import annotations

import contextlib
import errno
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import torch
from torch import nn

from .._arguments import GIB, MIB, PathLike, SizeLike, size, size_text
from .._core import PACKED
from .._device import DeviceLike, limits, process
from ._guard import guard
from ._items import Identities, Item, check_item, list_items
from ._matching import match
from ._move import to
from ._pager import Home, Pager, chunk_for
from ._paging import is_placed, leave_unfit_files, page, place
from ._shards import Checkpoint, Stored, open_shards
from ._tensors import CPU, aligned, await_downloads, torch_device
from ._ties import Ties
from ._undo import Undo
from ._weight import Weight

# A module, a list, tuple or dict of modules, or a pipeline that has them as its components.
Models = TypeVar("Models")

# Small weights stay ordinary tensors, within that share of the budget.
_SMALL, _SMALL_SHARE = MIB, 32
# The library packs no more than 30000 chunks, and small ones do not fill the link.
_CHUNKS_MOST, _EXPERTS_CHUNK_LEAST = 12000, 4 * MIB
# An automatic budget leaves that part of the free memory for activations, and at least that much.
_SPARE_PART, _SPARE_LEAST = 4, GIB


class _Request(NamedTuple):
    models: list[nn.Module]
    budget: SizeLike
    device: torch.device
    host_budget: int | None
    flags: int
    folder: PathLike | None = None


def models_of(given: Any) -> list[nn.Module]:
    if isinstance(given, nn.Module):
        return [given]
    if hasattr(given, "components"):
        return [each for each in given.components.values() if isinstance(each, nn.Module)]
    models = list(given.values()) if isinstance(given, Mapping) else given
    if isinstance(models, (list, tuple)) and all(isinstance(each, nn.Module) for each in models):
        return list(models)
    raise TypeError(
        f"give a torch.nn.Module, a list of them or a pipeline, and not a {type(given).__name__}"
    )


def leaves_of(items: list[Item]) -> list[Item]:
    return [leaf for item in items for leaf in item.leaves()]


def homes_of(leaves: list[Item]) -> set[Home]:
    return {leaf.tensor._home for leaf in leaves if isinstance(leaf.tensor, Weight)}


def _free_memory(device: torch.device) -> int:
    if device.type == "cpu":
        return limits("cpu")["pinned"].available
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def auto_budget(device: torch.device, taken: int = 0) -> int:
    """The device's free memory and what the model has taken of it, less room for activations."""
    # On the CPU the packed weights need room beside the budget.
    free = _free_memory(device) + taken if device.type == "cuda" else default_host_budget() + taken
    return max(free - max(free // _SPARE_PART, _SPARE_LEAST), free // 2)


def default_host_budget() -> int:
    return _free_memory(CPU) // 2


def _choose_staying(leaves: list[Item], budget: int) -> set[Item]:
    if sum(aligned(item.nbytes) for item in leaves) <= budget:
        return set(leaves)
    staying = {item for item in leaves if item.must_stay or not item.nbytes}
    # These are adapters, if the rest is frozen.
    trained = {item for item in leaves if item.tensor.requires_grad}
    if sum(aligned(item.nbytes) for item in trained) <= budget // 2:
        staying |= trained
    room = budget // _SMALL_SHARE
    for item in sorted(leaves, key=lambda item: item.nbytes):
        if item not in staying and item.nbytes < _SMALL:
            room -= aligned(item.nbytes)
            if room >= 0:
                staying.add(item)
    return staying


def _check_budget(budget: int, taken: int, paged: list[Item], chunk: int) -> None:
    # Tables, and experts that are stacked in three dimensions, may be used a few rows at a time.
    whole = [item for item in paged if item.tensor.ndim != 3 and not item.is_table]
    largest = max(whole, key=lambda item: item.nbytes, default=None)
    least = taken + (-(-largest.nbytes // chunk) + 1 if largest else 2 * bool(paged)) * chunk
    if budget < least:
        raise OSError(
            errno.ENOSPC,
            f"a budget of {size_text(budget)} is too small: the model needs {size_text(least)} for "
            f"its buffers and small weights" + (f", and {largest.names[0]}" if largest else ""),
        )


def _largest_chunk(paged: list[Item]) -> int:
    """Whole chunks move, so in a model of mostly experts they are about as large as one."""
    stacks, total = [i for i in paged if i.tensor.ndim == 3], sum(item.nbytes for item in paged)
    if sum(item.nbytes for item in stacks) <= total // 2:
        return GIB
    experts = sum(len(item.tensor) for item in stacks)
    return max(total // min(experts, _CHUNKS_MOST), _EXPERTS_CHUNK_LEAST)


def _choose_pager(
    request: _Request, homes: set[Home], chunk: int, host_budget: int | None
) -> Pager:
    """The weights stay where they are if their pager suits the new budget, and has no others."""
    for pager in {home.pager for home in homes}:
        settings = pager.torch_device, pager.flags, pager.host_budget
        is_alike = settings == (request.device, request.flags, host_budget)
        if is_alike and chunk // 4 <= pager.chunk <= chunk and homes.issuperset(pager.homes):
            return pager
    return Pager(request.device, chunk, request.flags)


def _read_budget(request: _Request, leaves: list[Item], pagers: set[Pager]) -> int:
    if not (isinstance(request.budget, str) and request.budget.strip().lower() == "auto"):
        return size(request.budget, "the budget")
    for pager in pagers:
        pager.vacate()
    taken = sum(leaf.nbytes for leaf in leaves if is_placed(leaf, request.device))
    return auto_budget(request.device, taken)


def _offload(
    request: _Request, items: list[Item], undo: Undo, stack: contextlib.ExitStack
) -> Identities:
    device, leaves = request.device, leaves_of(items)
    for leaf in leaves:
        check_item(leaf)
    homes, ties = homes_of(leaves), Ties(leaves)
    for first, second in ties.overlaps:
        raise ValueError(
            f"{first.names[0]} and {second.names[0]} share memory, but neither is a part of the "
            "other in its dtype, so offload() would untie them; give one of them a clone()"
        )
    leaves = [leaf for leaf in leaves if leaf not in ties.views]
    pagers = {home.pager for home in homes}
    budget = _read_budget(request, leaves, pagers)
    host_budget = request.host_budget
    if host_budget is None:
        host_budget = max(filter(None, (each.host_budget for each in pagers)), default=None)
    stays = _choose_staying(leaves, budget)
    paged = [leaf for leaf in leaves if leaf not in stays]
    taken = sum(aligned(leaf.nbytes) for leaf in stays)
    chunk = chunk_for(min(budget - taken, host_budget or budget), _largest_chunk(paged))
    pager = _choose_pager(request, homes, chunk, host_budget)
    _check_budget(budget, taken, paged, pager.chunk)
    # What would stay on the device would keep the pool from giving back the memory around it.
    for old in pagers:
        old.vacate()
    stack.callback(pager.set_budgets, pager.budget, pager.room, pager.host_budget)
    pager.set_budgets(budget, budget - taken, host_budget)
    undo.remember(items)
    identities = Identities(items)
    await_downloads(leaf.tensor for leaf in leaves if not isinstance(leaf.tensor, Weight))
    if any(leaf.stored for leaf in paged):
        leave_unfit_files(paged, host_budget or default_host_budget(), request.folder)
    page(pager, paged, undo)
    place([leaf for leaf in leaves if leaf in stays], device, undo)
    ties.restore()
    for item in items:
        item.assemble()
    if paged:
        pager.models.update(request.models)
        # PyTorch would keep the memory of weights that were on the GPU.
        torch.cuda.empty_cache()
        pager.start()
    for model in request.models:
        guard(model)
    stack.pop_all()
    return identities


def _offload_or_undo(request: _Request, find_items: Callable[[], list[Item]]) -> None:
    undo = Undo(request.models)
    try:
        with contextlib.ExitStack() as stack, torch.inference_mode(False), torch.no_grad():
            identities = _offload(request, find_items(), undo, stack)
    except BaseException as error:
        # The frames of the traceback would keep the regions and the device's memory alive.
        traceback.clear_frames(error.__traceback__)
        undo.run()
        raise
    # Until here the old parameters were as they had been, so that a failure could put them back.
    del undo
    if identities.restore():
        # Whoever held the old parameters has kept their memory until now.
        torch.cuda.empty_cache()


def offload_stored(
    models: list[nn.Module],
    budget: SizeLike,
    device: torch.device,
    *,
    stored: dict[int, Stored],
    host_budget: int,
    folder: PathLike | None,
) -> None:
    """As offload(), for a loader that knows where each tensor is in its files, by its id()."""

    def find_items() -> list[Item]:
        items = list_items(*models)
        for item in items:
            item.stored = stored.get(id(item.tensor))
        return items

    _offload_or_undo(_Request(models, budget, device, host_budget, PACKED, folder), find_items)


def offload(
    model: Models,
    budget: SizeLike,
    device: DeviceLike = None,
    *,
    checkpoint: Checkpoint | None = None,
    host_budget: SizeLike | None = None,
    ignore: Iterable[str] = (),
    packed: bool = True,
) -> Models:
    """Changes a model in place, to run with that much device memory for its weights.

    The budget may be "auto". A list of models, or a pipeline's, share it. A model that is offloaded
    already gets the new budget. A failure leaves the model as it was.

    The weights are kept in pinned host memory, packed without loss. With a checkpoint, as
    load_file() takes it, they are those in its files, of which at most host_budget is kept in host
    memory. Tensors that only the checkpoint has, and buffers that only the model has, are refused
    unless they are known to be harmless or match a shell pattern in ignore.
    """
    models = models_of(model)
    if checkpoint is not None and len(models) != 1:
        raise ValueError("a checkpoint is of one model; offload each from its own, and then all")
    homes = homes_of(leaves_of(list_items(*models)))
    has_files = checkpoint is not None or any(h.stored or h.pager.host_budget for h in homes)
    if host_budget is not None and not has_files:
        raise ValueError("a host_budget needs a checkpoint, from which the rest can be read")
    if device is None and homes:
        device = homes.pop().pager.torch_device
    most = None if host_budget is None else size(host_budget, "host_budget")

    def find_items() -> list[Item]:
        items = list_items(*models)
        if checkpoint is None:
            return items
        return match(models[0], items, open_shards(checkpoint, process.context), ignore)

    _offload_or_undo(
        _Request(models, budget, torch_device(device), most, PACKED * packed), find_items
    )
    return model


def undo_offload(model: Models, device: DeviceLike = "cpu") -> Models:
    """Gives a model ordinary tensors again, all on that device, with their present values.

    After a failure the model still has every weight, and the call can be repeated.
    """
    models, target = models_of(model), torch_device(device)
    items = list_items(*models)
    for pager in {home.pager for home in homes_of(leaves_of(items))}:
        pager.vacate()
    with contextlib.ExitStack() as stack, torch.inference_mode(False), torch.no_grad():
        stack.callback(Identities(items).restore)
        ties = Ties([leaf for leaf in leaves_of(items) if isinstance(leaf.tensor, Weight)])
        stack.callback(ties.restore)
        for item in items:
            for leaf in item.leaves():
                if isinstance(leaf.tensor, Weight) and (leaf is not item or leaf not in ties.views):
                    leaf.put(leaf.tensor.copy_to(target))
                elif leaf is not item:
                    leaf.put(leaf.tensor.to(target))
            item.assemble()
    for each in models:
        guard(each)
        to(each, target)
    return model


@contextlib.contextmanager
def empty_weights() -> Iterator[None]:
    """Modules that this thread builds meanwhile have real buffers, and parameters without data."""
    thread = threading.get_ident()

    def empty(module: nn.Module, name: str, parameter: nn.Parameter) -> Any:
        if threading.get_ident() != thread or type(parameter) is not nn.Parameter:
            return None
        if parameter.is_meta:
            return None
        return nn.Parameter(parameter.to("meta"), parameter.requires_grad)

    with nn.modules.module.register_module_parameter_registration_hook(empty):
        yield
