# SPDX-License-Identifier: MIT
"""Checkpoints, copies, data loading and offloading for PyTorch."""

from ._into import load_into
from ._load import iter_file, load_file
from ._move import to
from ._offload import empty_weights, offload, undo_offload
from ._open import safe_open
from ._prefetch import prefetch
from ._report import OffloadReport, offload_report
from ._save import save_file
from ._sleep import SleepGroup
from ._state.lightning import LightningCheckpointIO
from ._state.load import load_state
from ._state.save import latest_state, save_state
from ._state.saving import Saving
from ._state.trainer import checkpoint_in_background

__all__ = [
    "LightningCheckpointIO",
    "OffloadReport",
    "Saving",
    "SleepGroup",
    "checkpoint_in_background",
    "empty_weights",
    "iter_file",
    "latest_state",
    "load_file",
    "load_into",
    "load_state",
    "offload",
    "offload_report",
    "prefetch",
    "safe_open",
    "save_file",
    "save_state",
    "to",
    "undo_offload",
]
