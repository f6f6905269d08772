# SPDX-License-Identifier: MIT
"""Tensors that stand for offloaded weights, and fetch them for each operation that reads them.

So it does not matter which module uses a weight, and a view of one, such as one expert of many,
fetches only its own bytes. Autograd saves the stand-in, so the backward pass fetches it again.
"""

from __future__ import annotations

import contextlib
import copy
import errno
import functools
import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import nn
from torch._C import DisableTorchFunctionSubclass
from torch._compile import _disable_dynamo
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from . import _compiled
from ._address import Address, Storage
from ._form import Form, flagged
from ._pager import Home
from ._rows import PICKERS, pick_rows
from ._tensors import ALIGNMENT, CPU

_aten = torch.ops.aten
# These return a new tensor and change none, and their tensors are plain arguments.
_PRODUCTS = {_aten.addmm.default, _aten.bmm.default, _aten.convolution.default, _aten.mm.default}
# So do these, and each would come to __torch_dispatch__ in several steps.
_DIRECT = {
    torch.addmm,
    torch.conv1d,
    torch.conv2d,
    torch.conv3d,
    torch.conv_transpose1d,
    torch.conv_transpose2d,
    torch.conv_transpose3d,
    torch.matmul,
    nn.functional.linear,
    torch.Tensor.matmul,
}
_OWN_ATTRIBUTES = {"_copy_for_ctypes", "_form", "_home", "_is_param", "_token"}
_BAGS = {_aten.embedding_bag.default, _aten.embedding_bag.padding_idx}
_NOT_SHARED = "no ordinary tensor can share an offloaded weight's memory; use its clone()"


class Weight(torch.Tensor):
    """Without __torch_function__, for modules that would take another path on seeing that.

    Its dtype is its form's, unless it stands for autocast's copy of the weight. While
    torch.compile traces, its token is fake and it has no home.
    """

    _token: torch.Tensor
    _home: Home
    _form: Form
    _is_cast = False

    @staticmethod
    def __new__(
        cls: Any, token: torch.Tensor, form: Form, device: torch.device, dtype: torch.dtype
    ) -> Any:
        # A view of a weight shares its version counter, which an inference tensor would lack.
        if torch.is_inference_mode_enabled():
            with torch.inference_mode(False):
                return Weight.__new__(cls, token, form, device, dtype)
        self = torch.Tensor._make_wrapper_subclass(
            cls, form.shape, form.strides, form.offset, dtype=dtype, device=device
        )
        # So an extension in C++ gets an error, and not a null pointer.
        torch._C._set_throw_on_mutable_data_ptr(self)
        self._token, self._form = token, form
        if dtype is not form.dtype:
            self._is_cast = True
        if type(token) is torch.Tensor:
            self._home = token.untyped_storage().home  # type: ignore[attr-defined]
        return self

    @classmethod
    def over(cls, home: Home, form: Form) -> Weight:
        _refuse_as_data()
        return cls(home.new_token(), form, home.pager.torch_device, form.dtype)  # type: ignore[no-any-return]

    def _like(self, form: Form, dtype: torch.dtype) -> Weight:
        return type(self)(self._token, form, self.device, dtype)  # type: ignore[no-any-return]

    def _stored_anew(self, value: torch.Tensor) -> Weight:
        """Returns another weight within this one's budget."""
        pager = self._home.pager
        (home,) = pager.store([value])
        pager.note_change()
        return self.over(home, Form.dense(value))

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        with DisableTorchFunctionSubclass():
            return ["_token"], (self._form, self.device, self.dtype)

    @classmethod
    def __tensor_unflatten__(cls, inner: dict[str, Any], rest: Any, *_: Any) -> Weight:
        return cls(inner["_token"], *rest)  # type: ignore[no-any-return]

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    @_disable_dynamo
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        with DisableTorchFunctionSubclass():
            return _dispatch(func, args, kwargs or {})

    def copy_to(self, device: torch.device) -> torch.Tensor:
        """An ordinary tensor with its values, made without any use of the budget."""
        with DisableTorchFunctionSubclass():
            return _copy(self, CPU).to(device)

    @property
    def data(self) -> torch.Tensor:
        """As any tensor's, it has a version counter of its own."""
        return (
            self.detach() if torch.compiler.is_compiling() else self._like(self._form, self.dtype)
        )

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        with DisableTorchFunctionSubclass(), torch.no_grad():
            _rebind(self, value)

    def data_ptr(self) -> Any:
        return Address(self._home, self._form.span()[0], self)

    def untyped_storage(self) -> Any:
        """Only the compiler gets PyTorch's own, which has no memory and would crash a reader."""
        is_for_compiler = torch._guards.TracingContext.try_get() or torch.compiler.is_compiling()
        if not is_for_compiler and not _is_traced(self):
            return Storage(self._home)
        with DisableTorchFunctionSubclass():
            return torch.Tensor.untyped_storage(self)

    def storage(self) -> NoReturn:
        Storage.refuse()

    _typed_storage = storage

    def __dlpack__(self, *_: Any, **__: Any) -> NoReturn:
        raise BufferError("an offloaded weight is not always at its address; share its clone()")

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It is saved as an ordinary tensor of its device, but from host memory."""
        if _is_traced(self):
            # The compiler's cache makes its keys so.
            return str, ((type(self), self.__tensor_flatten__(), self.requires_grad),)
        if isinstance(self, nn.Parameter):
            return torch._utils._rebuild_parameter, (
                self.detach(),
                self.requires_grad,
                OrderedDict(),
            )
        rebuild = torch._utils._rebuild_device_tensor_from_cpu_tensor
        return rebuild, (self.copy_to(CPU), self.dtype, str(self.device), False)

    def __deepcopy__(self, memo: Any) -> Any:
        """A model's copy is offloaded too. A part's copy, which peft makes to train, is not."""
        is_of_model = any(id(model) in memo for model in self._home.pager.models)
        new = self._stored_anew(self) if is_of_model else self.copy_to(self.device)
        if isinstance(self, nn.Parameter):
            new = nn.Parameter(new, self.requires_grad)
        vars(new).update(copy.deepcopy(attributes_of(self), memo))
        return new

    def __repr__(self) -> str:  # type: ignore[override]
        return f"<offloaded weight {tuple(self.shape)} of {self.dtype} for {self.device}>"

    def __format__(self, form: str) -> str:
        return format(self.item(), form) if self.ndim == 0 else repr(self)

    def tolist(self) -> Any:
        return self.copy_to(CPU).tolist()

    def numpy(self, *, force: bool = False) -> Any:
        """It is a copy, so it is read-only where a write would have changed an ordinary tensor."""
        array = self.copy_to(CPU if force else self.device).numpy(force=force)
        if self.is_cpu:
            array.flags.writeable = False
        return array


class QuickWeight(Weight):
    """Goes straight to the operations that most weights are for."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        with DisableTorchFunctionSubclass():
            if (
                not torch.compiler.is_compiling()
                and func in _DIRECT
                and len(types) == 1
                and not kwargs
            ):
                return _call_directly(func, args)
            return func(*args, **(kwargs or {}))


