# SPDX-License-Identifier: MIT
"""Matches a state with a checkpoint, and lists what to read and to change. It changes nothing."""

from __future__ import annotations

import copy
import functools
import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from .boxes import boxes_of
from .nest import (
    SEQUENCES,
    Items,
    Keys,
    is_stateful,
    items_of,
    keys_of,
    leaves_of,
    like,
    name_of,
    put,
)
from .objects import Models, load_optimizer, new_state, random_calls, unwrapped_names
from .parts import OUTLINE, own_name
from .pickles import PICKLE, type_of
from .source import Array, Read, Source

# A part of the outline: the name of an array, a container of nodes, or None if nothing is known.
Node = Any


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


def _is_filled_in_place(value: Any) -> bool:
    return any(
        isinstance(leaf, (torch.Tensor, np.ndarray)) or is_stateful(leaf) or random_calls(leaf)
        for leaf in leaves_of(value)
    )


def _is_tensor(value: Any) -> bool:
    """A lazy module's parameter has no shape yet, and takes the one that it is given."""
    return isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value)


def _array_of(value: Any) -> Array:
    return Array(type_of(value.dtype), tuple(value.shape))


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
        has_outline = OUTLINE in source.arrays
        outline = (
            self._value(OUTLINE) if has_outline else _outline_of(pickle.loads(source.metadata))
        )
        self.result = self._match(state, outline, (), False)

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

    def _build(self, node: Node) -> Any:
        """Makes what the state has no place for, on the CPU."""
        if not isinstance(node, str):
            return like(node, [(key, self._build(each)) for key, each in items_of(node) or ()])
        if (array := self._array(node)) is None:
            return self._value(node)
        dtype = getattr(torch, array.type)
        return self._fill(torch.empty(array.shape, dtype=dtype, device="cpu"), node)

    def _fill(self, tensor: torch.Tensor, name: str) -> torch.Tensor:
        if (array := self._array(name)) != _array_of(tensor):
            raise self._refuse(name, array, tensor)
        if (boxes := boxes_of(name, tensor)) is None:
            self._assign(tensor, self._build(name), name, False)
        for offsets, each in boxes or ():
            # Tied weights are read once.
            memory = each.device, each.data_ptr(), each.dtype, each.shape, each.stride()
            self.reads[memory] = Read(self._own(name), offsets, each)
        return tensor

    def _match(self, target: Any, node: Node, keys: Keys, is_inside: bool) -> Any:
        """Returns what will have the saved value, which is the target itself where that can be."""
        name = name_of(keys)
        if node is None and name in self._source.arrays:
            node = name
        if isinstance(node, str) and not self._array(node):
            return self._assign(target, self._value(node), name, is_inside)
        if isinstance(node, str) and _is_tensor(target):
            return self._fill(target, node)
        if isinstance(node, str) and (is_stateful(target) or items_of(target)):
            raise self._refuse(name, self._array(node), target)
        if isinstance(target, torch.nn.Module):
            self._match_module(target, node, keys)
        elif isinstance(target, torch.optim.Optimizer) and "param_groups" in _children(node):
            self._match_optimizer(target, node, keys)
        elif is_stateful(target):
            state = self._match(target.state_dict(), node, keys, True)
            self.steps.append(functools.partial(target.load_state_dict, state))
        elif (items := items_of(target)) is not None and not isinstance(node, str):
            return self._match_items(target, items, node, keys, is_inside)
        elif node is None:
            self.missing.append(name)
        else:
            return self._assign(target, self._build(node), name, is_inside)
        return target

    def _match_items(
        self, target: Any, items: Items, node: Node, keys: Keys, is_inside: bool
    ) -> Any:
        children = _children(node)
        takes_keys = node is not None and (is_inside or not items)
        if node is not None and not takes_keys and isinstance(target, SEQUENCES):
            takes_keys = len(items) != len(children)
            if takes_keys and _is_filled_in_place(target):
                raise self._refuse(name_of(keys), node, target)
        own = {str(key): (key, item) for key, item in items}
        if takes_keys:
            items = [own.get(str(key), (key, None)) for key, _ in items_of(node) or ()]
            # PyTorch's checkpoints have no trace of an empty mapping.
            is_mapping = isinstance(target, Mapping)
            items += [
                (key, item)
                for text, (key, item) in own.items()
                if is_mapping and text not in children and isinstance(item, Mapping) and not item
            ]
        matched = [
            (key, self._match(item, children.get(str(key)), keys_of(keys, target, key), is_inside))
            for key, item in items
        ]
        return self._refill(target, matched, is_inside)

    def _refill(self, container: Any, items: Items, is_inside: bool) -> Any:
        if isinstance(container, tuple):
            return getattr(container, "_make", tuple)(item for _, item in items)
        if is_inside:
            # A state_dict() may have the object's own containers.
            put(container := copy.copy(container), items)
        else:
            self.steps.append(functools.partial(put, container, items))
        return container

    def _assign(self, target: Any, value: Any, name: str, is_inside: bool) -> Any:
        """As _match(), for a value that has been unpickled."""
        if calls := random_calls(target):
            saved = random_calls(value)
            self.steps.append(lambda: calls[1](saved[0]() if saved else value))
        elif is_stateful(target):
            state = value.state_dict() if is_stateful(value) else value
            self.steps.append(functools.partial(target.load_state_dict, state))
        elif is_inside:
            return value
        elif _is_tensor(target) or isinstance(target, np.ndarray):
            kind = torch.Tensor if _is_tensor(target) else np.ndarray
            if not isinstance(value, kind) or _array_of(value) != _array_of(target):
                raise self._refuse(name, value, target)
            fill: Any = torch.Tensor.copy_ if _is_tensor(target) else np.copyto
            self.steps.append(functools.partial(fill, target, value))
        elif (items := items_of(target)) and (
            _is_filled_in_place(target) or not isinstance(target, SEQUENCES)
        ):
            values = dict(items_of(value) or ())
            if values.keys() != dict(items).keys():
                if _is_filled_in_place(target):
                    raise self._refuse(name, value, target)
                return value
            items = [(k, self._assign(v, values[k], f"{name}.{k}", False)) for k, v in items]
            return self._refill(target, items, False)
        else:
            return value
        return target

    def _match_module(self, module: torch.nn.Module, node: Node, keys: Keys) -> None:
        state, unwrap = self._models.state_dict(module), unwrapped_names(module)
        children = _children(node)
        for key, value in state.items():
            # PyTorch's own save keeps the prefix that DistributedDataParallel adds.
            bare = unwrap(key)
            found = next((k for k in (bare, key, f"module.{bare}") if k in children), bare)
            state[key] = self._match(value, children.pop(found, None), (*keys, found), True)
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
        state = self._match(own, {**node, "state": nodes}, keys, True)
        for group, own_group in zip(state["param_groups"], own["param_groups"]):
            group["params"] = own_group["params"]
        if is_flat:
            self.steps.append(functools.partial(self._models.load_state_dict, optimizer, state))
        else:
            self.steps.append(functools.partial(load_optimizer, optimizer, state))
