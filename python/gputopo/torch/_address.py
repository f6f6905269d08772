# SPDX-License-Identifier: MIT
"""What data_ptr() and untyped_storage() give for an offloaded weight."""

from __future__ import annotations

import ctypes
import functools
from typing import Any, NoReturn

import torch

from ._pager import Home


@functools.total_ordering
class Address:
    """Tells identity, order and alignment, as models ask for those, but no kernel can use it."""

    def __init__(self, home: Home, offset: int, tensor: torch.Tensor | None = None) -> None:
        self._home, self._offset, self._tensor = home, offset, tensor

    def _number(self) -> int:
        return self._home.address + self._offset

    def __hash__(self) -> int:
        return hash(self._number())

    def __eq__(self, other: object) -> bool:
        return self._number() == (other._number() if isinstance(other, Address) else other)

    def __lt__(self, other: Any) -> bool:
        return bool(self._number() < (other._number() if isinstance(other, Address) else other))

    def __add__(self, nbytes: int) -> Address:
        return Address(self._home, self._offset + nbytes)

    def __mod__(self, alignment: int) -> int:
        return self._number() % alignment

    def __index__(self) -> NoReturn:
        raise RuntimeError(
            "an offloaded weight is not always at its address; give a custom kernel its clone(), "
            "or register the kernel with torch.library"
        )

    @property
    def _as_parameter_(self) -> ctypes.c_void_p:
        """safetensors reads a tensor on the CPU through ctypes. It gets a copy of the bytes."""
        if self._tensor is None or not self._tensor.is_cpu:
            self.__index__()
        length = self._tensor._form.span()[1]  # type: ignore[attr-defined]
        copy = self._home.read(self._offset, length, self._tensor.device)
        self._tensor._copy_for_ctypes = copy  # type: ignore[attr-defined]
        return ctypes.c_void_p(copy.data_ptr())


class Storage:
    """Tells which weights are tied, and how large they are, as programs that save a model ask."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def data_ptr(self) -> Address:
        return Address(self._home, 0)

    def nbytes(self) -> int:
        return self._home.nbytes

    size = nbytes

    @staticmethod
    def refuse() -> NoReturn:
        raise RuntimeError("an offloaded weight has no storage; use its clone()")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self.refuse()
