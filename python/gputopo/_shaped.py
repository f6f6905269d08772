# SPDX-License-Identifier: MIT
"""What buffers, views and regions say of themselves, as NumPy's arrays do."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


class Shaped:
    _shape: tuple[int, ...]
    _dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self._shape) * self._dtype.itemsize
