# SPDX-License-Identifier: MIT
"""Finds the tensors in the files of torch.save(), without reading their bytes.

Such a file has a pickle, which refers to storages by key, and the bytes of each storage. Only the
unpickler of torch.load(weights_only=True) sees the pickle, so no code in a file can run.
"""

from __future__ import annotations

import io
import os
import pickle
import re
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any, BinaryIO

import torch

from ._format import Entry
from ._kinds import FormatError, refuse_other_archive

_ZIP = b"PK\x03\x04"
_LEGACY_MAGIC = b"\x8a\x0a" + torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")
# A member's local header ends with the lengths of its name and its padding.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
# An archive ends with a record, a locator that has that record's offset, and a last record.
_ZIP_END = struct.Struct("<56x4s4xQ26x")
_LOCATOR = b"PK\x06\x07"
_COUNT_BYTES = 8
# The other functions of this kind look at the values, or make a tensor that is more than its bytes.
_PLAIN_BUILDERS = {
    b"_rebuild_%b\n" % name
    for name in (b"tensor", b"tensor_v2", b"tensor_v3", b"parameter", b"parameter_with_state")
} | {b"_rebuild_from_type_v2\n"}
_DEPTH_MOST = 100


class _NotInPlaceError(Exception):
    """Only torch.load() can read the file. The text says what it has."""


def is_pickle(start: bytes) -> bool:
    return start.startswith(_ZIP) or (start.startswith(b"\x80") and _LEGACY_MAGIC in start[:32])


def _refuse_several_archives(file: BinaryIO, size: int) -> None:
    """zipfile would read only the last, or call the file corrupt."""
    if (at := size - _ZIP_END.size) > 0:
        mark, offset = _ZIP_END.unpack(os.pread(file.fileno(), _ZIP_END.size, at))
        if mark == _LOCATOR and offset < at:
            raise FormatError(
                "is a row of archives, as torch.distributed.checkpoint writes; load it with that"
            )


class _Watched:
    """The unpickler reads a line only for the name of a class or function."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self._file = file.read, file

    def readline(self) -> bytes:
        line = self._file.readline(1000)
        if line.startswith(b"_rebuild") and line not in _PLAIN_BUILDERS:
            raise _NotInPlaceError("sparse, quantized or other special tensors")
        return line


def explain_failure(error: Exception) -> ValueError:
    """Only the cause is taken from PyTorch's message, which advises turning weights_only off."""
    if not isinstance(error, pickle.UnpicklingError):
        return ValueError(f"its pickle cannot be read ({error!r:.200})")
    if found := re.search(r"GLOBAL (\S+)", str(error)):
        return FormatError(
            f"holds more than tensors, such as {found[1]!r:.200}; save only a state_dict(), or "
            "allow what you trust with torch.serialization.add_safe_globals()"
        )
    cause = str(error).rpartition("WeightsUnpickler error:")[2].strip().partition("\n")[0]
    return FormatError(
        f"has a pickle that weights_only refuses ({cause!r:.200}); save only a state_dict(), "
        "with the default pickle_protocol"
    )


def _unpickle(file: BinaryIO, storage_of: Callable[[str, torch.dtype, int], Any] | None) -> Any:
    """storage_of takes a storage's key, dtype and bytes."""

    def persistent_load(saved: tuple[Any, ...]) -> Any:
        _, kind, key, _, count, *view = saved
        if any(view):
            raise _NotInPlaceError("views of storages, as PyTorch wrote before 0.4")
        dtype = torch.uint8 if kind is torch.UntypedStorage else kind.dtype
        storage = storage_of(key, dtype, count * dtype.itemsize)  # type: ignore[misc]
        return torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)

    unpickler: Any = torch._weights_only_unpickler.Unpickler(_Watched(file), encoding="utf-8")
    unpickler.persistent_load = persistent_load
    try:
        return unpickler.load()
    except (_NotInPlaceError, OSError):
        raise
    except Exception as error:
        raise explain_failure(error) from None


def _name_tensors(value: Any, values_most: int) -> Iterator[tuple[str, torch.Tensor]]:
    """A tensor in a nest has the keys that lead to it, joined by dots, as in a state_dict()."""
    waiting: list[tuple[str, Any, int]] = [("", value, 0)]
    while waiting:
        name, value, depth = waiting.pop()
        if isinstance(value, torch.Tensor):
            yield name[1:], value
        elif isinstance(value, (Mapping, list, tuple)):
            values_most -= len(value)
            if depth == _DEPTH_MOST or values_most < 0:
                raise _NotInPlaceError("a nest that is too deep, or repeats itself too often")
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            waiting += reversed([(f"{name}.{key}", item, depth + 1) for key, item in items])


