# SPDX-License-Identifier: MIT
"""Fetches only the wanted rows of an offloaded weight: those of an embedding, or experts."""

from __future__ import annotations

from typing import Any

import torch

from .._arguments import KIB
from ._form import Form
from ._pager import Home

_aten = torch.ops.aten
_BAGS = {_aten._embedding_bag.default, _aten._embedding_bag_forward_only.default}
PICKERS = {_aten.embedding.default, _aten.index.Tensor, _aten.index_select.default, *_BAGS}
_MAXIMUM = 2
# A matrix of this size in a stack of them is fetched alone.
_EXPERT_LEAST = 32 * KIB
# The CPU takes about as long to read a row as the link needs for 32 such rows and 128 KiB more.
_ROW_COST, _CALL_COST = 32, 128 * KIB


def _rows_of(form: Form, first: int, count: int) -> Form:
    shape = (min(count, form.shape[0] - first), *form.shape[1:])
    return form._replace(shape=shape, offset=form.offset + first * form.strides[0])


def _take_experts(home: Home, form: Form, rows: torch.Tensor, out: torch.Tensor) -> None:
    for row, place in sorted((row, place) for place, row in enumerate(rows.tolist())):
        home.pager.call(out[place : place + 1].copy_, (home.range(_rows_of(form, row, 1)),))


def _take_on_host(home: Home, form: Form, rows: torch.Tensor, out: torch.Tensor) -> None:
    copy, start, size = torch.empty_like(out, device="cpu"), form.span()[0], out[0].nbytes
    for place, row in enumerate(rows.tolist()):
        home.read_into(copy.data_ptr() + place * size, start + row * size, size)
    out.copy_(copy)


def _take_by_chunks(home: Home, form: Form, rows: torch.Tensor, out: torch.Tensor) -> None:
    def take(source: torch.Tensor, places: torch.Tensor, wanted: torch.Tensor) -> None:
        out[places] = source[wanted]

    at_once, (rows, order) = max(home.pager.chunk // out[0].nbytes, 1), rows.sort()
    pieces, counts = (rows // at_once).unique_consecutive(return_counts=True)
    pairs = torch.stack([order, rows % at_once]).to(out.device).split(counts.tolist(), 1)
    for piece, pair in zip(pieces.tolist(), pairs):
        home.pager.call(take, (home.range(_rows_of(form, piece * at_once, at_once)), *pair))


def _ids_of(func: Any, args: tuple[Any, ...]) -> Any:
    """Returns the numbers of the rows, if the call picks by those alone."""
    if func is _aten.index.Tensor:
        return args[1][0] if len(args[1]) == 1 else None
    if func is _aten.index_select.default:
        return args[2] if args[1] == 0 and args[2].ndim == 1 else None
    # This bag returns the rows that it took a maximum from, for the backward pass.
    return None if func is _aten._embedding_bag.default and args[4:5] == (_MAXIMUM,) else args[1]


def _fill_bags(func: Any, taken: torch.Tensor, ids: torch.Tensor, rest: list[Any]) -> Any:
    places = torch.arange(len(ids), dtype=ids.dtype, device=ids.device)
    # The last of all the arguments is a row to leave out, and is there only if the bag has one.
    if len(rest) > 6:
        is_padding = ids == rest.pop()
        for first in is_padding.nonzero()[:1].flatten().tolist():
            places[is_padding] = first
            rest.append(first)
    return func(taken, places, *rest)


def pick_rows(func: Any, home: Home, form: Form, args: tuple[Any, ...]) -> Any:
    """Returns the call's result; or None if fetching the whole weight beats waiting for the ids."""
    ids, length = _ids_of(func, args), form.span()[1]
    if type(ids) is not torch.Tensor or ids.dtype not in (torch.int32, torch.int64):
        return None
    if not ids.numel() or not length or len(form.shape) < 2 or form.shape[0] < 2:
        return None
    count, row_bytes = form.shape[0], length // form.shape[0]
    if len(form.shape) == 3 and row_bytes >= _EXPERT_LEAST:
        take = _take_experts
    elif ids.numel() * (row_bytes * _ROW_COST + _CALL_COST) < length:
        take = _take_on_host
    elif length > home.pager.room // 3:
        take = _take_by_chunks
    else:
        return None
    rows = ids.cpu().flatten().long()
    if rows.min() < (-count if func is _aten.index.Tensor else 0) or rows.max() >= count:
        raise IndexError(f"an index is out of range for a weight of {count} rows")
    out = torch.empty(*ids.shape, *form.shape[1:], dtype=form.dtype, device=home.pager.torch_device)
    take(home, form, rows % count, out.view(-1, *form.shape[1:]))
    home.check()
    return _fill_bags(func, out, ids, list(args[2:])) if func in _BAGS else out
