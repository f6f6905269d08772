# SPDX-License-Identifier: MIT
"""Reads tensors of a checkpoint, or slices of them, into tensors that exist."""

from __future__ import annotations

import functools
import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch

from .._arguments import MIB
from .._device import process
from .._transfer import Gather, Rows
from ._format import Entry
from ._shards import Shard
from ._tensors import CPU, advise_huge_pages, base_of, is_plain, keep_alive, transfer

# A tensor to fill, and where its values are.
Read = tuple[torch.Tensor, Shard, Entry]

# Values that need another dtype or order pass through at most this much memory on their device.
SCRATCH_MOST = 128 * MIB
_PARTS_IN_SCRATCH = 4
# The library reads rows in planes.
_LEVELS_MOST = 2
_LAYOUTS_KEPT = 256


def is_basic(index: Any) -> bool:
    """Whether the index gives a view, so that strides describe what it selects."""
    return all(
        each is None
        or each is Ellipsis
        or type(each) is slice
        or (type(each) is not bool and isinstance(each, numbers.Integral))
        for each in (index if type(index) is tuple else (index,))
    )


def part_of(entry: Entry, index: Any) -> Entry:
    """What the index selects. PyTorch applies it, so its rules and errors hold."""
    if not is_basic(index):
        raise IndexError(f"{index!r:.200} may have only integers, slices, None and an ellipsis")
    return entry.viewed_as(entry.form()[index])


def selected(entry: Entry, index: Any) -> Entry:
    """The same, with the tensor's name in the error, for one of many slices."""
    try:
        return part_of(entry, index)
    except (IndexError, TypeError, ValueError) as error:
        raise type(error)(f"cannot slice {entry.name!r:.200}: {error}") from None


class _Layout(NamedTuple):
    """The rows of a file that hold a tensor, and its strides once those lie side by side."""

    rows: Rows
    nbytes: int
    strides: tuple[int, ...]


@functools.lru_cache(_LAYOUTS_KEPT)
def _lay_out(entry: Entry, dimensions_in_row: int = 0) -> _Layout:
    """Where the gaps are of too many kinds for the library, the smallest are read as well."""
    shape, strides, itemsize = entry.shape, entry.form().stride(), entry.dtype.itemsize
    order = [d for d in range(len(shape)) if shape[d] > 1 and strides[d]]
    packed, width, count = [0] * len(shape), 1, 1
    levels: list[list[int]] = []
    for number, d in enumerate(sorted(order, key=strides.__getitem__)):
        if not levels and (strides[d] <= width or number < dimensions_in_row):
            packed[d] = strides[d]
            width += (shape[d] - 1) * strides[d]
            continue
        packed[d] = width * count
        count *= shape[d]
        if levels and levels[-1][0] * levels[-1][1] == strides[d]:
            levels[-1][0] *= shape[d]
        else:
            levels.append([shape[d], strides[d]])
    if len(levels) > _LEVELS_MOST:
        return _lay_out(entry, dimensions_in_row + 1)
    (rows, row), (planes, plane) = [*levels, [1, 0], [1, 0]][:_LEVELS_MOST]
    return _Layout(
        (width * itemsize, rows, planes, row * itemsize, plane * itemsize),
        width * count * itemsize,
        tuple(packed),
    )


def _takes_as_it_is(tensor: torch.Tensor, entry: Entry, layout: _Layout) -> bool:
    return (
        is_plain(tensor)
        and (tensor.dtype, tensor.nbytes) == (entry.dtype, layout.nbytes)
        and all(n == 1 or a == b for n, a, b in zip(entry.shape, tensor.stride(), layout.strides))
    )


def _halve(tensor: torch.Tensor, entry: Entry) -> Iterator[tuple[torch.Tensor, Entry]]:
    """Cuts the dimension that is the slowest in the file."""
    form = entry.form()
    slowest = max(range(form.ndim), key=lambda d: form.stride(d) * (form.shape[d] > 1))
    for to, part in zip(tensor.detach().chunk(2, slowest), form.chunk(2, slowest)):
        yield to, entry.viewed_as(part)