@functools.cache
def _refuse_as_data() -> Any:
    """tensor.data = weight would leave the tensor without memory. The result must stay alive.

    PyTorch tells neither class of that assignment, but first asks this operator. Only calls with
    a subclass that dispatches in Python have the key, so ordinary tensors never come here.
    """
    operator = _aten._has_compatible_shallow_copy_type.default

    def is_compatible(tensor: torch.Tensor, value: torch.Tensor) -> Any:
        if isinstance(value, Weight) and not isinstance(tensor, Weight):
            raise RuntimeError(_NOT_SHARED)
        return operator.decompose(tensor, value)

    library = torch.library.Library("aten", "IMPL")
    library.impl(operator, is_compatible, "PythonTLSSnapshot")
    return library


def attributes_of(tensor: torch.Tensor) -> dict[str, Any]:
    """Those that the program has given it."""
    return {name: value for name, value in vars(tensor).items() if name not in _OWN_ATTRIBUTES}


@_disable_dynamo
def _call_directly(func: Any, args: tuple[Any, ...]) -> Any:
    # Whatever watches the operations must see the stand-ins, since it may keep what it sees.
    is_watched = (
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    )
    is_tracked = torch.is_grad_enabled() and any(getattr(a, "requires_grad", 0) for a in args)
    if is_watched or is_tracked or any(map(_is_traced, args)):
        if torch._C._is_any_autocast_enabled():
            args = tuple(_autocast(each) if isinstance(each, Weight) else each for each in args)
        return func(*args)
    return _call(func, args, True)


def _autocast(weight: Weight) -> Weight:
    """Autograd would keep autocast's copy of each weight, so it gets a stand-in for that copy."""
    kind = weight.device.type
    is_eligible = weight.is_floating_point() and weight.dtype is not torch.float64
    if (
        weight.requires_grad
        or _is_traced(weight)
        or not is_eligible
        or not torch.is_autocast_enabled(kind)
    ):
        return weight
    return weight._like(weight._form, torch.get_autocast_dtype(kind))


