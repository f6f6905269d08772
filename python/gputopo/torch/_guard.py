# SPDX-License-Identifier: MIT
"""Module.to() and its kin, for a module that has offloaded weights.

PyTorch would put whatever the conversion gives in a weight's place, and so fill the device.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ._identity import become, successor
from ._weight import Weight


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

    def __init__(self, module: nn.Module) -> None:
        self._module = weakref.ref(module)

    def __call__(self, fn: Callable[[Any], Any], *args: Any, **kwargs: Any) -> Any:
        module = self._module()
        assert module is not None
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
        return _Guard(memo[id(self._module())])

    def __reduce__(self) -> Any:
        """A pickled model has ordinary weights, and gets its own method back."""
        return getattr, (self._module(), "_apply")


def guard(model: nn.Module, recurses: bool = True) -> None:
    """Guards just those modules that now have offloaded weights."""
    for module in model.modules() if recurses else (model,):
        if _weights_of(module):
            vars(module)["_apply"] = _Guard(module)
        elif isinstance(vars(module).get("_apply"), _Guard):
            del vars(module)["_apply"]
