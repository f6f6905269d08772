# SPDX-License-Identifier: MIT
"""Checkpoints, copies, data loading and offloading for PyTorch."""

from ._into import load_into
from ._load import iter_file, load_file
from ._move import to
from ._offload import empty_weights, offload
from ._open import safe_open
from ._prefetch import prefetch
from ._save import save_file
from ._sleep import SleepGroup

__all__ = [
    "SleepGroup",
    "empty_weights",
    "iter_file",
    "load_file",
    "load_into",
    "offload",
    "prefetch",
    "safe_open",
    "save_file",
    "to",
]
