# SPDX-License-Identifier: MIT
"""How a nest is taken apart. The names are those that torch.distributed.checkpoint gives."""

from __future__ import annotations

import collections
import dataclasses
import types
from collections.abc import Iterator, Mapping
from typing import Any, Union

import torch

from ..._arguments import MIB
from .boxes import is_sharded

Keys = tuple[Union[str, int], ...]
Items = list[tuple[Any, Any]]

SEQUENCES = (list, tuple, collections.deque)
# PyTorch pickles a tuple with the tensors in it, and looks for no other form. That takes a copy
# on the calling thread, so it is done only up to this size.
_PICKLED_MOST = 16 * MIB
_DEPTH_MOST = 100
_FACTORIES = (dict, float, int, list, set)


def name_of(keys: Keys) -> str:
    if len(keys) > _DEPTH_MOST:
        raise ValueError(f"{name_of(keys[:5])!r} contains itself, or is nested too deeply")
    return ".".join(map(str, keys)) or "state"


def keys_of(keys: Keys, container: Any, key: Any) -> Keys:
    return *keys, key if isinstance(container, SEQUENCES) else str(key)


def is_stateful(value: Any) -> bool:
    return (
        hasattr(value, "load_state_dict")
        and hasattr(value, "state_dict")
        and not isinstance(value, type)
    )


def items_of(value: Any) -> Items | None:
    """The keys and the values of any container, and None for other things."""
    if isinstance(value, torch.Tensor) or is_stateful(value):
        return None
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, SEQUENCES):
        return list(enumerate(value))
    if isinstance(value, types.SimpleNamespace):
        return list(vars(value).items())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(each.name, getattr(value, each.name)) for each in dataclasses.fields(value)]
    return None


def leaves_of(nest: Any) -> Iterator[Any]:
    waiting, seen = [nest], set()
    while waiting:
        value = waiting.pop()
        if type(value) in (int, float, str):
            continue
        if (items := items_of(value)) is None:
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            waiting += [item for _, item in items]


def _is_branch_for_pytorch(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, list) or depth > _DEPTH_MOST:
        return isinstance(value, (Mapping, torch.Tensor))
    return any(_is_branch_for_pytorch(each, depth + 1) for each in value)


def branches_of(value: Any) -> Items | None:
    """The items of a container whose values are saved one by one, and None for other things."""
    items = items_of(value)
    if items is None or _is_branch_for_pytorch(value):
        return items
    nbytes = 0
    for leaf in leaves_of(value):
        if is_stateful(leaf) or is_sharded(leaf) or isinstance(leaf, types.ModuleType):
            return items
        if isinstance(leaf, torch.Tensor) and leaf.layout is torch.strided:
            nbytes += leaf.untyped_storage().nbytes()
    return items if nbytes > _PICKLED_MOST else None


def like(container: Any, items: Items) -> Any:
    """A container of a standard class that has these items, and stands for the given one."""
    if isinstance(container, SEQUENCES):
        values = [item for _, item in items]
        return tuple(values) if isinstance(container, tuple) else values
    if isinstance(container, collections.defaultdict) and container.default_factory in _FACTORIES:
        return collections.defaultdict(container.default_factory, items)
    if type(container) not in (collections.OrderedDict, collections.Counter):
        return dict(items)
    new = type(container)(dict(items))
    # A module's state_dict() has the versions of its classes in an attribute.
    vars(new).update(vars(container))
    return new


def is_same_kind(container: Any, other: Any) -> bool:
    """Whether both have items under numbers, or both under keys."""
    return isinstance(container, SEQUENCES) == isinstance(other, SEQUENCES)


def put(container: Any, items: Items) -> None:
    """Gives a container that can be changed these items, and no others."""
    if isinstance(container, (list, collections.deque)):
        container.clear()
        container.extend(item for _, item in items)
    elif isinstance(container, Mapping):
        for key in container.keys() - {key for key, _ in items}:
            del container[key]  # type: ignore[attr-defined]
        for key, item in items:
            if key not in container or container[key] is not item:
                container[key] = item  # type: ignore[index]
    else:
        for key, item in items:
            object.__setattr__(container, key, item)


def refilled(container: Any, items: Items) -> Any:
    """A new container like one that cannot be changed, and None for any other."""
    if isinstance(container, tuple):
        return getattr(container, "_make", tuple)(item for _, item in items)
    if isinstance(container, Mapping) and not hasattr(container, "__setitem__"):
        return type(container)(dict(items))  # type: ignore[call-arg]
    return None