class Pickle:
    """A file of torch.save(). Its obstacle, if it has one, says why only torch.load() reads it."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.obstacle = ""
        self.storages: list[Entry] = []
        self.entries: list[Entry] = []
        self._size, self._text = size, b""
        self._stand_ins: dict[str, tuple[torch.UntypedStorage, torch.dtype, int]] = {}
        try:
            is_zip = os.pread(file.fileno(), len(_ZIP), 0) == _ZIP
            value = self._read_zip(file) if is_zip else self._read_legacy(file)
            self.entries = sorted(self._place_tensors(value), key=lambda entry: entry.offset)
        except _NotInPlaceError as error:
            self.obstacle = str(error)

    def rebuild(self, storages: Mapping[str, torch.Tensor]) -> Any:
        """Gives what torch.load() would, over tensors that have the bytes of the storages."""
        return _unpickle(io.BytesIO(self._text), lambda key, *_: storages[key].untyped_storage())

    def _stand_in(self, key: str, dtype: torch.dtype, nbytes: int) -> torch.UntypedStorage:
        if key not in self._stand_ins:
            self._stand_ins[key] = torch.UntypedStorage(nbytes, device="meta"), dtype, nbytes
        return self._stand_ins[key][0]

    def _add_storage(self, key: str, offset: int, stored_bytes: int) -> None:
        nbytes = self._stand_ins[key][2]
        if stored_bytes != nbytes:
            raise ValueError(
                f"the storage {key!r:.40} needs {nbytes} bytes, and has {stored_bytes}"
            )
        if offset + nbytes > self._size:
            raise ValueError(f"it is cut short inside the storage {key!r:.40}")
        self.storages.append(Entry(offset, nbytes, key, torch.uint8, (nbytes,)))

    def _read_zip(self, file: BinaryIO) -> Any:
        def start_of(member: zipfile.ZipInfo) -> int:
            at = member.header_offset
            is_inside = 0 <= at <= self._size - _LOCAL_HEADER.size
            header = os.pread(file.fileno(), _LOCAL_HEADER.size, at) if is_inside else b""
            if not header.startswith(_ZIP):
                raise ValueError(f"its member {member.filename!r:.200} has no header")
            return at + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(header)[1:])

        def read(member: zipfile.ZipInfo) -> bytes:
            # torch.save() can be told to leave out the checksums, on which zipfile would insist.
            return os.pread(file.fileno(), min(member.file_size, self._size), start_of(member))

        _refuse_several_archives(file, self._size)
        try:
            with zipfile.ZipFile(file) as archive:
                listed = archive.infolist()
        except (zipfile.BadZipFile, NotImplementedError) as error:
            raise ValueError(f"its list of members is cut short or unreadable ({error})") from None
        members = {each.filename.partition("/")[2]: each for each in listed}
        refuse_other_archive([each.filename for each in listed], "data.pkl" in members)
        if any(each.compress_type != zipfile.ZIP_STORED for each in listed):
            raise _NotInPlaceError("compressed members")
        if "byteorder" in members and read(members["byteorder"]) != b"little":
            raise _NotInPlaceError("big-endian numbers")
        self._text = read(members["data.pkl"])
        value = _unpickle(io.BytesIO(self._text), self._stand_in)
        for key in self._stand_ins:
            if (member := members.get(f"data/{key}")) is None:
                raise ValueError(f"it lacks the storage {key!r:.40}")
            self._add_storage(key, start_of(member), member.file_size)
        return value

    def _read_legacy(self, file: BinaryIO) -> Any:
        """Three pickles come before the value, and after it the keys of the storages in order."""
        file.seek(0)
        for _ in range(3):
            _unpickle(file, None)
        start = file.tell()
        value = _unpickle(file, self._stand_in)
        self._text = os.pread(file.fileno(), file.tell() - start, start)
        keys = _unpickle(file, None)
        if not isinstance(keys, list) or sorted(keys, key=str) != sorted(self._stand_ins, key=str):
            raise ValueError("its list of storages is not that of its tensors")
        offset = file.tell()
        for key in keys:
            _, dtype, nbytes = self._stand_ins[key]
            count = int.from_bytes(os.pread(file.fileno(), _COUNT_BYTES, offset), "little")
            offset += _COUNT_BYTES
            self._add_storage(key, offset, count * dtype.itemsize)
            offset += nbytes
        return value

    def _place_tensors(self, value: Any) -> Iterator[Entry]:
        homes = {self._stand_ins[each.name][0]._cdata: each for each in self.storages}
        for storage, _, nbytes in self._stand_ins.values():
            # A stand-in grows to hold any tensor that is put in it.
            if storage.nbytes() != nbytes:
                raise ValueError("a tensor passes the end of its storage")
        names = set()
        # A list can hold another twice, so a short pickle could have any number of values.
        for name, tensor in _name_tensors(value, len(self._text)):
            is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
            home = homes.get(tensor.untyped_storage()._cdata) if is_plain else None
            if home is None or tensor.is_conj() or tensor.is_neg():
                raise _NotInPlaceError(f"the tensor {name!r:.200}, which is more than its bytes")
            if name in names:
                raise _NotInPlaceError(f"two tensors that would both be named {name!r:.200}")
            names.add(name)
            yield home._replace(name=name).viewed_as(tensor)