def _read(weights: list[Weight], device: torch.device) -> tuple[torch.Tensor, int]:
    """Returns a copy of the bytes of views of one weight, and where those begin in its home."""
    spans = [weight._form.span() for weight in weights]
    start = min(first for first, _ in spans) // ALIGNMENT * ALIGNMENT
    return weights[0]._home.read(start, max(map(sum, spans)) - start, device), start


def _copy(weight: Weight, device: torch.device) -> torch.Tensor:
    """An ordinary tensor with its strides and its alignment."""
    form = weight._form
    if not weight._is_cast:
        return form.within(*_read([weight], device))
    line = Form((form.span()[1] // form.dtype.itemsize,), (1,), form.offset, form.dtype)
    cast: torch.Tensor = _call(torch.Tensor.to, (weight._like(line, form.dtype), weight.dtype))
    return cast.as_strided(form.shape, form.strides).to(device)


def _call(function: Callable[..., Any], args: tuple[Any, ...], has_flags: bool = False) -> Any:
    """Calls it with the values of the weights. With has_flags, those have their requires_grad."""
    pager, given, watches = None, list(args), []
    for place, weight in enumerate(args):
        if isinstance(weight, Weight):
            home, form = weight._home, weight._form
            pager = pager or home.pager
            if weight._is_cast or home.pager is not pager or 0 in form.shape:
                given[place] = _copy(weight, weight.device)
            else:
                given[place] = home.range(form, has_flags and weight.requires_grad)
                if home.watch:
                    watches.append(home.watch)
    assert pager
    try:
        result = pager.call(function, tuple(given))
        for watch in watches:
            watch.check()
        return result
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
    # Work on parts of the weights would round differently, so they get whole copies for this call.
    weights = {place: each for place, each in enumerate(args) if isinstance(each, Weight)}
    pager.largest_copy = max(pager.largest_copy, sum(w._form.span()[1] for w in weights.values()))
    for place, weight in weights.items():
        given[place] = flagged(_copy(weight, weight.device), has_flags and weight.requires_grad)
    return function(*given)


@functools.cache
def _is_composite(func: Any) -> bool:
    """Such as reshape, which is a view only sometimes."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), key))


def _view(func: Any, weight: Weight, args: Any, kwargs: Any) -> Any:
    form = weight._form
    if func is _aten.t.default and len(form.shape) == 2:
        return weight._like(Form(form.shape[::-1], form.strides[::-1], *form[2:]), weight.dtype)
    if func is _aten.detach.default:
        return weight._like(form, weight.dtype)
    is_symbolic = any(isinstance(each, torch.SymInt) for each in tree_leaves((args, kwargs)))
    if is_symbolic or func in (_aten._conj.default, _aten._neg_view.default):
        with torch.inference_mode(False), torch.no_grad():
            return func(weight.clone(), *args, **kwargs)

    def stand_in(meta: torch.Tensor) -> Weight:
        return weight._like(Form.of(meta), weight.dtype if weight._is_cast else meta.dtype)

    count = weight._token.numel() // form.dtype.itemsize
    with _disable_current_modes() if _is_traced(weight) else contextlib.nullcontext():
        whole = torch.empty(count, dtype=form.dtype, device="meta")
        views = func(whole.as_strided(form.shape, form.strides, form.offset), *args, **kwargs)
    return tree_map_only(torch.Tensor, stand_in, views)


def _is_traced(value: Any) -> bool:
    return isinstance(value, Weight) and type(value._token) is not torch.Tensor


def _trace(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Has the graph call the operation over the weights, or else over copies of them."""

    def call(name: str, *tensors: torch.Tensor) -> torch.Tensor:
        forms = [t.__tensor_flatten__()[1] if isinstance(t, Weight) else None for t in tensors]
        return _compiled.call(name, [getattr(t, "_token", t) for t in tensors], forms)

    if func._schema.is_mutable and _written(func, args, kwargs):
        raise RuntimeError("compiled code cannot change an offloaded weight; do that outside it")
    _compiled.define(Weight)
    if whole := _compiled.whole_call(func, args, kwargs):
        return call(*whole)
    args, kwargs = tree_map_only(Weight, functools.partial(call, "clone"), (args, kwargs))
    return func(*args, **kwargs)


def _dispatch(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if func in _PRODUCTS and not kwargs and not any(map(_is_traced, args)):
        return _call(func, args)
    first = args[0] if args and isinstance(args[0], Weight) else None
    # Only under inference mode do such operations come here whole.
    if first is not None and (func.is_view or func in _BAGS) and _is_composite(func):
        return func.decompose(*args, **kwargs)
    if first is not None and func.is_view:
        views = _view(func, first, args[1:], kwargs)
        for view in filter(_is_traced, tree_leaves(views)) if _is_traced(first) else ():
            # The compiler tells by the storage that a graph returns a view of its input.
            torch._functionalize_unsafe_set(view, first)
        return views
    leaves, tree = tree_flatten((args, kwargs))
    if any(map(_is_traced, leaves)):
        return _trace(func, args, kwargs)
    if func.overloadpacket is _aten.set_:
        raise RuntimeError(_NOT_SHARED)
    if func._schema.is_mutable and (written := _written(func, args, kwargs)):
        return _write(func, args, kwargs, written)
    if first is not None and func is _aten._to_copy.default and kwargs.get("device") == CPU:
        return func(_copy(first, CPU), **kwargs)
    if first is not None and func in PICKERS and first.is_contiguous() and not first._is_cast:
        picked = pick_rows(func, first._home, first._form, args)
        if picked is not None:
            return picked
    if func is _aten.copy_.default and args[0].is_cpu:
        return func(args[0], _copy(args[1], CPU))

    def work(*values: Any) -> Any:
        real = [value for value, leaf in zip(values, leaves) if leaf is not value]
        real_args, real_kwargs = tree_unflatten(list(values), tree)
        if torch.is_inference_mode_enabled():
            # Whole operations such as linear come here then, and pick kernels by autograd's flags.
            with torch.overrides.enable_reentrant_dispatch():
                result = func(*real_args, **real_kwargs)
        else:
            result = func(*real_args, **real_kwargs)
        return tree_map_only(torch.Tensor, functools.partial(_apart_from, real), result)

    return _call(work, tuple(leaves), torch.is_inference_mode_enabled())


def _apart_from(weights: list[torch.Tensor], result: torch.Tensor) -> torch.Tensor:
    """Some operations that are no views may still return their argument."""
    is_alias = any(torch._C._is_alias_of(result, each) for each in weights)  # type: ignore[attr-defined]
    return result.clone() if is_alias else result


def _written(func: Any, args: Any, kwargs: Any) -> list[Weight]:
    values = [
        args[place] if place < len(args) else kwargs.get(argument.name)
        for place, argument in enumerate(func._schema.arguments)
        if argument.alias_info and argument.alias_info.is_write
    ]
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Weight)]


def _write(func: Any, args: Any, kwargs: Any, written: list[Weight]) -> Any:
    """The operation changes copies, so a weight stays as it was if that fails."""
    if torch.Tag.inplace_view in func.tags:
        raise RuntimeError("an offloaded weight cannot be reshaped in place; set its .data")
    homes: dict[Home, list[Weight]] = {}
    for weight in written:
        homes.setdefault(weight._home, []).append(weight)
    data = {home: _read(views, views[0].device) for home, views in homes.items()}
    copies = {id(weight): weight._form.within(*data[weight._home]) for weight in written}
    args, kwargs = tree_map_only(Weight, lambda each: copies.get(id(each), each), (args, kwargs))
    result = func(*args, **kwargs)
    for home, (changed, start) in data.items():
        home.write(start, changed)
    originals = {id(copies[id(weight)]): weight for weight in written}
    return tree_map_only(torch.Tensor, lambda each: originals.get(id(each), each), result)


def _rebind(weight: Weight, value: torch.Tensor) -> None:
    """Sets .data. As with any tensor, earlier views of the weight keep its old values."""
    if value.device != weight.device:
        raise RuntimeError(
            f"an offloaded weight for {weight.device} cannot be given data on {value.device}; "
            "move that first, or call undo_offload()"
        )
    if not isinstance(value, Weight):
        # The weight, its token and this call refer to the home, and so would each view.
        has_views = sys.getrefcount(weight._home) > 3
        if not has_views and not weight._home.stored and Form.dense(value) == weight._form:
            weight.data.copy_(value)
            return
        value = weight._stored_anew(value)
    torch._C.TensorBase.data.__set__(weight, value)  # type: ignore[attr-defined]
    weight._token, weight._home, weight._form = value._token, value._home, value._form
