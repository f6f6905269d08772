# SPDX-License-Identifier: MIT
"""What a load needs of a checkpoint, whoever has written it."""

from __future__ import annotations

import abc
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import torch

from .boxes import Shape


class Array(NamedTuple):
    type: str
    shape: Shape


class Read(NamedTuple):
    """A tensor to fill, and the place of its first element in an array."""

    name: str
    offsets: Shape
    tensor: torch.Tensor


class Source(abc.ABC):
    path: Path
    arrays: dict[str, Array]
    # PyTorch's pickle that describes the checkpoint.
    metadata: bytes

    @abc.abstractmethod
    def read_bytes(self, name: str) -> bytes:
        """Reads an array that is a pickle."""

    @abc.abstractmethod
    def read(self, reads: Iterable[Read]) -> None:
        """Fills tensors that have their arrays' types, on any devices and with any strides."""
