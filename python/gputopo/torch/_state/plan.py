# SPDX-License-Identifier: MIT
"""Matches a state with a checkpoint, and lists what to read and to change. It changes nothing."""

from __future__ import annotations

import collections
import copy
import enum
import functools
import io
import operator
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from .._tensors import is_plain
from .boxes import boxes_of, is_dtensor, is_sharded
from .nest import (
    SEQUENCES,
    Items,
    Keys,
    is_same_kind,
    is_stateful,
    items_of,
    keys_of,
    like,
    name_of,
    put,
    refilled,
)
from .objects import (
    Models,
    is_filled_in_place,
    load_optimizer,
    new_state,
    random_calls,
    resizable_keys,
    unwrapped_names,
)
from .parts import OUTLINE, own_name
from .pickles import PICKLE, type_of
from .source import Array, Read, Source

# A part of the outline: the name of an array, a container of nodes, or None if nothing is known.
Node = Any
# These mappings gain keys as they are used, so the keys of a fresh one choose no part to load.
_GROWING = (collections.Counter, collections.defaultdict)


class Owner(enum.Enum):
    """Whose value a target is. All but the caller get theirs through load_state_dict()."""

    CALLER = enum.auto()
    # A module or an optimizer, whose tensors have fixed shapes.
    MODEL = enum.auto()
    # Any other object. A tensor of its state_dict() is filled only to spare memory.
    OBJECT = enum.auto()


def _outline_of(metadata: Any) -> Node:
    """PyTorch records the keys that lead to each name. Those of a list are numbers."""

    def with_lists(node: Node) -> Node:
        if isinstance(node, str):
            return node
        if node and all(type(key) is int for key in node):
            return [with_lists(node.get(number, {})) for number in range(max(node) + 1)]
        return {key: with_lists(each) for key, each in node.items()}

    paths = metadata.planner_data if isinstance(metadata.planner_data, Mapping) else {}
    root: Node = {}
    for name in metadata.state_dict_metadata:
        *keys, last = paths.get(name, (name,))
        functools.reduce(lambda node, key: node.setdefault(key, {}), keys, root)[last] = name
    return with_lists(root)


def _children(node: Node) -> dict[str, Node]:
    """PyTorch turns keys into text, so they are compared as text."""
    return {str(key): each for key, each in items_of(node) or ()}


def _is_tensor(value: Any) -> bool:
    """A lazy module's parameter has no shape yet, and takes the one that it is given."""
    return isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value)


def _array_of(value: Any) -> Array:
    return Array(type_of(value.dtype), tuple(value.shape))


def _memory_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _storage_of(tensor: Any) -> int | None:
    local = tensor._local_tensor if is_dtensor(tensor) else tensor
    return local.untyped_storage()._cdata if _is_tensor(local) and is_plain(local) else None


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    copied = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)
    return copied.view(-1).view(torch.uint8)


def _moved(value: Any, target: Any) -> Any:
    """Puts unpickled tensors on the devices of those that they replace."""
    if _is_tensor(value) and _is_tensor(target) and not target.is_meta:
        return value.to(target.device)
    if isinstance(value, tuple) and isinstance(target, tuple) and len(value) == len(target):
        items = list(map(_moved, value, target))
        if any(map(operator.is_not, items, value)):
            return refilled(value, list(enumerate(items)))
    return value


