# SPDX-License-Identifier: MIT
"""What torch.distributed.checkpoint needs beside the tensors' bytes.

It reads each box as a file of torch.save(), and finds those through a pickle of its own classes.
Both are put together from pickle's opcodes, since importing those classes takes up to a second.
"""

from __future__ import annotations

import functools
import math
import pickle
import struct
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from .boxes import Shape
from .nest import Keys

METADATA = ".metadata"
# The type of an array of bytes that torch.save() has made of a value.
PICKLE = "pickle"

_CLASSES = "torch.distributed.checkpoint.metadata"
_START = pickle.PROTO + b"\x02"
_ZIP64_VERSION, _ZIP64_MARK = 45, 0xFFFFFFFF
# The header of a member, with its two extra fields but with no name or padding.
_LOCAL_HEADER_BYTES = 54
_ALIGNMENT = 64


class Placed(NamedTuple):
    """A box, and the bytes of a file that PyTorch reads for it."""

    keys: Keys
    names: tuple[str, ...]
    type: str
    shape: Shape
    offsets: Shape
    sizes: Shape
    file: str
    offset: int
    length: int


def type_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _plain(value: Any) -> bytes:
    return pickle.dumps(value, 2)[len(_START) : -len(pickle.STOP)]


def _named(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _dict(pairs: Iterable[tuple[bytes, bytes]]) -> bytes:
    return pickle.MARK + b"".join(key + value for key, value in pairs) + pickle.DICT


def _call(module: str, name: str, *arguments: bytes) -> bytes:
    return _named(module, name) + _tuple(*arguments) + pickle.REDUCE


def _object(name: str, state: bytes, module: str = _CLASSES) -> bytes:
    return _named(module, name) + pickle.EMPTY_TUPLE + pickle.NEWOBJ + state + pickle.BUILD


_field = functools.cache(_plain)


def _fields(**values: bytes) -> bytes:
    return _dict((_field(key), value) for key, value in values.items())


@functools.lru_cache(4096)
def _size(shape: Shape) -> bytes:
    return _call("torch", "Size", _plain(shape))


def _tensor(dtype: torch.dtype, shape: Shape, nbytes: int) -> bytes:
    strides = tuple(math.prod(shape[d + 1 :]) for d in range(len(shape)))
    storage = _plain(("storage", torch.UntypedStorage, "0", "cpu", nbytes)) + pickle.BINPERSID
    hooks = _call("collections", "OrderedDict")
    rest = *map(_plain, (0, shape, strides, False)), hooks, _named("torch", type_of(dtype))
    return _START + _call("torch._utils", "_rebuild_tensor_v3", storage, *rest) + pickle.STOP


def _zip_headers(name: bytes, size: int, offset: int) -> tuple[bytes, bytes]:
    """A member's own header, which aligns its data, and its entry in the directory."""
    shared = struct.pack("<H12xIIH", _ZIP64_VERSION, _ZIP64_MARK, _ZIP64_MARK, len(name))
    padding = -(offset + _LOCAL_HEADER_BYTES + len(name)) % _ALIGNMENT
    extra = struct.pack("<HHQQ2sH", 1, 16, size, size, b"FB", padding) + bytes(padding)
    entry = struct.pack("<4sH24sH10xI", b"PK\1\2", _ZIP64_VERSION, shared, 28, _ZIP64_MARK)
    return (
        b"PK\3\4" + shared + struct.pack("<H", len(extra)) + name + extra,
        entry + name + struct.pack("<HHQQQ", 1, 24, size, size, offset),
    )


def _zip_end(count: int, size: int, offset: int) -> bytes:
    """What follows a directory of so many entries and bytes."""
    versions, short_count = (_ZIP64_VERSION, _ZIP64_VERSION), min(count, 0xFFFF)
    return (
        struct.pack("<4sQHH8x4Q", b"PK\6\6", 44, *versions, count, count, size, offset)
        + struct.pack("<4s4xQI", b"PK\6\7", offset + size, 1)
        + struct.pack("<4s4xHHII2x", b"PK\5\6", short_count, short_count, size, _ZIP64_MARK)
    )


def zip_gaps(members: dict[str, bytes], sizes: list[int]) -> list[bytes]:
    """The bytes before, between and after storages that make them a file of torch.save().

    The ZIP archive has no CRCs, as after torch.serialization.set_crc32_options(False).
    """
    given = {**members, "byteorder": sys.byteorder.encode(), "version": b"3\n"}
    listed = [(name, len(data)) for name, data in given.items()]
    listed += [(f"data/{number}", size) for number, size in enumerate(sizes)]
    gaps, directory, offset = [bytearray()], bytearray(), 0
    for name, size in listed:
        header, entry = _zip_headers(f"archive/{name}".encode(), size, offset)
        directory += entry
        offset += len(header) + size
        gaps[-1] += header + given.get(name, b"")
        gaps += [] if name in given else [bytearray()]
    gaps[-1] += directory + _zip_end(len(listed), len(directory), offset)
    return list(map(bytes, gaps))


@functools.lru_cache(4096)
def frame(dtype: torch.dtype, shape: Shape) -> tuple[bytes, bytes]:
    """The bytes before and after a tensor's elements that make them a file of torch.save()."""
    nbytes = math.prod(shape) * dtype.itemsize
    header, trailer = zip_gaps({"data.pkl": _tensor(dtype, tuple(shape), nbytes)}, [nbytes])
    return header, trailer


@functools.cache
def _properties(type: str) -> bytes:
    layout = _call("torch.serialization", "_get_layout", _plain("torch.strided"))
    contiguous = _call(_CLASSES, "_MEM_FORMAT_ENCODING", _plain(0))
    state = _tuple(_named("torch", type), layout, pickle.NEWFALSE, contiguous, pickle.NEWFALSE)
    return _object("TensorProperties", state)


def _describe(boxes: list[Placed]) -> bytes:
    if boxes[0].type == PICKLE:
        return _object("BytesStorageMetadata", _fields())
    chunks = b"".join(
        _object("ChunkStorageMetadata", _fields(offsets=_size(box.offsets), sizes=_size(box.sizes)))
        for box in boxes
    )
    fields = _fields(
        properties=_properties(boxes[0].type),
        size=_size(boxes[0].shape),
        chunks=pickle.MARK + chunks + pickle.LIST,
    )
    return _object("TensorStorageMetadata", fields)


def _locate(name: str, box: Placed) -> tuple[bytes, bytes]:
    offset = pickle.NONE if box.type == PICKLE else _size(box.offsets)
    place = {"relative_path": box.file, "offset": box.offset, "length": box.length}
    return (
        _object("MetadataIndex", _fields(fqn=_plain(name), offset=offset, index=pickle.NONE)),
        _object("_StorageInfo", _plain(place), "torch.distributed.checkpoint.filesystem"),
    )


def make_metadata(boxes: list[Placed]) -> bytes:
    arrays: dict[str, list[Placed]] = {}
    for box in boxes:
        for name in box.names:
            arrays.setdefault(name, []).append(box)
    fields = _fields(
        state_dict_metadata=_dict((_plain(name), _describe(of)) for name, of in arrays.items()),
        planner_data=_plain({box.names[0]: box.keys for box in boxes if box.names}),
        storage_data=_dict(_locate(name, box) for name, of in arrays.items() for box in of),
        storage_meta=pickle.NONE,
        version=_plain("1.0.0"),
    )
    return _START + _object("Metadata", fields) + pickle.STOP
