# SPDX-License-Identifier: MIT
"""How much device memory a snapshot may take."""

from __future__ import annotations

import torch

from ... import _core
from ..._device import open_index


def spare_memory(index: int) -> int:
    """PyTorch is taken to need again what it has given back since its highest use."""
    reserved = torch.cuda.memory_stats_as_nested_dict(index).get("reserved_bytes", {}).get("all")
    returned = reserved["peak"] - reserved["current"] if reserved else 0
    return _core.checkpoint_get_spare_memory(open_index("cuda", index)._handle, returned)