class Plan:
    """Do the reads, and then the steps in order. The result is then the state.

    The caller's own containers say what is wanted. Inside the state_dict() of an object the
    checkpoint rules, as it does after torch.load(), since a fresh object may lack some keys.
    """

    def __init__(
        self, state: Any, source: Source, rank: int, strict: bool, weights_only: bool | None
    ) -> None:
        self.reads: dict[Any, Read] = {}
        self.steps: list[Callable[[], Any]] = []
        self.used: set[str] = set()
        self.missing: list[str] = []
        self.unexpected: list[str] = []
        self._source, self._rank, self._strict = source, rank, strict
        self._weights_only, self._models = weights_only, Models(state)
        # The places in reads of the tensors that are the caller's own.
        self._callers: set[Any] = set()
        self._storages = set(map(_storage_of, self._models.tensors()))
        self._has_outline = OUTLINE in source.arrays
        if self._has_outline:
            outline, shells = self._value(OUTLINE)
        else:
            outline, shells = _outline_of(pickle.loads(source.metadata)), []
        self._shells = {id(node): name for node, name in shells}
        self.result = self._match(state, outline, (), Owner.CALLER)

    def _own(self, name: str) -> str:
        self.used.add(name)
        own = own_name(name, self._rank)
        return own if own in self._source.arrays else name

    def _array(self, node: Node) -> Array | None:
        """Describes the node if it is a tensor."""
        array = self._source.arrays[self._own(node)] if isinstance(node, str) else None
        return array if array and array.type != PICKLE else None

    def _value(self, name: str) -> Any:
        data = io.BytesIO(self._source.read_bytes(self._own(name)))
        return torch.load(data, map_location="cpu", weights_only=self._weights_only)

    def _refuse(self, name: str, saved: Any, wanted: Any) -> ValueError:
        def describe(value: Any) -> str:
            if isinstance(value, (torch.Tensor, np.ndarray)):
                value = _array_of(value)
            if isinstance(value, Array):
                return f"{value.type} of the shape {value.shape}"
            length = f", with {len(value)} items" if isinstance(value, SEQUENCES) else ""
            return f"of the type {type(value).__name__}{length}"

        return ValueError(
            f"{name!r} is {describe(saved)} in {str(self._source.path)!r}, "
            f"but {describe(wanted)} in the state"
        )

    def _container(self, node: Node, items: Items) -> Any:
        """A container of the class that was saved."""
        if id(node) not in self._shells:
            return like(node, items)
        shell = self._value(self._shells[id(node)])
        # Only the items that have been left out of it, as None, are put back.
        kept = {key: item for key, item in items_of(shell) or () if item is not None}
        items = [(key, kept.get(key, item)) for key, item in items]
        if all(item is kept.get(key) for key, item in items):
            return shell
        if (new := refilled(shell, items)) is None:
            put(new := shell, items)
        return new

    def _build(self, node: Node, device: Any = "cpu") -> Any:
        """Makes what the state has no place for."""
        if not isinstance(node, str):
            return self._container(node, [(k, self._build(v)) for k, v in items_of(node) or ()])
        if (array := self._array(node)) is None:
            return self._value(node)
        tensor = torch.empty(array.shape, dtype=getattr(torch, array.type), device=device)
        return self._fill(tensor, node, Owner.MODEL)

    def _fill(self, tensor: torch.Tensor, name: str, owner: Owner) -> torch.Tensor:
        if (array := self._array(name)) != _array_of(tensor):
            raise self._refuse(name, array, tensor)
        if (boxes := boxes_of(name, tensor)) is None:
            self._assign(tensor, self._build(name), name, Owner.CALLER)
        self._storages.add(_storage_of(tensor))
        for offsets, each in boxes or ():
            memory = _memory_of(each)
            if owner is Owner.CALLER:
                self._callers.add(memory)
            # A model's tied weights are read once.
            if memory in self._callers and (other := self.reads.get(memory)) and each.numel():
                other = other._replace(tensor=torch.empty_like(each, device="cpu"))
                self.reads[_memory_of(other.tensor)] = other
                self.steps.insert(0, functools.partial(self._compare, name, each, other))
            self.reads[memory] = Read(self._own(name), offsets, each)
        return tensor

    def _compare(self, name: str, tensor: torch.Tensor, other: Read) -> None:
        if not torch.equal(_bytes_of(tensor), _bytes_of(other.tensor)):
            raise ValueError(
                f"{name!r} and {other.name!r} differ in {str(self._source.path)!r}, but are one "
                "tensor in the state; clone() it for one of them"
            )

    def _fill_for_object(self, tensor: torch.Tensor, name: str) -> torch.Tensor:
        """A fresh object's tensor may have yet to grow, or still be the same as another."""
        storage = _storage_of(tensor)
        is_shared = storage is not None and storage in self._storages
        if is_sharded(tensor):
            return self._fill(torch.empty_like(tensor) if is_shared else tensor, name, Owner.OBJECT)
        is_expanded = storage is not None and 0 in tensor.stride()
        if is_shared or is_expanded or self._array(name) != _array_of(tensor):
            return self._build(name, tensor.device)  # type: ignore[no-any-return]
        return self._fill(tensor, name, Owner.OBJECT)

    def _match(self, target: Any, node: Node, keys: Keys, owner: Owner) -> Any:
        """Returns what will have the saved value, which is the target itself where that can be."""
        name = name_of(keys)
        if node is None and name in self._source.arrays:
            node = name
        if isinstance(node, str) and not self._array(node):
            return self._assign(target, self._value(node), name, owner)
        if isinstance(node, str) and _is_tensor(target):
            if owner is Owner.OBJECT:
                return self._fill_for_object(target, node)
            return self._fill(target, node, owner)
        if isinstance(node, str) and (
            is_stateful(target) or (owner is not Owner.OBJECT and items_of(target))
        ):
            raise self._refuse(name, self._array(node), target)
        if isinstance(target, torch.nn.Module):
            self._match_module(target, node, keys)
        elif isinstance(target, torch.optim.Optimizer) and "param_groups" in _children(node):
            self._match_optimizer(target, node, keys)
        elif is_stateful(target):
            state = self._match(target.state_dict(), node, keys, Owner.OBJECT)
            self.steps.append(functools.partial(target.load_state_dict, state))
        elif (items := items_of(target)) is not None and not isinstance(node, str):
            return self._match_items(target, items, node, keys, owner)
        elif node is None:
            self.missing.append(name)
        else:
            return self._assign(target, self._build(node), name, owner)
        return target

    def _match_items(self, target: Any, items: Items, node: Node, keys: Keys, owner: Owner) -> Any:
        children = _children(node)

        def match(pairs: Items) -> Items:
            return [
                (key, self._match(item, children.get(str(key)), keys_of(keys, target, key), owner))
                for key, item in pairs
            ]

        if node is None:
            return self._refill(target, match(items), owner)
        own = {str(key): (key, item) for key, item in items}
        saved = [key for key, _ in items_of(node) or ()]
        if owner is not Owner.CALLER and self._has_outline:
            return self._container(node, match([(k, own.get(str(k), (k, None))[1]) for k in saved]))
        if not items and self._has_outline and not is_same_kind(target, node):
            return self._build(node)
        if owner is not Owner.CALLER:
            # PyTorch's checkpoints have no trace of an empty mapping.
            empty = [
                (key, item)
                for text, (key, item) in own.items()
                if text not in children and isinstance(item, Mapping) and not item
            ]
            items = [own.get(str(key), (key, None)) for key in saved]
            items += empty if isinstance(target, Mapping) else []
        elif not items or (isinstance(target, SEQUENCES) and len(items) != len(saved)):
            if is_filled_in_place(target):
                raise self._refuse(name_of(keys), node, target)
            items = [(key, None) for key in saved]
        elif keys and isinstance(target, _GROWING):
            items += [(key, None) for key in saved if str(key) not in own]
        return self._refill(target, match(items), owner)

    def _refill(self, container: Any, items: Items, owner: Owner) -> Any:
        if (new := refilled(container, items)) is not None:
            return new
        if owner is Owner.CALLER:
            self.steps.append(functools.partial(put, container, items))
        else:
            # A state_dict() may have the object's own containers.
            put(container := copy.copy(container), items)
        return container

    def _assign(self, target: Any, value: Any, name: str, owner: Owner) -> Any:
        """As _match(), for a value that has been unpickled."""
        if calls := random_calls(target):
            saved = random_calls(value)
            self.steps.append(lambda: calls[1](saved[0]() if saved else value))
        elif is_stateful(target):
            state = value.state_dict() if is_stateful(value) else value
            self.steps.append(functools.partial(target.load_state_dict, state))
        elif owner is not Owner.CALLER:
            return _moved(value, target)
        elif _is_tensor(target) or isinstance(target, np.ndarray):
            kind = torch.Tensor if _is_tensor(target) else np.ndarray
            if not isinstance(value, kind) or _array_of(value) != _array_of(target):
                raise self._refuse(name, value, target)
            fill: Any = torch.Tensor.copy_ if _is_tensor(target) else np.copyto
            self.steps.append(functools.partial(fill, target, value))
        elif (items := items_of(target)) and (
            is_filled_in_place(target) or not isinstance(target, SEQUENCES)
        ):
            values = dict(items_of(value) or ())
            if values.keys() != dict(items).keys():
                if is_filled_in_place(target):
                    raise self._refuse(name, value, target)
                return value
            items = [(k, self._assign(v, values[k], f"{name}.{k}", owner)) for k, v in items]
            return self._refill(target, items, owner)
        else:
            return value
        return target

    def _match_module(self, module: torch.nn.Module, node: Node, keys: Keys) -> None:
        state, unwrap = self._models.state_dict(module), unwrapped_names(module)
        children, resizable = _children(node), resizable_keys(module)
        for key, value in state.items():
            # PyTorch's own save keeps the prefix that DistributedDataParallel adds.
            bare = unwrap(key)
            found = next((k for k in (bare, key, f"module.{bare}") if k in children), bare)
            owner = Owner.OBJECT if key in resizable else Owner.MODEL
            state[key] = self._match(value, children.pop(found, None), (*keys, found), owner)
        self.unexpected += [name_of((*keys, key)) for key in children]
        load = self._models.load_state_dict
        self.steps.append(functools.partial(load, module, state, self._strict))

    def _saved_labels(self, optimizer: Any, own: Any, node: Node, name: str) -> dict[Any, str]:
        """Maps the number or the name that state_dict() has for a parameter to the checkpoint's."""
        theirs = [self._build(group["params"]) for group in node["param_groups"]]
        ours = [group["params"] for group in own["param_groups"]]
        if (counts := list(map(len, theirs))) != list(map(len, ours)):
            raise ValueError(
                f"the groups of {name!r} have {counts} parameters in {str(self._source.path)!r}, "
                f"but {list(map(len, ours))} in the state"
            )
        labels = [str(label) for group in theirs for label in group]
        own_labels = [label for group in ours for label in group]
        is_flat = self._models.is_flat(optimizer)
        names = own_labels if is_flat else self._models.names_of(optimizer)
        if set(names) == set(labels):
            return dict(zip(own_labels, names))
        # Only their order tells which is which, and FSDP may change that.
        if is_flat and [len(group["params"]) for group in optimizer.param_groups] != counts:
            raise ValueError(f"{name!r} was saved without names; give FSDP use_orig_params=True")
        return dict(zip(own_labels, labels))

    def _match_optimizer(self, optimizer: Any, node: Node, keys: Keys) -> None:
        saved = _children(node.get("state"))
        is_flat = bool(saved) and self._models.is_flat(optimizer)
        own = self._models.state_dict(optimizer, True) if is_flat else optimizer.state_dict()
        labels = self._saved_labels(optimizer, own, node, name_of(keys))
        nodes = {label: saved[other] for label, other in labels.items() if other in saved}
        own["state"] = {label: dict(own["state"].get(label, {})) for label in nodes}
        parameters = (each for group in optimizer.param_groups for each in group["params"])
        for label, parameter in () if is_flat else zip(labels, parameters):
            for key, each in _children(nodes.get(label)).items():
                if not _is_tensor(own["state"][label].get(key)) and (array := self._array(each)):
                    dtype = getattr(torch, array.type)
                    own["state"][label][key] = new_state(
                        optimizer, parameter, key, dtype, array.shape
                    )
        state = self._match(own, {**node, "state": nodes}, keys, Owner.MODEL)
        for group, own_group in zip(state["param_groups"], own["param_groups"]):
            group["params"] = own_group["params"]
        if is_flat:
            self.steps.append(functools.partial(self._models.load_state_dict, optimizer, state))
        else:
            self.steps.append(functools.partial(load_optimizer, optimizer, state))
