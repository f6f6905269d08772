# SPDX-License-Identifier: MIT
"""Puts a model back as it was, after offload() has failed or was interrupted.

To keep every old weight until the end would take twice the model's size in memory. So a weight
is let go once a region has its bytes, and is made again from those if nobody else has kept it.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

from ._guard import guard
from ._items import Item


def _can_be_made_again(tensor: torch.Tensor) -> bool:
    """Whether a new parameter with the same bytes, gradient and attributes would be its equal."""
    return (
        type(tensor) is nn.Parameter
        and tensor.nbytes == tensor.untyped_storage().nbytes()
        and tensor.stride() == torch.empty_like(tensor, device="meta").stride()
        and not (
            tensor.is_inference() or (tensor.is_cpu and (tensor.is_shared() or tensor.is_pinned()))
        )
        and not (tensor._backward_hooks or getattr(tensor, "_post_accumulate_grad_hooks", None))
    )


class _Released:
    """All of a parameter but its bytes. It keeps neither the parameter nor its memory alive."""

    def __init__(self, tensor: torch.Tensor, read: Callable[[], torch.Tensor]) -> None:
        self._tensor, self._storage = weakref.ref(tensor), weakref.ref(tensor.untyped_storage())
        self._form, self._read = torch.empty_like(tensor, device="meta"), read
        self._requires_grad, self._grad = tensor.requires_grad, tensor.grad
        self._attributes, self._device = dict(vars(tensor)), tensor.device

    def _data(self) -> torch.Tensor:
        form = self._form
        # A state_dict() that was taken before still has the memory, and goes on sharing it.
        if (storage := self._storage()) is not None:
            empty = torch.empty(0, dtype=form.dtype, device=self._device)
            return empty.set_(storage, 0, form.shape, form.stride())
        return self._read().to(self._device)

    def revive(self) -> torch.Tensor:
        if (tensor := self._tensor()) is None:
            tensor = nn.Parameter(self._data(), self._requires_grad)
            tensor.grad = self._grad
            vars(tensor).update(self._attributes)
        return tensor


class _Original(NamedTuple):
    places: list[tuple[nn.Module, str]]
    value: torch.Tensor | _Released


class Undo:
    """Remembers which tensor each place of a model had. It keeps no item and no pager alive."""

    def __init__(self, models: list[nn.Module]) -> None:
        self._models = models
        self._moved: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]] = []
        self._originals: dict[int, _Original] = {}

    def remember(self, items: list[Item]) -> None:
        """Call it before the first change. Items that were untied still have the same tensor."""
        for item in items:
            original = self._originals.setdefault(id(item.tensor), _Original([], item.tensor))
            original.places.extend(item.places)

    def release(self, tensor: torch.Tensor, read: Callable[[], torch.Tensor]) -> None:
        """Lets the tensor go if it can be made again from what read() gives."""
        if id(tensor) in self._originals and _can_be_made_again(tensor):
            places = self._originals[id(tensor)].places
            self._originals[id(tensor)] = _Original(places, _Released(tensor, read))

    def move(self, parameter: torch.Tensor, copy: torch.Tensor) -> None:
        """Gives it the copy as its data, so that an optimizer that has it goes on working."""
        gradient = parameter.grad
        self._moved.append((parameter, parameter.data, gradient))
        parameter.data = copy
        parameter.grad = None if gradient is None else gradient.to(copy.device)

    def _restore(self) -> None:
        for parameter, data, gradient in self._moved:
            parameter.data, parameter.grad = data, gradient
        # The stand-ins go first, since each of them keeps all the regions alive.
        for places, value in self._originals.values():
            for module, name in places:
                setattr(module, name, None if isinstance(value, _Released) else value)
        # A region is then freed as soon as its last weight has been copied back.
        for key in list(self._originals):
            places, value = self._originals[key]
            if isinstance(value, _Released):
                value = value.revive()
                self._originals[key] = _Original(places, value)
                for module, name in places:
                    setattr(module, name, value)
        for model in self._models:
            guard(model)

    def run(self) -> None:
        """A further Ctrl-C does not stop it, since the model would be left without weights."""
        while self._originals:
            with contextlib.suppress(KeyboardInterrupt), torch.inference_mode(False):
                self._restore()
                self._originals = {}
