# SPDX-License-Identifier: MIT
"""The safetensors format: a length, a header in JSON, and the tensors' bytes with no gaps."""

from __future__ import annotations

import codecs
import collections
import contextlib
import functools
import gc
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from .. import _core

HEADER_MOST = 100_000_000
METADATA = "__metadata__"

_LENGTH_BYTES = 8
_FIRST_READ = 4096
_FORMS_KEPT = 1024
_USUAL_OPENING = re.compile(rb'\{(?:"__metadata__":(\{(?:"[^"\\]*(?:\\.[^"\\]*)*"[:,]?)*\}),)?')
_USUAL_FORM = re.compile(rb'"dtype":"\w{1,20}","shape":\[[\d,]{0,200}\]')
_META = torch.device("meta")
# PyTorch packs two of its elements in one, along the last dimension.
_PACKED = "F4"
_NAMES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F4": "float4_e2m1fn_x2",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
DTYPES: dict[str, torch.dtype] = {
    code: getattr(torch, name) for code, name in _NAMES.items() if hasattr(torch, name)
}
CODES = {dtype: code for code, dtype in DTYPES.items()}


# A tensor's bytes, dtype and shape.
Form = tuple[int, torch.dtype, tuple[int, ...]]


class Entry(NamedTuple):
    """A tensor, and where its first element is in its file. nbytes counts only its elements."""

    offset: int
    nbytes: int
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    # In elements, for a slice or for a view in one of PyTorch's files. None means contiguous.
    strides: tuple[int, ...] | None = None

    def form(self) -> torch.Tensor:
        """A tensor without data that has the same dtype, shape and strides."""
        if self.strides is None:
            return torch.empty(self.shape, dtype=self.dtype, device=_META)
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=_META)

    def viewed_as(self, view: torch.Tensor) -> Entry:
        """The entry for a view of a storage that starts where this entry does."""
        offset = self.offset + int(view.storage_offset()) * view.itemsize * bool(view.numel())
        strides = None if view.is_contiguous() else view.stride()
        return Entry(offset, view.nbytes, self.name, view.dtype, tuple(view.shape), strides)

    def span(self) -> int:
        """The bytes from its first element to the end of its last."""
        return self.form().untyped_storage().nbytes() if self.strides else self.nbytes


# The tensors in the order of the file, and the metadata, which has not been checked.
Header = tuple[list[Entry], Any]
_new_entry = functools.partial(tuple.__new__, Entry)


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        ((key, _),) = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has {key!r:.200} twice")
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_refuse_repeats)


def parse_object(text: bytes) -> dict[str, Any]:
    try:
        value = _DECODER.decode(text.removeprefix(codecs.BOM_UTF8).decode())
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"its JSON cannot be read ({error})") from None
    if not isinstance(value, dict):
        raise ValueError("its JSON is not an object")
    return value


def _are_counts(value: Any) -> bool:
    return isinstance(value, list) and all(type(n) is int and 0 <= n < 1 << 63 for n in value)


