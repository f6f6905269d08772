# SPDX-License-Identifier: MIT
"""How an offloaded weight, or a view of one, lies in the weight's bytes."""

from __future__ import annotations

from typing import NamedTuple

import torch

from .._dlpack import extent


class Form(NamedTuple):
    """The strides and the offset count elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype

    @staticmethod
    def of(tensor: torch.Tensor) -> Form:
        return Form(
            tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()), tensor.dtype
        )

    @staticmethod
    def dense(tensor: torch.Tensor) -> Form:
        """With the strides that Tensor.to() would give."""
        meta = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
        return Form.of(meta if meta.is_contiguous() else torch.empty_like(meta))

    @staticmethod
    def of_bytes(start: int, length: int) -> Form:
        return Form((length,), (1,), start, torch.uint8)

    def span(self) -> tuple[int, int]:
        """Its first byte, and the bytes from there to the end of its last element."""
        size = self.dtype.itemsize
        return self.offset * size, extent(self.shape, self.strides, 1) * size

    def within(self, data: torch.Tensor, start: int = 0) -> torch.Tensor:
        """Returns it as a view of a copy of the weight's bytes, which begins at that one."""
        first, length = self.span()
        line = data[first - start : first - start + length].view(self.dtype)
        return line.as_strided(self.shape, self.strides)


def flagged(tensor: torch.Tensor, requires_grad: bool) -> torch.Tensor:
    """Autocast would keep a copy of a tensor that requires a gradient and is not a view."""
    return tensor.detach().requires_grad_()[...] if requires_grad else tensor


def tensor_at(form: Form, device: torch.device, requires_grad: bool, address: int) -> torch.Tensor:
    """A tensor whose first element is at the address. It does not own its memory."""
    storage = torch._C._construct_storage_from_data_pointer(address, device, form.span()[1])
    # It is kept for later calls, in whatever mode those are.
    with torch.inference_mode(False):
        tensor = torch.empty(0, dtype=form.dtype, device=device)
        return flagged(tensor.set_(storage, 0, form.shape, form.strides), requires_grad)
