# SPDX-License-Identifier: MIT
"""The operator through which compiled code uses offloaded weights.

A graph has a weight's token in the weight's place, so it holds no weight between two operations,
and none for its backward pass. CUDA graphs are made of the parts between these calls.
"""

from __future__ import annotations

import functools
import itertools
import json
import operator
from collections.abc import Callable, Sequence
from typing import Any, Optional

import torch

from ._form import Form

# A weight's form, device and dtype; or None for an ordinary tensor.
Description = Optional[tuple[Form, torch.device, torch.dtype]]

_aten = torch.ops.aten
_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "addmm": torch.addmm,
    "bmm": torch.bmm,
    "clone": torch.clone,
    "embedding": torch.embedding,
    "index": operator.getitem,
    "mm": torch.mm,
}
_serials = itertools.count()


def whole_call(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...] | None:
    """Returns the name and the tensors, if the operator can do it with no copy of a weight."""
    if func in (_aten.addmm.default, _aten.bmm.default, _aten.mm.default) and not kwargs:
        return func.overloadpacket.__name__, *args
    if func is _aten.embedding.default:
        return "embedding", *args[:2]
    if func is _aten.index.Tensor and len(args[1]) == 1 and args[1][0].dtype.is_signed:
        return "index", args[0], args[1][0]
    return None


def call(name: str, tensors: list[torch.Tensor], forms: Sequence[Description]) -> torch.Tensor:
    """The serial number keeps the compiler from joining two fetches, and saving their result."""
    text = json.dumps(forms, default=str)
    return torch.ops.gputopo.call(name, tensors, text, next(_serials))  # type: ignore[no-any-return]


@functools.lru_cache(4096)
def _parse(text: str) -> list[Description]:
    def dtype(name: str) -> Any:
        return getattr(torch, name.removeprefix("torch."))

    def parse(form: Any, device: str, own_dtype: str) -> Description:
        shape, strides, offset, stored_dtype = form
        form = Form(tuple(shape), tuple(strides), offset, dtype(stored_dtype))
        return form, torch.device(device), dtype(own_dtype)

    return [each and parse(*each) for each in json.loads(text)]


def _run(make: Callable[..., Any], name: str, tensors: list[Any], text: str, _: int) -> Any:
    pairs = zip(tensors, _parse(text))
    return _FUNCTIONS[name](*(make(each, *form) if form else each for each, form in pairs))


def _empty(_: torch.Tensor, form: Form, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(form.shape, form.strides, dtype=dtype, device=device)


@functools.cache
def define(weight: Callable[..., torch.Tensor]) -> Any:
    """Takes what makes a weight of its token and its description. The result must stay alive."""
    library = torch.library.Library("gputopo", "FRAGMENT")
    tags = [torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []
    library.define("call(str name, Tensor[] tensors, str forms, int serial) -> Tensor", tags=tags)
    library.impl("call", functools.partial(_run, weight), "CompositeExplicitAutograd")
    torch.library.register_fake("gputopo::call", functools.partial(_run, _empty), lib=library)
    return library
