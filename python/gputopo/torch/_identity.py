# SPDX-License-Identifier: MIT
"""Keeps a parameter the same object when it becomes an offloaded weight, or ceases to be one.

An optimizer holds the object, and would else go on training a tensor that the model has dropped.
"""

from __future__ import annotations

import copyreg

import torch
from torch import nn

from ._weight import attributes_of

_HOOKS = "_backward_hooks", "_post_accumulate_grad_hooks"


def _pass_on(old: torch.Tensor, new: torch.Tensor) -> None:
    """The hooks stay in their dictionaries, from which their handles remove them."""
    if old.grad is not None and not old.grad.is_meta:
        new.grad = old.grad.to(new.device, new.dtype)
    for name in _HOOKS:
        if (hooks := getattr(old, name)) is not None:
            setattr(new, name, hooks)


def successor(old: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """A parameter with that value, and with the gradient, hooks and attributes of the old one."""
    new = nn.Parameter(value, old.requires_grad)
    vars(new).update({**attributes_of(old), **vars(new)})
    _pass_on(old, new)
    return new


@torch.inference_mode(False)
@torch.no_grad()
def become(parameter: torch.Tensor, new: torch.Tensor) -> None:
    """As torch.utils.swap_tensors(), which refuses a tensor that a graph or the compiler knows."""
    spare = successor(new, new)
    # Autocast's weak references would forbid the swap.
    torch.clear_autocast_cache()
    torch._C._swap_tensor_impl(parameter, spare)
    for name in ("__class__", "__dict__", *copyreg._slotnames(type(new))):  # type: ignore[attr-defined]
        own, other = getattr(parameter, name, None), getattr(spare, name, None)
        setattr(parameter, name, other)
        setattr(spare, name, own)
    # Python's object has the hooks too, and those were not swapped.
    _pass_on(new, parameter)
