# SPDX-License-Identifier: MIT
"""Fetches only the wanted rows of an offloaded weight: those of an embedding, or experts."""

from __future__ import annotations

import itertools
from typing import Any

import torch

from .._arguments import KIB
from ._form import Form
from ._pager import Home

_aten = torch.ops.aten
# For each operation that picks rows of its first argument, which argument has their numbers.
PICKERS = {
    _aten.embedding.default: 1,
    _aten._embedding_bag.default: 1,
    _aten._embedding_bag_forward_only.default: 1,
    _aten.index.Tensor: 1,
    _aten.index_select.default: 2,
}
_MAXIMUM = 2
# The CPU takes about as long to read a row as the link needs for 32 such rows and 128 KiB more.
_ROW_COST, _CALL_COST = 32, 128 * KIB


def _are_few(rows: int, row_bytes: int, nbytes: int) -> bool:
    """Whether the CPU can read them sooner than the link could bring those bytes."""
    return rows * (row_bytes * _ROW_COST + _CALL_COST) < nbytes


def _gather(home: Home, form: Form, rows: torch.Tensor) -> torch.Tensor:
    """Takes the rows' numbers in rising order, on the CPU."""
    device, numbers = home.pager.torch_device, rows.tolist()
    start, length = form.span()
    row_bytes = length // form.shape[0]
    table = torch.empty((len(numbers), *form.shape[1:]), dtype=form.dtype, device=device)
    if form.shape[2:] == () and _are_few(len(numbers), row_bytes, length):
        on_host = torch.empty_like(table, device="cpu")
        for place, row in enumerate(numbers):
            to = on_host.data_ptr() + place * row_bytes
            home.read_into(to, start + row * row_bytes, row_bytes)
        return table.copy_(on_host)
    # An expert is fetched alone, and the rows of a table a chunk at a time.
    at_once = 1 if form.shape[2:] else max(home.pager.chunk // row_bytes, 1)
    within_piece, done = (rows % at_once).to(device), 0
    for piece, group in itertools.groupby(row // at_once for row in numbers):
        first, wanted = piece * at_once, slice(done, done + len(list(group)))
        part = form._replace(
            shape=(min(at_once, form.shape[0] - first), *form.shape[1:]),
            offset=form.offset + first * row_bytes // form.dtype.itemsize,
        )
        home.pager.call(_select, (home.range(part), within_piece[wanted], table[wanted]))
        done = wanted.stop
    return table


def _select(source: torch.Tensor, rows: torch.Tensor, out: torch.Tensor) -> None:
    torch.index_select(source, 0, rows, out=out)


def _ids_of(func: Any, args: tuple[Any, ...]) -> torch.Tensor | None:
    """Returns the numbers of the rows, if the call picks by those alone."""
    ids = args[PICKERS[func]]
    if func is _aten.index.Tensor:
        ids = ids[0] if len(ids) == 1 else None
    elif func is _aten.index_select.default and args[1] != 0:
        ids = None
    # This one returns the rows that it took a maximum from, for the backward pass.
    elif func is _aten._embedding_bag.default and args[4:5] == (_MAXIMUM,):
        ids = None
    return ids if type(ids) is torch.Tensor and ids.dtype in (torch.int32, torch.int64) else None


def with_fewer_rows(func: Any, home: Home, form: Form, args: tuple[Any, ...]) -> list[Any] | None:
    """Returns the arguments for a table of just the wanted rows, if that is worth waiting for."""
    ids, length = _ids_of(func, args), form.span()[1]
    if ids is None or not ids.numel() or not length or len(form.shape) < 2:
        return None
    count = form.shape[0]
    is_large = len(form.shape) == 3 or length > home.pager.room // 2
    if not is_large and not _are_few(ids.numel(), length // count, length):
        return None
    on_host, least = ids.cpu(), -count if func is _aten.index.Tensor else 0
    if on_host.min() < least or on_host.max() >= count:
        raise IndexError(f"an index is out of range for a weight of {count} rows")
    rows, places = torch.unique(on_host % count, return_inverse=True)
    new = [_gather(home, form, rows), *args[1:]]
    places = places.to(ids.device, ids.dtype)
    new[PICKERS[func]] = [places] if func is _aten.index.Tensor else places
    # The ninth argument of a bag is a row to leave out, and is there only if the bag has one.
    if len(new) > 8:
        new[8:] = (rows == new[8]).nonzero().flatten().tolist()
    return new
