# SPDX-License-Identifier: MIT
"""Keeps tensors tied that are separate objects over the same memory, as after a.data = b.data."""

from __future__ import annotations

from typing import Any

import torch

from ._form import Form
from ._items import Item
from ._tensors import is_plain
from ._weight import Weight


def _memory_of(tensor: torch.Tensor) -> tuple[Any, int, int]:
    """What has its bytes, and where they start and end there."""
    start, length = Form.of(tensor).span()
    if isinstance(tensor, Weight):
        return tensor._home, start, start + length
    return tensor.device, tensor.data_ptr(), tensor.data_ptr() + length


def _is_dense(tensor: torch.Tensor) -> bool:
    return Form.dense(tensor).strides == tensor.stride() or tensor.is_contiguous()


class Ties:
    """Finds the views, which are items that lie within another, their base. Only bases move."""

    def __init__(self, leaves: list[Item]) -> None:
        self.views: dict[Item, tuple[Item, int]] = {}
        # These share bytes, but neither can be made a view of the other.
        self.overlaps: list[tuple[Item, Item]] = []
        spans = [
            (*_memory_of(leaf.tensor), leaf)
            for leaf in leaves
            if not leaf.stored
            and (isinstance(leaf.tensor, Weight) or is_plain(leaf.tensor))
            and leaf.nbytes
        ]
        bases: dict[Any, tuple[int, int, Item]] = {}
        for memory, start, end, leaf in sorted(spans, key=lambda span: (span[1], -span[2])):
            first, last, base = bases.get(memory, (0, 0, leaf))
            # Tensors with gaps, such as a matrix's columns, may interleave and share nothing.
            if start >= last or not _is_dense(base.tensor):
                bases[memory] = start, end, leaf
            elif end <= last and leaf.tensor.dtype == base.tensor.dtype:
                self.views[leaf] = base, (start - first) // leaf.tensor.itemsize
                base.must_stay |= leaf.must_stay
                base.is_table |= leaf.is_table
                base.kind = Weight if leaf.kind is Weight else base.kind
            else:
                self.overlaps.append((base, leaf))

    def restore(self) -> None:
        """Puts each view over its base, wherever that is now."""
        for view, (base, offset) in self.views.items():
            old, whole = view.tensor, base.tensor.data
            start = int(whole.storage_offset()) + offset
            new = whole.as_strided(old.shape, old.stride(), start).data
            if _memory_of(new) != _memory_of(old):
                view.put(new)
