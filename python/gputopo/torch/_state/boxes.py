# SPDX-License-Identifier: MIT
"""The parts of a tensor that this rank has, and their places in the whole tensor."""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple

import torch

from .._tensors import is_plain

Shape = tuple[int, ...]


class Box(NamedTuple):
    offsets: Shape
    tensor: torch.Tensor


def is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing, since no value can be of a class whose module has not been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_dtensor(value: Any) -> bool:
    return is_instance(value, "torch.distributed.tensor", "DTensor")


def is_sharded(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (
        hasattr(value, "__create_chunk_list__") or hasattr(value, "local_shards")
    )


def _memory_of(tensor: Any) -> torch.Tensor | None:
    """A tensor of PyTorch's own class over the same elements, if those are all that it has."""
    kind = type(tensor)
    if is_plain(tensor):
        return tensor  # type: ignore[no-any-return]
    if torch.nn.parameter.is_lazy(tensor):
        return None
    if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
        return None
    if kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return tensor.detach().as_subclass(torch.Tensor)  # type: ignore[no-any-return]
    # The weights of float8 training wrap one ordinary tensor.
    names = tensor.__tensor_flatten__()[0] if hasattr(kind, "__tensor_flatten__") else []
    inner = getattr(tensor, names[0]) if len(names) == 1 else None
    is_same = inner is not None and (inner.shape, inner.dtype) == (tensor.shape, tensor.dtype)
    return _memory_of(inner) if is_same else None


@functools.lru_cache(1024)
def _offsets_of(shape: torch.Size, mesh: Any, placements: tuple[Any, ...]) -> Shape:
    from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

    return tuple(compute_local_shape_and_global_offset(shape, mesh, placements)[1])


def _shards_of(name: str, tensor: Any) -> list[tuple[Any, Any]]:
    if hasattr(tensor, "local_shards"):
        return [(each.metadata.shard_offsets, each.tensor) for each in tensor.local_shards()]
    if is_dtensor(tensor):
        if any(each.is_partial() for each in tensor.placements):
            raise ValueError(f"{name!r} has a Partial placement; redistribute() it first")
        if tensor.device_mesh.get_coordinate() is None:
            return []
        if not is_sharded(local := tensor._local_tensor):
            return [(_offsets_of(tensor.shape, tensor.device_mesh, tensor.placements), local)]
    from torch.distributed.checkpoint.metadata import MetadataIndex

    return [
        (chunk.offsets, tensor.__get_tensor_shard__(MetadataIndex(name, chunk.offsets, number)))
        for number, chunk in enumerate(tensor.__create_chunk_list__())
    ]


def boxes_of(name: str, value: Any) -> list[Box] | None:
    """None stands for a value that must be pickled, such as a number or a sparse tensor."""
    if not isinstance(value, torch.Tensor):
        return None
    if is_plain(value):
        return [Box((0,) * value.ndim, value)]
    if not hasattr(value, "local_shards") and value.is_meta:
        raise ValueError(f"{name!r} is on the meta device; give it memory, as to_empty() does")
    if not is_sharded(value):
        memory = _memory_of(value)
        return None if memory is None else [Box((0,) * value.ndim, memory)]
    if 0 in value.shape:
        return [Box((0,) * len(value.shape), torch.empty(value.shape, dtype=value.dtype))]
    boxes = []
    for offsets, shard in _shards_of(name, value):
        if (memory := _memory_of(shard)) is None:
            raise ValueError(f"the shards of {name!r} are sparse or quantized; convert them")
        boxes += [Box(tuple(offsets), memory)] if memory.numel() else []
    return boxes
