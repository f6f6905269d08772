# SPDX-License-Identifier: MIT
"""Lays out one file of a checkpoint in another tool's format, so that the tool can read it too."""

from __future__ import annotations

import collections
import io
import os
import pickle
from pathlib import Path
from typing import Any

import torch

from .._format import CODES, make_header
from .._tensors import is_plain
from .parts import Part, tensor_parts
from .pickles import PICKLE, contiguous_strides, zip_gaps


def _framed(parts: list[Part], gaps: list[bytes]) -> list[Part]:
    """The gaps lie before, between and after the parts. An empty part carries the first."""
    start = tensor_parts("#file", torch.empty(0, dtype=torch.uint8, device="cpu")) or []
    return [
        part._replace(frame=(b"", gap), public_names=()) for part, gap in zip(start + parts, gaps)
    ]


def as_safetensors(key: str, parts: list[Part]) -> list[Part]:
    """Takes the tensors under a key of the state, or nothing if the format cannot hold them all."""
    parts = [part for part in parts if part.keys[:1] == (key,)]
    if not parts or any(
        p.is_shard or p.type == PICKLE or p.tensor.dtype not in CODES for p in parts
    ):
        return []
    # With the widest elements first, each tensor is aligned for a reader that maps the file.
    parts.sort(key=lambda part: -part.tensor.itemsize)
    tensors = {part.name.removeprefix(f"{key}."): part.tensor for part in parts}
    return _framed(parts, [make_header(tensors, {"format": "pt"}), *[b""] * len(parts)])


def _memory_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


class _Storage(tuple[Any, ...]):
    """What torch.load() is told of a storage."""


class _Pickler(pickle.Pickler):
    """Pickles as torch.save() does. It copies only the tensors that are not among the parts."""

    def __init__(self, file: io.BytesIO, parts: list[Part]) -> None:
        super().__init__(file, torch.serialization.DEFAULT_PROTOCOL)
        self._keys = {_memory_of(part.tensor): str(number) for number, part in enumerate(parts)}
        self.members: dict[str, bytes] = {}

    def persistent_id(self, value: Any) -> Any:
        return tuple(value) if type(value) is _Storage else None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not torch.Tensor or not is_plain(value):
            return NotImplemented
        if (key := self._keys.get(_memory_of(value))) is None:
            key = f"copy{len(self.members)}"
            data = value.detach().cpu().contiguous().as_strided((value.numel(),), (1,))
            self.members[f"data/{key}"] = data.view(torch.uint8).numpy().tobytes()
        storage = _Storage(("storage", torch.UntypedStorage, key, "cpu", value.nbytes))
        layout = 0, tuple(value.shape), contiguous_strides(value.shape)
        rest: Any = value.requires_grad, collections.OrderedDict(), value.dtype
        return torch._utils._rebuild_tensor_v3, (storage, *layout, *rest)


def as_torch_file(value: Any, parts: list[Part]) -> list[Part]:
    """Takes the tensors of a value, for a file that torch.load() reads as that value."""
    parts = [part for part in parts if part.type != PICKLE and not part.is_shard]
    pickler = _Pickler(text := io.BytesIO(), parts)
    pickler.dump(value)
    sizes = [part.tensor.nbytes for part in parts]
    return _framed(parts, zip_gaps({"data.pkl": text.getvalue(), **pickler.members}, sizes))


def link(file: Path, path: Path) -> None:
    """Gives the file a second name, in place of what had that name."""
    (new := path.with_name(f".{path.name}.link")).unlink(missing_ok=True)
    try:
        os.link(file, new)
    except OSError:
        new.symlink_to(os.path.relpath(file, path.parent))
    new.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
