# SPDX-License-Identifier: MIT
"""Makes the use of a sleeping tensor an exception. On the GPU it would end the CUDA context."""

from __future__ import annotations

import contextlib
import gc
import re
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import torch

from .. import _core

_C: Any = torch._C

# These read no element. A tensor that one of them returns is guarded in turn.
_HARMLESS = re.compile(
    "__(get|set|delete|hash|len|dir)__|detach|dim|element_size|get_device|ndimension|nelement|numel"
    "|is_(complex|contiguous|floating_point)|requires_grad_|size|storage_offset|stride"
)


def address_of(tensor: torch.Tensor) -> int:
    """0 for a tensor with no memory of its own, such as a sparse one or a wrapper of others."""
    with contextlib.suppress(RuntimeError), torch._C.DisableTorchFunction():
        # A subclass's own method may fail, or do work.
        return int(_C.TensorBase.data_ptr(tensor))
    return 0


def _count_views(tensor: torch.Tensor | None) -> tuple[int, int] | None:
    """Identifies the tensor's storage, and counts the tensors that share it."""
    if tensor is None or not address_of(tensor):
        return None
    storage = _C._storage_address(tensor)
    return storage, _C._storage_Use_Count(storage)


# The tensors that each guard's last search found, with their counts of views.
_found: weakref.WeakKeyDictionary[Guard, list[tuple[weakref.ref[torch.Tensor], object]]]
_found = weakref.WeakKeyDictionary()


def swap_tensors(swap: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    """PyTorch refuses to swap a tensor that has a weak reference, as Module.to() may need to."""
    _found.clear()
    swap(*args, **kwargs)


class Guard:
    """While a group sleeps, each of its tensors has a subclass of its class that refuses work."""

    def __init__(self, name: str, slot: int) -> None:
        self._name, self._slot = name, slot
        self._classes: dict[type, type] = {}
        self._guarded: list[tuple[weakref.ref[Any], type]] = []

    def _refuse(self, what: str) -> NoReturn:
        raise RuntimeError(f"{what} needs the group {self._name!r}, which is asleep; wake it first")

    def _intercept(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        name = getattr(function, "__name__", "this call")
        if name in ("__repr__", "__format__"):
            return f"tensor(asleep in the group {self._name!r}, size={tuple(args[0].shape)})"
        if not _HARMLESS.fullmatch(name):
            self._refuse(f"{name}()")
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and self._holds(result):
            self._guard(result)
        return result

    def _subclass(self, kind: type) -> type:
        if kind not in self._classes:
            members = {
                "__slots__": (),
                "__torch_function__": classmethod(
                    lambda _, function, __, args=(), kwargs=None: self._intercept(
                        function, args, kwargs
                    )
                ),
                "__reduce_ex__": lambda *_: self._refuse("saving this tensor"),
                "__cuda_array_interface__": property(lambda _: self._refuse("lending this tensor")),
                "replay": lambda *_: self._refuse("this graph"),
            }
            self._classes[kind] = type(kind)(kind.__name__, (kind,), members)
        return self._classes[kind]

    def _guard(self, value: Any) -> None:
        kind = type(value)
        if kind not in self._classes.values():
            self._guarded.append((weakref.ref(value), kind))
            # A class that is written in C++ may not allow it.
            with contextlib.suppress(TypeError):
                value.__class__ = self._subclass(kind)

    def _holds(self, tensor: torch.Tensor) -> bool:
        return _core.sleep_group_contains(self._slot, address_of(tensor))

    def begin(self, graphs: Iterable[Any], has_new_memory: bool) -> None:
        """A search of all objects takes longer than a sleep that has nothing to save."""
        found = None if has_new_memory else _found.get(self)
        if found is None or any(_count_views(each()) != views for each, views in found):
            tensors = filter(self._holds, _core.instances_of(gc.get_objects(), torch.Tensor))
            found = _found[self] = [(weakref.ref(each), _count_views(each)) for each in tensors]
        for value in (*(each() for each, _ in found), *graphs):
            if value is not None:
                self._guard(value)

    def end(self) -> None:
        while self._guarded:
            reference, kind = self._guarded[-1]
            value = reference()
            if type(value) is self._classes.get(kind):
                value.__class__ = kind
            self._guarded.pop()
