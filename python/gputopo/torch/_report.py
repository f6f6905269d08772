# SPDX-License-Identifier: MIT
"""What an offloaded model keeps where, and what it has moved."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from .._arguments import size_text
from .._region import region_stats
from ._items import list_items
from ._offload import homes_of, leaves_of, models_of
from ._weight import Weight

_COUNTS = ("prefetches", "misses")


@dataclass(frozen=True)
class OffloadReport:
    """Sizes are in bytes. All but the first two are of every model that shares the budget."""

    ordinary: int  # the tensors that are not offloaded
    offloaded: int  # the plain size of the others
    budget: int | None  # None if no weight is offloaded
    packed_size: int  # of the offloaded weights, as far as they are packed by now
    on_device: int  # what the offloaded weights take of the budget now
    on_host: int
    uploaded: int  # so far, as it crossed the link
    downloaded: int
    read_from_files: int
    prefetches: int  # chunks that were on their way before they were needed
    misses: int  # chunks that were not, which includes each resident one once
    largest_copy: int  # of weights that one operation needed, and that the budget could not hold

    def __str__(self) -> str:
        return "\n".join(
            f"{name.replace('_', ' '):16}"
            f"{'-' if value is None else value if name in _COUNTS else size_text(value):>12}"
            for name, value in asdict(self).items()
        )


def offload_report(model: Any) -> OffloadReport:
    """Takes what offload() takes. The report prints as a table."""
    leaves = leaves_of(list_items(*models_of(model)))
    homes = homes_of(leaves)
    pagers = {home.pager for home in homes}
    stats: Counter[str] = Counter()
    for pager in pagers:
        for region in pager.regions():
            stats.update(region_stats(region))
    plain = sum(home.nbytes for pager in pagers for home in pager.homes)
    return OffloadReport(
        ordinary=sum(leaf.nbytes for leaf in leaves if not isinstance(leaf.tensor, Weight)),
        offloaded=sum(home.nbytes for home in homes),
        budget=sum(pager.budget for pager in pagers) or None,
        packed_size=max(plain - stats["bytes_packed"], 0) + stats["packed_size"],
        on_device=stats["bytes_on_devices"],
        on_host=stats["bytes_on_host"],
        uploaded=stats["bytes_uploaded"],
        downloaded=stats["bytes_downloaded"],
        read_from_files=stats["file_bytes_read"],
        prefetches=stats["prefetches_in_time"] + stats["prefetches_late"],
        misses=stats["misses"],
        largest_copy=max((pager.largest_copy for pager in pagers), default=0),
    )