class _Step(NamedTuple):
    tensor: torch.Tensor
    shard: Shard
    entry: Entry
    layout: _Layout
    needs_scratch: bool


def check_shape(tensor: torch.Tensor, shard: Shard, entry: Entry) -> None:
    if tensor.shape != entry.shape:
        raise ValueError(
            f"{entry.name!r:.200} has the shape {entry.shape} in {shard.files.path!r}, "
            f"and cannot fill a tensor of {tuple(tensor.shape)}"
        )


def _steps(tensor: torch.Tensor, shard: Shard, entry: Entry) -> Iterator[_Step]:
    check_shape(tensor, shard, entry)
    if not entry.nbytes:
        return
    # A model has few forms, and each is laid out once.
    layout = _lay_out(Entry(0, entry.nbytes, "", *entry[3:]))
    needs_scratch = not _takes_as_it_is(tensor, entry, layout)
    # A subclass, such as a quantized weight, may have to see all of its values at once.
    if needs_scratch and layout.nbytes > SCRATCH_MOST // _PARTS_IN_SCRATCH and is_plain(tensor):
        for to, part in _halve(tensor, entry):
            yield from _steps(to, shard, part)
    else:
        yield _Step(tensor, shard, entry, layout, needs_scratch)


class _Filling:
    """Each round is one transfer to one device, which ends when the scratch memory is full."""

    def __init__(self, reads: Iterable[Read], progress: Callable[[int], None] | None) -> None:
        self._steps = itertools.chain.from_iterable(itertools.starmap(_steps, reads))
        self._next = next(self._steps, None)
        self._progress, self._done = progress, 0
        self._copies: list[tuple[torch.Tensor, torch.Tensor]] = []

    def run(self) -> None:
        while self._next:
            place = self._next.tensor.device
            index = place.index if place.type == "cuda" else -1
            # Scratch memory is quick to allocate, so nothing is gained by starting early.
            transfer(
                self._segments(place, index),
                [index],
                starts_large=self._next.needs_scratch,
                progress=self._reporter(),
            )
            has_copies = bool(self._copies)
            while self._copies:
                self._copy(*self._copies.pop())
            if index >= 0 and has_copies:
                torch.cuda.current_stream(index).synchronize()

    def _reporter(self) -> Callable[[int], None] | None:
        progress, before = self._progress, self._done
        return progress and (lambda done: progress(before + done))

    def _segments(self, place: torch.device, index: int) -> Iterator[Gather]:
        base, room, last = base_of(index), SCRATCH_MOST, None
        while self._next and self._next.tensor.device == place:
            tensor, shard, entry, layout, needs_scratch = self._next
            if needs_scratch:
                room -= layout.nbytes
                if room < 0 and self._copies:
                    return
                count = layout.nbytes // entry.dtype.itemsize
                scratch = torch.empty(count, dtype=entry.dtype, device=CPU if index < 0 else place)
                self._copies.append((tensor, scratch.as_strided(entry.shape, layout.strides)))
                tensor = scratch
            if shard.files is not last:
                last, file = shard.files, shard.files[process.context]
            address, nbytes = tensor.data_ptr(), layout.nbytes
            owner = keep_alive(tensor, address, nbytes)
            if index < 0:
                advise_huge_pages(address, nbytes)
            yield base, address, file, entry.offset, nbytes, owner, layout.rows
            self._done += entry.nbytes
            self._next = next(self._steps, None)

    @staticmethod
    def _copy(tensor: torch.Tensor, values: torch.Tensor) -> None:
        with torch.inference_mode() if tensor.is_inference() else torch.no_grad():
            tensor.copy_(values)


def fill(reads: Iterable[Read], progress: Callable[[int], None] | None = None) -> None:
    """Does what Tensor.copy_() would for each, in no order. It asks for them as it goes.

    The tensors may have any dtypes, strides and devices. progress gets the bytes done so far.
    """
    _Filling(reads, progress).run()
