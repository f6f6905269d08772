# SPDX-License-Identifier: MIT
"""Lets an optimizer's state be copied late, during the next forward and backward passes.

That is safe only for a tensor that nothing reaches except through optimizer.state. That attribute
is then replaced by a stand-in, whose first use waits for the copy. Weights are never copied late,
since any code may change them without a trace, as with weight.data.clamp_().
"""

from __future__ import annotations

import collections
import operator
import sys
from collections.abc import Callable
from typing import Any

import torch

from .boxes import is_dtensor


def _count_references(get: Callable[[Any, Any], Any], holder: Any, key: Any) -> int:
    return sys.getrefcount(get(holder, key))


def _count_users(tensor: Any) -> tuple[int, int]:
    return tensor._use_count(), torch._C._storage_Use_Count(tensor.untyped_storage()._cdata)


# The counts for an object that only its holder has.
_ONE_REFERENCE = _count_references(operator.getitem, [object()], 0)
_ONE_USER = _count_users(torch.empty(1, device="cpu"))


def _is_private(get: Callable[[Any, Any], Any], holder: Any, key: Any) -> bool:
    return _count_references(get, holder, key) == _ONE_REFERENCE


def private_tensors(optimizer: Any) -> set[int]:
    """The ids of the tensors that only optimizer.state leads to. Ask before state_dict()."""
    # A CUDA graph changes tensors through their addresses. An optimizer that has the option
    # "capturable" refuses to be captured without it, and of any other nothing is known.
    if "state" not in vars(optimizer) or any(
        group.get("capturable", True) for group in optimizer.param_groups
    ):
        return set()
    len(optimizer.state)  # This ends the guard of an earlier save.
    if not _is_private(getattr, optimizer, "state"):
        return set()
    found = set()
    for parameter in optimizer.state:
        if not _is_private(operator.getitem, optimizer.state, parameter):
            continue
        state = optimizer.state[parameter]
        for key in state if isinstance(state, dict) else ():
            if not _is_private(operator.getitem, state, key):
                continue
            tensor = state[key]
            if is_dtensor(tensor) and _is_private(getattr, tensor, "_local_tensor"):
                tensor = tensor._local_tensor
            if type(tensor) is torch.Tensor and tensor.layout is torch.strided:
                found |= {id(tensor)} if _count_users(tensor) == _ONE_USER else set()
    return found


class Guard(collections.UserDict[Any, Any]):
    """Stands in for optimizer.state, and calls wait() before it gives anything out."""

    def __init__(self, optimizer: Any, wait: Callable[[], None]) -> None:
        self._optimizer, self._state, self._wait = optimizer, optimizer.state, wait
        optimizer.state = self

    def remove(self) -> None:
        if self._optimizer.state is self:
            self._optimizer.state = self._state

    @property
    def data(self) -> Any:  # type: ignore[override]
        self._wait()
        self.remove()
        return self._state

    def __missing__(self, key: Any) -> Any:
        return self.data[key]

    def copy(self) -> Any:
        return self.data.copy()

    __copy__ = copy

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.data.__reduce_ex__(protocol)
