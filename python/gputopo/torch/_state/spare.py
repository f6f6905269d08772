# SPDX-License-Identifier: MIT
"""How much device memory a snapshot may take."""

from __future__ import annotations

import os

import torch


def spare_memory(index: int) -> int:
    """Half of what would stay free at the highest use that PyTorch has seen.

    The other half is for training that needs more than ever, as with a longer sequence.
    """
    reserved = torch.cuda.memory_stats_as_nested_dict(index).get("reserved_bytes", {}).get("all")
    returned = reserved["peak"] - reserved["current"] if reserved else 0
    ranks = -(-int(os.environ.get("LOCAL_WORLD_SIZE", "1")) // torch.cuda.device_count())
    return max(int(torch.cuda.mem_get_info(index)[0] - returned), 0) // 2 // max(ranks, 1)
