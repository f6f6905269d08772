# SPDX-License-Identifier: MIT
"""Loads a checkpoint into the tensors that a model already has."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn

from .._device import process
from ._fill import Read, check_shape, fill, selected
from ._format import Entry
from ._load import Slices
from ._progress import progress_line
from ._shards import Checkpoint, open_shards
from ._tensors import await_downloads, is_plain


class Unmatched(NamedTuple):
    """As load_state_dict() returns."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _own_tensors(model: nn.Module) -> dict[str, torch.Tensor]:
    """A hook may give state_dict() a copy, and filling that would leave the model as it was."""
    tensors = model.state_dict(keep_vars=True)
    own = [*model.parameters(), *model.buffers()]
    memory = {_memory_of(tensor) for tensor in own}
    for name, tensor in tensors.items():
        if not isinstance(tensor, torch.Tensor) or _memory_of(tensor) not in memory:
            raise ValueError(
                f"the model computes {name!r} for its state_dict(), so that cannot be filled in "
                "place; use load_state_dict(load_file(...)), or give a dict of the tensors to fill"
            )
    return tensors


def _memory_of(tensor: torch.Tensor) -> Hashable:
    return tensor.untyped_storage()._cdata if is_plain(tensor) else id(tensor)


def _place_of(tensor: torch.Tensor) -> Hashable:
    """Tied weights have the same."""
    if not is_plain(tensor):
        return id(tensor)
    return _memory_of(tensor), tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _own_part(name: str, tensor: Any, entry: Entry) -> tuple[torch.Tensor, Entry]:
    """Of a DTensor, this rank has what torch.chunk() gives it along each sharded dimension."""
    if not hasattr(type(tensor), "device_mesh"):
        return tensor, entry
    mesh, form = tensor.device_mesh, entry.form()
    for axis, (placement, rank) in enumerate(zip(tensor.placements, mesh.get_coordinate())):
        if type(placement).__name__ == "Shard":
            share = -(-form.shape[placement.dim] // mesh.size(axis))
            form = form[(slice(None),) * placement.dim + (slice(rank * share, (rank + 1) * share),)]
        elif not placement.is_replicate():
            raise ValueError(
                f"{name!r} is placed as {placement}; give its to_local(), and its index in slices"
            )
    with torch.no_grad():
        return tensor.to_local(), entry.viewed_as(form)


def _list_some(kind: str, names: list[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"{kind} {', '.join(f'{name!r:.200}' for name in names[:3])}{more}"


def load_into(
    target: nn.Module | Mapping[str, torch.Tensor],
    filename: Checkpoint,
    *,
    slices: Slices | None = None,
    names: Mapping[str, str] | None = None,
    strict: bool = True,
    progress: bool | None = None,
) -> Unmatched:
    """As load_state_dict(load_file(filename)), for a model or a dict of tensors, with no copy.

    Each tensor keeps its device and dtype. Both slices and names take the target's names: slices
    gives the index of the part to read, and names the checkpoint's name where that is another.
    Nothing is changed unless all names and shapes match.
    """
    is_model = isinstance(target, nn.Module)
    tensors = _own_tensors(target) if isinstance(target, nn.Module) else target
    slices, names = slices or {}, names or {}
    if unknown := {*slices, *names} - tensors.keys():
        raise ValueError(f"the target has no tensor {min(unknown, key=str)!r:.200}")
    shards = open_shards(filename, process.context, strided=True)
    stored = {entry.name: (n, entry) for n, shard in enumerate(shards) for entry in shard.entries}
    reads: dict[Hashable, tuple[int, int, Read]] = {}
    for name, tensor in tensors.items():
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{name!r} is no tensor, but a {type(tensor).__name__}")
        if names.get(name, name) not in stored:
            continue
        if tensor.is_meta:
            raise ValueError(f"{name!r} has no memory to fill; call the model's to_empty() first")
        number, entry = stored[names.get(name, name)]
        entry = selected(entry, slices[name]) if name in slices else entry
        check_shape(tensor, shards[number], entry)
        local, entry = _own_part(name, tensor, entry)
        reads[_place_of(tensor)] = number, entry.offset, (local, shards[number], entry)
    used = {names.get(name, name) for name in tensors}
    result = Unmatched(
        [name for name, tensor in tensors.items() if _place_of(tensor) not in reads],
        [name for name in stored if name not in used],
    )
    problems = [_list_some("lacks", result.missing_keys)] if result.missing_keys else []
    if is_model and result.unexpected_keys:
        problems.append(_list_some("has, unlike the model,", result.unexpected_keys))
    if strict and problems:
        raise ValueError(f"the checkpoint {', and '.join(problems)}; give names=, or strict=False")

    in_order = [read for *_, read in sorted(reads.values(), key=lambda each: each[:2])]
    await_downloads(tensor for tensor, _, _ in in_order)
    for tensor in tensors.values():
        # Autograd must notice if a graph has saved the old values.
        if _place_of(tensor) in reads and not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)
    with progress_line("loading", sum(read[2].nbytes for read in in_order), progress) as show:
        fill(in_order, show)
    return result
