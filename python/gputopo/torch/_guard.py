# SPDX-License-Identifier: MIT
"""Stands in for those methods of a model that would go wrong over offloaded weights.

Module.to() and its kin would put whatever the conversion gives in a weight's place, and so fill
the device. A quantizer of transformers or diffusers refuses to save a weight, or clones them all.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from ._identity import become, successor
from ._items import Item, find_parts
from ._tensors import CPU
from ._weight import Weight

_FOR_SAVING = "get_state_dict_and_metadata"


def _weights_of(module: nn.Module) -> dict[str, Any]:
    return {name: each for name, each in module._parameters.items() if isinstance(each, Weight)}


@torch.no_grad()
def _convert(weight: torch.Tensor, fn: Callable[[Any], Any]) -> None:
    """A weight stays offloaded in another dtype, and is an ordinary one on another device."""
    new, gradient = fn(weight), None if weight.grad is None else fn(weight.grad)
    if new.device != weight.device:
        become(weight, successor(weight, new))
    elif new is not weight:
        weight.data = new
    weight.grad = gradient


class _Guard:
    """Stands for _apply() of one module. It makes no cycle, in which device memory would linger."""

    def __init__(self, module: nn.Module | None = None) -> None:
        self._module = (lambda: None) if module is None else weakref.ref(module)

    def _owner(self, variables: dict[str, Any]) -> nn.Module:
        """A shallow copy of a module has the same guard, so the caller's variables tell which."""
        # PyTorch calls it as module._apply() for a child, and else as self._apply().
        for each in variables.get("module"), variables.get("self"), self._module():
            if isinstance(each, nn.Module) and vars(each).get("_apply") is self:
                return each
        raise RuntimeError("this copy of an offloaded module has outlived it; convert it by to()")

    def __call__(self, fn: Callable[[Any], Any], *args: Any, **kwargs: Any) -> Any:
        module = self._owner(sys._getframe(1).f_locals)
        weights = _weights_of(module)
        try:
            module._parameters.update(dict.fromkeys(weights))
            type(module)._apply(module, fn, *args, **kwargs)
        finally:
            module._parameters.update(weights)
        for weight in weights.values():
            _convert(weight, fn)
        guard(module, False)
        return module

    def __deepcopy__(self, memo: dict[int, Any]) -> _Guard:
        return _Guard(memo.get(id(self._module())))

    def __reduce__(self) -> Any:
        """A pickled model has ordinary weights, and gets its own method back."""
        module = self._module()
        return (_Guard, ()) if module is None else (getattr, (module, "_apply"))


def _if_offloaded(name: str, tensor: torch.Tensor) -> Item | None:
    """Returns an item for it, if it or any of its parts is offloaded."""
    item = Item(tensor, [name])
    find_parts(item)
    return item if any(isinstance(leaf.tensor, Weight) for leaf in item.leaves()) else None


def _bring_to_host(state: dict[str, Any]) -> None:
    """Tied weights get the same copy."""
    copies: dict[Any, torch.Tensor] = {}
    for item in filter(None, [_if_offloaded(*each) for each in state.items()]):
        for leaf in item.leaves():
            if isinstance(weight := leaf.tensor, Weight):
                if (key := (weight._home, weight._form)) not in copies:
                    copies[key] = weight.copy_to(CPU)
                leaf.put(copies[key])
            else:
                leaf.put(leaf.tensor.cpu())
        item.assemble()
        state[item.names[0]] = item.tensor


def _state_for_saving(quantizer: Any, given: Any, *args: Any, **kwargs: Any) -> Any:
    """transformers gives it the model, and diffusers the model's state."""
    method = partial(getattr(type(quantizer), _FOR_SAVING), quantizer)
    if not isinstance(given, nn.Module):
        _bring_to_host(given)
        return method(given, *args, **kwargs)
    with given._register_state_dict_hook(lambda _, state, *__: _bring_to_host(state)):
        return method(given, *args, **kwargs)


def _guard_quantizer(module: nn.Module) -> None:
    quantizer = vars(module).get("hf_quantizer")
    if not hasattr(quantizer, _FOR_SAVING):
        return
    if any(_if_offloaded(*each) for each in module.named_parameters()):
        vars(quantizer)[_FOR_SAVING] = partial(_state_for_saving, quantizer)
    else:
        vars(quantizer).pop(_FOR_SAVING, None)


def guard(model: nn.Module, recurses: bool = True) -> None:
    """Guards just those modules that now have offloaded weights."""
    for module in model.modules() if recurses else (model,):
        _guard_quantizer(module)
        if _weights_of(module):
            vars(module)["_apply"] = _Guard(module)
        elif isinstance(vars(module).get("_apply"), _Guard):
            del vars(module)["_apply"]