def _parse_form(code: Any, shape: Any) -> Form:
    if not isinstance(code, str) or code not in DTYPES:
        raise ValueError(f"has the dtype {code!r:.40}, which this PyTorch lacks")
    if not _are_counts(shape):
        raise ValueError(f"has the shape {shape!r:.200}")
    if code == _PACKED:
        if not shape or shape[-1] % 2:
            raise ValueError(f"is of {code}, and its last dimension is not even")
        shape = [*shape[:-1], shape[-1] // 2]
    nbytes = DTYPES[code].itemsize
    for length in filter(None, shape):
        nbytes *= length
        if nbytes >= 1 << 63:
            raise ValueError(f"has the shape {shape!r:.200}")
    return nbytes * all(shape), DTYPES[code], tuple(shape)


def _parse_entry(name: str, fields: Any, start: int, forms: dict[str, Form]) -> Entry:
    """A file may have very many tensors, but they have few forms, and each is checked once."""
    if not isinstance(fields, dict):
        raise ValueError("is not described by an object")
    given = fields.get("dtype"), fields.get("shape")
    form = forms.get(key := repr(given)) or forms.setdefault(key, _parse_form(*given))
    offsets = fields.get("data_offsets")
    first, end = offsets if type(offsets) is list and len(offsets) == 2 else (None, None)
    if type(first) is not int or type(end) is not int or first < 0:
        raise ValueError(f"has the offsets {offsets!r:.200}")
    if end - first != form[0]:
        raise ValueError(f"needs {form[0]} bytes, but lies from {first} to {end}")
    return Entry(start + first, form[0], name, form[1], form[2])


def _parse_entries(header: dict[str, Any], start: int) -> Iterator[Entry]:
    forms: dict[str, Form] = {}
    for name, fields in header.items():
        try:
            yield _parse_entry(name, fields, start, forms)
        except ValueError as error:
            raise ValueError(f"the tensor {name!r:.200} {error}") from None


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes so many objects that looking for cycles would take most of the time."""
    pause = object() if gc.isenabled() else None
    try:
        if pause:
            _pauses.add(pause)
            gc.disable()
        yield
    finally:
        if pause:
            gc.enable()
            _pauses.discard(pause)


def _end_pauses() -> None:
    """A child of fork() lacks the threads that would have ended them."""
    if _pauses:
        _pauses.clear()
        gc.enable()


_pauses: set[object] = set()
os.register_at_fork(after_in_child=_end_pauses)


def looks_like_safetensors(start: bytes) -> bool:
    """The length of a header ends in zeros, and an object follows it."""
    return start[4:8] == bytes(4) and start[8:].lstrip(codecs.BOM_UTF8 + b" \t\r\n")[:1] == b"{"


def _header_end(start: bytes, size: int) -> int:
    length = int.from_bytes(start[:_LENGTH_BYTES], "little")
    if length > HEADER_MOST or len(start) < _LENGTH_BYTES:
        raise ValueError("it does not start with the length of a header")
    if _LENGTH_BYTES + length > size:
        raise ValueError("it is cut short inside its header")
    return _LENGTH_BYTES + length


def read_header(descriptor: int, size: int) -> Header:
    """Checks all that can be checked in a file of that size."""
    data = os.pread(descriptor, _FIRST_READ, 0)
    if (end := _header_end(data, size)) <= _FIRST_READ:
        return parse_header(data, size)
    with collector_paused():
        return parse_header(os.pread(descriptor, end, 0), size)


@functools.lru_cache(_FORMS_KEPT)
def _form_of_text(text: bytes) -> Form:
    if not _USUAL_FORM.fullmatch(text):
        raise ValueError("it is spelled in another way")
    return _parse_form(*parse_object(b"{%b}" % text).values())


def _scan_usual(data: bytes, start: int) -> Header | None:
    """Returns None for all but a sound header in the usual spelling, which most files have."""
    if not (opening := _USUAL_OPENING.match(data, _LENGTH_BYTES, start)):
        return None
    try:
        tensors = _core.scan_header(data[opening.end() : start], start, _form_of_text)
        if not tensors or METADATA in tensors:
            return None
        return list(map(_new_entry, tensors.values())), opening[1] and parse_object(opening[1])
    except ValueError:
        return None


def _parse_any(data: bytes, start: int) -> Header:
    header = parse_object(data[_LENGTH_BYTES:start])
    metadata = header.pop(METADATA, None)
    return list(_parse_entries(header, start)), metadata


def parse_header(data: bytes, size: int) -> Header:
    """The same for the start of a file of that size."""
    end = start = _header_end(data, size)
    entries, metadata = _scan_usual(data, start) or _parse_any(data, start)
    entries.sort()
    for entry in entries:
        if entry.offset != end:
            problem = "overlaps another" if entry.offset < end else "comes after a gap"
            raise ValueError(f"the tensor {entry.name!r:.200} {problem}")
        end += entry.nbytes
    if end != size:
        problem = "is cut short" if end > size else "goes on after its last tensor"
        raise ValueError(f"it {problem}: it has {size} bytes, and should have {end}")
    return entries, metadata


def stored_shape(name: str, dtype: torch.dtype, shape: Iterable[int]) -> list[int]:
    """As a header has it."""
    lengths = list(shape)
    if CODES.get(dtype) == _PACKED:
        if not lengths:
            raise ValueError(f"the tensor {name!r} is of {dtype}, and needs a dimension")
        lengths[-1] *= 2
    return lengths


def make_header(tensors: Mapping[str, torch.Tensor], metadata: Mapping[str, str] | None) -> bytes:
    """With its length, for the tensors' bytes in that order."""
    header: dict[str, Any] = {} if metadata is None else {METADATA: dict(metadata)}
    end = 0
    for name, tensor in tensors.items():
        code, shape = CODES[tensor.dtype], stored_shape(name, tensor.dtype, tensor.shape)
        header[name] = {"dtype": code, "shape": shape, "data_offsets": [end, end + tensor.nbytes]}
        end += tensor.nbytes
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    if len(text) > HEADER_MOST:
        raise ValueError(f"the header would have {len(text)} bytes, and may have {HEADER_MOST}")
    return len(text).to_bytes(_LENGTH_BYTES, "little") + text
