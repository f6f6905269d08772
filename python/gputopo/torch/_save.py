# SPDX-License-Identifier: MIT
"""Writes checkpoints, with the bytes that safetensors would write."""

from __future__ import annotations

import contextlib
import json
import math
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import torch

from .. import _core
from .._arguments import PathLike, SizeLike, size
from .._core import DURABLE, Handle
from .._dlpack import address_of
from .._transfer import Segment
from ._format import CODES, HEADER_MOST, METADATA, make_header
from ._names import indexes_of, new_index_of
from ._progress import progress_line
from ._replace import Commit, indexed_shards, new_shards, remove_abandoned, replace
from ._tensors import await_downloads, base_of, is_plain, keep_alive, transfer

Tensors = Mapping[str, torch.Tensor]

# The order of safetensors. The widest come first, so each is aligned for a reader that maps a file.
_ORDER = (
    "U64 I64 F64 C64 F32 U32 I32 BF16 F16 U16 I16 "
    "F8_E5M2FNUZ F8_E4M3FNUZ F8_E8M0 F8_E4M3 F8_E5M2 I8 U8 F4 BOOL"
)
_RANKS = {dtype: _ORDER.split().index(code) for dtype, code in CODES.items()}


def _check(tensors: Tensors, metadata: Mapping[str, str] | None) -> None:
    if not isinstance(tensors, Mapping):
        raise TypeError(f"give a dict of tensors, such as a state_dict(), not {type(tensors)}")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or name == METADATA:
            raise ValueError(f"a tensor cannot have the name {name!r}")
        if not isinstance(tensor, torch.Tensor):
            raise ValueError(f"{name!r} is no tensor, but a {type(tensor).__name__}")
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
            raise ValueError(f"the tensor {name!r} is sparse, nested or without data")
        if tensor.dtype not in CODES:
            raise ValueError(f"the tensor {name!r} is of {tensor.dtype}, which safetensors lacks")
        if not tensor.numel() and math.prod(filter(None, tensor.shape)) * tensor.itemsize >> 63:
            raise ValueError(
                f"the tensor {name!r} is empty, but its other dimensions are too large"
            )
    for key, value in (metadata or {}).items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"metadata is of strings only, and {key!r}: {value!r} is not")


def _split(tensors: Tensors, most: int | None) -> list[Tensors]:
    shards: list[dict[str, torch.Tensor]] = [{}]
    filled = 0
    for name in sorted(tensors):
        tensor = tensors[name]
        if most is not None and shards[-1] and filled + tensor.nbytes > most:
            shards.append({})
            filled = 0
        shards[-1][name] = tensor
        filled += tensor.nbytes
    return [dict(sorted(each.items(), key=lambda item: _RANKS[item[1].dtype])) for each in shards]


def _is_in_c_order(tensor: torch.Tensor) -> bool:
    return is_plain(tensor) and tensor.is_contiguous()


def _in_c_order(name: str, tensor: torch.Tensor) -> torch.Tensor:
    # A subclass that leaves the operators alone has its values in its memory.
    kind = type(tensor)
    if kind is not torch.Tensor and kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        tensor = tensor.detach().as_subclass(torch.Tensor)
    if not (tensor.is_cpu or tensor.is_cuda):
        tensor = tensor.cpu()
    if not _is_in_c_order(tensor):
        tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
    if not is_plain(tensor):
        raise ValueError(f"{name!r} is a {type(tensor).__name__} on {tensor.device}; convert it")
    return tensor


def _write(
    file: Handle, header: bytes, tensors: Tensors, flags: int, show: Callable[[int], None]
) -> None:
    to_copy = {name for name, tensor in tensors.items() if not _is_in_c_order(tensor)}

    def segments() -> Iterator[Segment]:
        start, offset = np.frombuffer(header, np.uint8), len(header)
        yield file, 0, None, address_of(start), offset, start
        for name, given in tensors.items():
            tensor = _in_c_order(name, given) if name in to_copy else given
            address, nbytes = tensor.data_ptr(), tensor.nbytes
            owner = keep_alive(tensor, address, nbytes)
            yield file, offset, base_of(tensor.get_device()), address, nbytes, owner
            offset += nbytes

    gpus = [tensor.get_device() for tensor in tensors.values() if tensor.is_cuda]
    # The disk runs dry at the end of each request, so those are bounded only if they hold copies.
    transfer(
        segments(),
        gpus,
        flags,
        frees_early=bool(to_copy),
        progress=lambda done: show(done - len(header)),
    )
    _core.file_close(file)


def _make_index(shards: list[Tensors], names: list[str], total: int) -> bytes:
    places = {tensor: name for shard, name in zip(shards, names) for tensor in shard}
    index = {"metadata": {"total_size": total}, "weight_map": places}
    text = json.dumps(index, indent=2, sort_keys=True).encode() + b"\n"
    if len(text) > HEADER_MOST:
        raise ValueError(f"the index would have {len(text)} bytes, and may have {HEADER_MOST}")
    return text


def save_file(
    tensors: Tensors,
    filename: PathLike,
    metadata: Mapping[str, str] | None = None,
    *,
    max_shard_size: SizeLike | None = None,
    durable: bool = True,
    progress: bool | None = None,
) -> None:
    """As safetensors.torch.save_file(), from any devices. If it fails, the old checkpoint stays.

    Tensors that exceed max_shard_size together go into shards, with an index beside the filename.
    With durable, all is on the disk when this returns. Saves to one path take turns.
    """
    _check(tensors, metadata)
    most = None if max_shard_size is None else size(max_shard_size, "max_shard_size")
    shards, total = _split(tensors, most), sum(tensor.nbytes for tensor in tensors.values())
    metadata = None if metadata is None else dict(sorted(metadata.items()))
    path, flags = Path(os.fsdecode(filename)), DURABLE if durable else 0
    # Another save may remove the file at any moment, so one look must answer both questions.
    with contextlib.suppress(OSError):
        if not stat.S_ISREG(path.stat().st_mode):
            raise ValueError(f"{str(path)!r} is not a regular file; name one")
    await_downloads(tensors.values())

    def write(commit: Commit) -> None:
        stale = [index for index in indexes_of(path) if os.path.lexists(index)]
        old, is_sharded = indexed_shards(path, stale), len(shards) > 1
        # Leftovers may be what has filled the disk. Only a good index shows which they are.
        if old or not stale:
            remove_abandoned(path, old, is_sharded or bool(old))
        names = new_shards(path, len(shards), old) if is_sharded else [path.name]
        # An old index goes last, since without it vLLM would load every file in the folder.
        for name in (path.name, *map(str, old), *(index.name for index in stale)):
            commit.remove(name)
        with progress_line("saving", total, progress) as show:
            done = 0
            for shard, name in zip(shards, names):
                header = make_header(shard, metadata)
                _write(commit.add(name), header, shard, flags, lambda n, at=done: show(at + n))  # type: ignore[misc]
                done += sum(tensor.nbytes for tensor in shard.values())
        if is_sharded:
            file = commit.add((stale[-1] if stale else new_index_of(path)).name)
            _write(file, _make_index(shards, names, total), {}, flags, lambda _: None)

    replace(path, flags, write)
