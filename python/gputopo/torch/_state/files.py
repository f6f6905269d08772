# SPDX-License-Identifier: MIT
"""Lays out one file of a checkpoint in another tool's format, so that the tool can read it too."""

from __future__ import annotations

import io
import os
import pickle
from pathlib import Path
from typing import Any

import torch

from .._format import CODES, make_header
from .parts import Part, tensor_parts
from .pickles import PICKLE, zip_gaps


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


class TorchFile(pickle.Pickler):
    """Pickles a value as torch.save() does, and lists its storages as tensors of bytes."""

    def __init__(self, value: Any) -> None:
        super().__init__(text := io.BytesIO(), torch.serialization.DEFAULT_PROTOCOL)
        self.storages: list[torch.Tensor] = []
        self._numbers: dict[int, int] = {}
        self.dump(value)
        self._text = text.getvalue()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, torch.TypedStorage):
            kind: Any = getattr(torch, value._pickle_storage_type())
            storage, length = value._untyped_storage, value._size()
        elif isinstance(value, torch.UntypedStorage):
            kind, storage, length = torch.UntypedStorage, value, value.nbytes()
        else:
            return None
        number = self._numbers.setdefault(storage._cdata, len(self.storages))
        if number == len(self.storages):
            empty = torch.empty(0, dtype=torch.uint8, device=storage.device)
            self.storages.append(empty.set_(storage))
        return "storage", kind, str(number), torch.serialization.location_tag(storage), length

    def lay_out(self, parts: list[Part]) -> list[Part]:
        """Takes the parts of the storages, for a file that torch.load() reads as the value."""
        parts = [part for part in parts if part.type != PICKLE]
        return _framed(parts, zip_gaps({"data.pkl": self._text}, [p.tensor.nbytes for p in parts]))


def reads_at_once(listener: Any, hook: str) -> bool:
    """Whether a trainer's callback or logger may read a checkpoint as soon as it is told of it."""
    code = getattr(getattr(listener, hook, None), "__code__", None)
    # The hook of a base class does nothing, and those of the experiment trackers have a switch.
    switch = getattr(listener, "_log_model", getattr(listener, "_log_artifacts", True))
    return bool((code is None or code.co_names) and getattr(switch, "is_enabled", switch))


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def link(file: Path, path: Path) -> None:
    """Gives the file a second name, in place of what had that name."""
    (new := path.with_name(f".{path.name}.link")).unlink(missing_ok=True)
    try:
        os.link(file, new)
    except OSError:
        new.symlink_to(os.path.relpath(file, path.parent))
    new.replace(path)
    sync(path.parent)
