# SPDX-License-Identifier: MIT
"""Tensors whose values are still in a checkpoint's files.

A model's own library loads these as it would real tensors. Its views, casts, stacks and
concatenations are only noted, so that each byte is later read straight to its final place. Any
other operation reads its operands first, and so gives what it always gives.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from ._fill import Read, fill
from ._shards import Stored
from ._tensors import CPU

_aten = torch.ops.aten
_DATA: Any = torch._C.TensorBase.data
_COPIES = _aten._to_copy.default, _aten.clone.default
_JOINS = _aten.cat.default, _aten.stack.default


class _Recipe(NamedTuple):
    """How a storage is filled: from a file, or with a value at each of some indexes."""

    form: torch.Tensor
    stored: Stored | None = None
    parts: tuple[tuple[Any, _Value], ...] = ()


class _Value(NamedTuple):
    """A view of what a recipe makes. A form is a tensor on the meta device."""

    recipe: _Recipe
    form: torch.Tensor

    def stored(self) -> Stored | None:
        if self.recipe.stored is None or self.form is self.recipe.form:
            return self.recipe.stored
        shard, entry = self.recipe.stored
        return shard, entry.viewed_as(self.form)


@dataclass(eq=False)
class _Storage:
    """All views share it. Once it has been read, the tensor counts, since it may have changed."""

    source: _Recipe | torch.Tensor


def _geometry(form: torch.Tensor) -> tuple[Any, Any, Any]:
    return form.shape, form.stride(), form.storage_offset()


def _empty(form: torch.Tensor, device: torch.device) -> torch.Tensor:
    """As empty_like(), which for a tensor on the meta device runs slowly in Python."""
    if form.is_contiguous():
        return torch.empty(form.shape, dtype=form.dtype, device=device)
    return torch.empty_like(form, device=device)


def _fill_all(pairs: Iterable[tuple[torch.Tensor, _Value]]) -> None:
    later: list[tuple[torch.Tensor, _Value]] = []

    def reads(pairs: Iterable[tuple[torch.Tensor, _Value]]) -> Iterator[Read]:
        for out, value in pairs:
            whole = value.recipe.form
            if stored := value.stored():
                yield out, *stored
            # Two casts in a row may round twice, so they are never made into one.
            elif out.dtype == whole.dtype and _geometry(value.form) == _geometry(whole):
                yield from reads((out[index], part) for index, part in value.recipe.parts)
            else:
                later.append((out, value))

    fill(reads(pairs))
    for out, (recipe, form) in later:
        out.copy_(_make(recipe, out.device).as_strided(*_geometry(form)))


def _make(recipe: _Recipe, device: torch.device) -> torch.Tensor:
    tensor = _empty(recipe.form, device)
    _fill_all([(tensor, _Value(recipe, recipe.form))])
    return tensor


class Lazy(torch.Tensor):
    # In slots, these are not among the attributes that pass to the real parameter.
    __slots__ = ("_is_param", "_lazy")
    _lazy: tuple[_Storage, torch.Tensor]

    @staticmethod
    def __new__(cls, storage: _Storage, form: torch.Tensor, device: torch.device) -> Lazy:
        self: Lazy = torch.Tensor._make_wrapper_subclass(
            cls, *_geometry(form), dtype=form.dtype, device=device
        )
        # So an extension in C++ gets an error, and not a null pointer.
        torch._C._set_throw_on_mutable_data_ptr(self)
        self._lazy = storage, form
        return self

    @classmethod
    def of(cls, stored: Stored) -> Lazy:
        shard, entry = stored
        form = whole = entry.form()
        if entry.strides:
            # A tensor in one of PyTorch's files may have gaps, or repeat its elements.
            whole = form.as_strided((entry.span(),), (1,))
            stored = shard, entry.viewed_as(whole)
        return cls(_Storage(_Recipe(whole, stored)), form, CPU)

    def _value(self) -> _Value | None:
        storage, form = self._lazy
        return _Value(storage.source, form) if isinstance(storage.source, _Recipe) else None

    def stored(self) -> Stored | None:
        """Returns the range of a file that has exactly this tensor, if there is one."""
        value = self._value()
        return value.stored() if value and self.is_contiguous() else None

    def materialize(self) -> torch.Tensor:
        """Returns an ordinary tensor that shares its memory with this one from now on."""
        storage, form = self._lazy
        if isinstance(storage.source, _Recipe):
            storage.source = _make(storage.source, self.device)
        return storage.source.as_strided(*_geometry(form))

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs, first = kwargs or {}, args[0]
        result: Any = None
        # A reshape that has to copy ends in an unsafe view.
        if (func.is_view or func is _aten._unsafe_view.default) and isinstance(first, Lazy):
            result = _note_view(func, first, args[1:], kwargs)
        elif func in _COPIES:
            result = _note_copy(func, first, kwargs)
        elif func in _JOINS:
            result = _note_join(func, *args, **kwargs)
        elif func is _aten.equal.default:
            # Tying compares the largest weights of a model.
            result = torch.equal(*map(uncached, args))
        if result is not None:
            return result
        if isinstance(first, Lazy) and torch.Tag.inplace_view in func.tags:
            raise NotImplementedError(f"{func} cannot reshape a weight that is being loaded")
        args, kwargs = tree_map_only(Lazy, Lazy.materialize, (args, kwargs))
        return func(*args, **kwargs)

    @property
    def data(self) -> torch.Tensor:
        return self.materialize()

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        if not isinstance(value, Lazy):
            whole = value.detach()
            form = torch.empty(0, dtype=whole.dtype, device="meta")
            value = Lazy(_Storage(whole), form.as_strided(*_geometry(whole)), whole.device)
        _DATA.__set__(self, value)
        self._lazy = value._lazy

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        new = self.detach().clone()
        new = nn.Parameter(new, self.requires_grad) if isinstance(self, nn.Parameter) else new
        vars(new).update(copy.deepcopy(vars(self), memo))
        return new

    def data_ptr(self) -> int:
        return self.materialize().data_ptr()

    def untyped_storage(self) -> Any:
        return self.materialize().untyped_storage()

    def tolist(self) -> Any:
        return self.materialize().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self.materialize().numpy(force=force)


@contextlib.contextmanager
def assignable_to_data() -> Iterator[None]:
    """PyTorch does not dispatch tensor.data = lazy, and would leave the tensor without memory."""

    def assign(tensor: torch.Tensor, value: torch.Tensor) -> None:
        _DATA.__set__(tensor, value.materialize() if isinstance(value, Lazy) else value)

    with contextlib.ExitStack() as stack:
        # One load may start another.
        if "data" not in vars(torch.Tensor):
            torch.Tensor.data = property(_DATA.__get__, assign)  # type: ignore[assignment]
            stack.callback(delattr, torch.Tensor, "data")
        yield


def _note_view(func: Any, base: Lazy, args: Any, kwargs: Any) -> Any:
    storage, form = base._lazy
    views = form if func is _aten.detach.default else func(form, *args, **kwargs)
    if not isinstance(views, torch.Tensor):
        return [Lazy(storage, view, base.device) for view in views]
    has_same_values = views.dtype == form.dtype and not (views.is_conj() or views.is_neg())
    return Lazy(storage, views, base.device) if has_same_values else None


def _note_copy(func: Any, source: Lazy, options: dict[str, Any]) -> torch.Tensor | None:
    value, device = source._value(), options.get("device") or source.device
    if value is None or options.get("pin_memory"):
        return None
    form: torch.Tensor = func(value.form, **{k: v for k, v in options.items() if k != "device"})
    if device.type == "meta":
        return form
    return Lazy(_Storage(_Recipe(form, parts=((..., value),))), form, device)


def _note_join(func: Any, tensors: list[torch.Tensor], dim: int = 0) -> Lazy | None:
    values = [value for each in tensors if isinstance(each, Lazy) and (value := each._value())]
    if len(values) < len(tensors) or len({(each.ndim, each.device) for each in tensors}) > 1:
        return None
    form = func([value.form for value in values], dim)
    before, start, parts = (slice(None),) * (dim % form.ndim), 0, []
    for number, value in enumerate(values):
        if func is _aten.stack.default:
            parts.append(((*before, number), value))
        else:
            parts.append(((*before, slice(start, start := start + value.form.shape[dim])), value))
    return Lazy(_Storage(_Recipe(form, parts=tuple(parts))), form, tensors[0].device)


def uncached(tensor: torch.Tensor) -> torch.Tensor:
    """Returns any tensor's values in an ordinary one, which a lazy tensor does not keep alive."""
    return read([tensor], tensor.device)[0] if isinstance(tensor, Lazy) else tensor


def read(tensors: list[Lazy], device: torch.device) -> list[torch.Tensor]:
    """Returns an ordinary copy of each on the device. They are read as one request."""
    copies: list[torch.Tensor] = []

    def pairs() -> Iterator[tuple[torch.Tensor, _Value]]:
        for tensor in tensors:
            copies.append(_empty(tensor._lazy[1], device))
            if value := tensor._value():
                yield copies[-1], value
            else:
                copies[-1].copy_(tensor.materialize())

    _fill_all(pairs())
    return copies
