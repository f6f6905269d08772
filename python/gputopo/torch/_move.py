# SPDX-License-Identifier: MIT
"""Moves modules, optimizers and nests of tensors between devices."""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn

from .._arguments import GIB, MIB
from .._device import DeviceLike
from .._transfer import Segment
from ._tensors import (
    CPU,
    advise_huge_pages,
    base_of,
    index_of_device,
    is_plain,
    keep_alive,
    named_device,
    torch_device,
    transfer,
)

Movable = TypeVar("Movable")

# With fewer bytes and fewer tensors than these, PyTorch's own copies are the quicker.
_LIBRARY_FROM_BYTES, _LIBRARY_FROM_UPLOADS, _LIBRARY_FROM_DOWNLOADS = 2 * MIB, 12, 4
_SURELY_SMALL = _LIBRARY_FROM_BYTES // torch.complex128.itemsize
# From here on, allocating takes long enough to be done beside the copy.
_LARGE = GIB // 2
_FREE_APART_FROM = 64 * MIB


def has_own_to(value: Any) -> bool:
    """A mapping may take any attribute for a key, so only its class is asked."""
    return callable(getattr(type(value) if isinstance(value, Mapping) else value, "to", None))


def _with_items(mapping: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    """A shallow copy of any other mapping might share the place where it keeps its items."""
    if not isinstance(mapping, (dict, collections.UserDict)):
        try:
            return type(mapping)(items)  # type: ignore[call-arg]
        except TypeError:
            return items
    try:
        result = copy.copy(mapping)
    except KeyError:
        # It took the name of a special method for a key.
        return type(mapping)(items)
    for key, item in items.items():
        result[key] = item
    if getattr(mapping, "__dict__", None) is mapping:
        object.__setattr__(result, "__dict__", result)
    return result


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Rebuilds sequences, mappings, dataclasses and namespaces around what the function gives.

    Whatever has a to() of its own is a leaf.
    """

    def each(items: Iterable[Any]) -> list[Any]:
        return [function(v) if type(v) is Tensor else map_leaves(function, v) for v in items]

    if type(value) is dict:
        return dict(zip(value, each(value.values())))
    if type(value) is list:
        return each(value)
    if has_own_to(value):
        return function(value)
    if isinstance(value, Mapping):
        return _with_items(value, dict(zip(value, each(value.values()))))
    if isinstance(value, (list, tuple)):
        return getattr(type(value), "_make", type(value))(each(value))
    if isinstance(value, collections.deque):
        return type(value)(each(value), value.maxlen)
    is_record = dataclasses.is_dataclass(value) and not isinstance(value, type)
    if is_record or isinstance(value, SimpleNamespace):
        fields = [field.name for field in dataclasses.fields(value)] if is_record else []
        names = dict.fromkeys([*fields, *getattr(value, "__dict__", ())])
        value = copy.copy(value)
        for name, item in zip(names, each([getattr(value, name) for name in names])):
            object.__setattr__(value, name, item)
        return value
    return function(value)


def _leaves_of(value: Any) -> list[Any]:
    leaves: list[Any] = []

    def note(leaf: Any) -> Any:
        leaves.append(leaf)
        return leaf

    map_leaves(note, value)
    return leaves


def copy_all(sources: list[Tensor], device: torch.device) -> list[Tensor]:
    """New copies of plain tensors, by the library, with the strides that Tensor.to() gives."""
    copies: list[Tensor] = []
    index, places = index_of_device(device), list(map(Tensor.get_device, sources))

    def segments() -> Iterator[Segment]:
        bases = {place: base_of(place) for place in {index, *places}}
        for source, place in zip(sources, places):
            new = torch.empty_like(source, device=device)
            copies.append(new)
            if not source.is_contiguous() and new.stride() != source.stride():
                source = torch.empty_like(source).copy_(source.detach())
            to, start, nbytes = new.data_ptr(), source.data_ptr(), new.nbytes
            if index < 0:
                advise_huge_pages(to, nbytes)
            yield bases[index], to, bases[place], start, nbytes, keep_alive(source, start, nbytes)

    is_large = sum([source.nbytes for source in sources]) >= _LARGE
    transfer(segments(), {index, *places}, starts_large=not is_large)
    return copies


def _copy_by_pytorch(sources: list[Tensor], device: torch.device) -> list[Tensor]:
    """Only the last upload waits for the stream, and so for the others too."""
    last, is_tracked = sources[-1], torch.is_grad_enabled()
    if device is CPU or not (last.is_cpu and last.layout is torch.strided and last.numel()):
        return [source.to(device) for source in sources]
    # The backward pass of a copy that does not block would not block either.
    copies = [
        t.to(device, non_blocking=t.is_cpu and not (is_tracked and t.requires_grad))
        for t in sources[:-1]
    ]
    copies.append(last.to(device))
    return copies


def _library_from(device: torch.device) -> int:
    return _LIBRARY_FROM_DOWNLOADS if device is CPU else _LIBRARY_FROM_UPLOADS


def _copy_quickest(sources: list[Tensor], device: torch.device) -> list[Tensor]:
    """Copies plain tensors that are on other devices."""
    if (
        len(sources) >= _library_from(device)
        or sum([source.nbytes for source in sources]) >= _LIBRARY_FROM_BYTES
    ):
        return copy_all(sources, device)
    return _copy_by_pytorch(sources, device) if sources else []


def move_few(value: Any, device: torch.device) -> Any:
    """Moves a small tensor, or a flat batch of a few, and returns None for any other value.

    Such a copy takes only microseconds, so even a closer look at the value would slow it down.
    """
    kind = type(value)
    if kind is Tensor:
        is_small = value.numel() * value.element_size() < _LIBRARY_FROM_BYTES
        return value.to(device) if is_small else None
    if kind not in (dict, list, tuple) or not 0 < len(value) < _library_from(device):
        return None
    parts, nbytes = list(value.values()) if kind is dict else value, 0
    for part in parts:
        if type(part) is not Tensor:
            return None
        nbytes += part.numel() * part.element_size()
    if nbytes >= _LIBRARY_FROM_BYTES:
        return None
    copies = _copy_by_pytorch(parts, device)
    return dict(zip(value, copies)) if kind is dict else kind(copies)


def _needs_copy(leaf: Any, index: int) -> bool:
    return is_plain(leaf) and leaf.get_device() != index and leaf.numel() > 0


def _drop(values: list[Any]) -> None:
    while values:
        values.pop()


def free_apart(values: list[Any], nbytes: int) -> None:
    """Empties the list on a thread. Unmapping small pages takes as long as sending them does."""
    if nbytes >= _FREE_APART_FROM:
        # Python starts no thread once it has begun to exit.
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=_drop, args=(values,), name="gputopo-free").start()


def _applies_as_usual(module: nn.Module) -> bool:
    """A module with an _apply() of its own may keep some of its tensors where they are."""
    is_usual = type(module)._apply in (nn.Module._apply, nn.RNNBase._apply)
    return is_usual and "_apply" not in vars(module)


def _gather(module: nn.Module, tensors: dict[int, Any]) -> None:
    for parameter in module._parameters.values():
        tensors[id(parameter)] = parameter
        if parameter is not None and parameter.grad is not None:
            tensors[id(parameter.grad)] = parameter.grad
    for buffer in module._buffers.values():
        tensors[id(buffer)] = buffer
    for child in module._modules.values():
        if child is not None and _applies_as_usual(child):
            _gather(child, tensors)


def _apply_move(module: nn.Module, device: torch.device) -> nn.Module:
    """Does what Module.to(device) does, but changes nothing until all the copies have arrived."""
    tensors: dict[int, Any] = {}
    _gather(module, tensors)
    index, is_tracked = index_of_device(device), torch.is_grad_enabled()
    sources = [
        each
        for each in tensors.values()
        # Autograd follows a buffer's copy, though not a parameter's.
        if _needs_copy(each, index)
        and not (is_tracked and each.requires_grad and type(each) is Tensor)
    ]
    with torch.no_grad():
        copies = dict(zip(map(id, sources), _copy_quickest(sources, device)))
    leaving = [each.detach() for each in sources if each.is_cpu and each.nbytes >= MIB]

    def move(tensor: Tensor) -> Tensor:
        new = copies.pop(id(tensor), None)
        return tensor.to(device) if new is None else new

    type(module)._apply(module, move)
    free_apart(leaving, sum([each.nbytes for each in leaving]))
    return module


def _only_moves(function: Callable[[Tensor], Tensor], device: torch.device) -> bool:
    """Whether it is the function that Module.to(device) gives to _apply()."""
    if getattr(function, "__qualname__", "") != "Module.to.<locals>.convert":
        return False
    samples = [
        torch.empty(0, 2, 2, 2, dtype=dtype, device=CPU) for dtype in (torch.half, torch.float)
    ]
    return all(
        (new.device, new.dtype, new.stride()) == (device, old.dtype, old.stride())
        for old, new in zip(samples, map(function, samples))
    )


def _move_module(module: nn.Module, device: torch.device, name: torch.device) -> Any:
    """A module's own to() runs, and where that comes to PyTorch's, the library does the copies."""
    if not _applies_as_usual(module):
        return module.to(name)
    if type(module).to is nn.Module.to and "to" not in vars(module):
        return _apply_move(module, device)

    def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
        del vars(module)["_apply"]
        if args or kwargs or not _only_moves(function, device):
            return module._apply(function, *args, **kwargs)
        return _apply_move(module, device)

    try:
        vars(module)["_apply"] = apply
        return module.to(name)
    finally:
        vars(module).pop("_apply", None)


def _move_optimizer(optimizer: torch.optim.Optimizer, name: torch.device) -> None:
    """As in load_state_dict(), a count of steps moves only where a kernel reads it."""
    places = [
        (state, key)
        for group in optimizer.param_groups
        for state in filter(None, map(optimizer.state.get, group["params"]))
        for key in state
        if key != "step" or group.get("capturable") or group.get("fused")
    ]
    for (state, key), new in zip(places, to([state[key] for state, key in places], name)):
        state[key] = new


def _move_leaf(leaf: Any, device: torch.device, name: torch.device) -> Any:
    moved = None
    if isinstance(leaf, nn.Module):
        moved = _move_module(leaf, device, name)
    elif has_own_to(leaf):
        moved = leaf.to(name)
    elif isinstance(leaf, torch.optim.Optimizer):
        _move_optimizer(leaf, name)
    return leaf if moved is None else moved


def _check_movable(value: Any) -> None:
    """Giving back an object whose tensors have stayed behind would look like success."""
    if has_own_to(value) or isinstance(value, torch.optim.Optimizer):
        return
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
    items = list(value) if isinstance(value, (set, frozenset)) else []
    parts = _leaves_of([*getattr(value, "__dict__", {}).values(), *slots, *items])
    if any(isinstance(part, (Tensor, nn.Module)) for part in parts):
        raise TypeError(
            f"a {type(value).__name__} has no to(), so its tensors cannot be moved; give it one, "
            "or put them in a list, a dict or a dataclass"
        )


def to(value: Movable, device: DeviceLike = None) -> Movable:
    """As value.to(device), for a module, a tensor, an optimizer, or lists and dicts of them.

    A module or an optimizer moves in place. An object with a to() of its own is moved by that, and
    so are sparse and quantized tensors, subclasses, and tensors that autograd must follow.
    """
    name = named_device(device)
    if type(value) is Tensor and value.numel() < _SURELY_SMALL:  # type: ignore[attr-defined]
        return value.to(name)  # type: ignore[attr-defined,no-any-return]
    moved: Movable | None = move_few(value, name)
    if moved is not None:
        return moved
    target, leaves = torch_device(name), _leaves_of(value)
    if len(leaves) == 1 and leaves[0] is value:
        _check_movable(value)
    index, is_tracked = index_of_device(target), torch.is_grad_enabled()
    are_ours = [_needs_copy(t, index) and not (is_tracked and t.requires_grad) for t in leaves]
    copies = iter(_copy_quickest(list(itertools.compress(leaves, are_ours)), target))
    results = iter(
        [
            next(copies) if is_ours else _move_leaf(leaf, target, name)
            for leaf, is_ours in zip(leaves, are_ours)
        ]
    )
    return cast(Movable, map_leaves(lambda _: next(results), value))
