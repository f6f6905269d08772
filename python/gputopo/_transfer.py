# SPDX-License-Identifier: MIT
"""Describes copies to the library. The extension submits them, and cancels them on a Ctrl-C."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Optional

from . import _core
from ._arguments import GIB, MIB
from ._core import Handle
from ._device import Device
from ._queue import Queue

# The base and the offset of where the bytes go, the same for their source, their count, and
# whatever keeps both ends alive. It is a bare tuple, since a copy may have very many.
Segment = tuple[Optional[Handle], int, Optional[Handle], int, int, Any]
# The width, rows and planes of a part of a file, and the bytes from one row or plane to the next.
Rows = tuple[int, int, int, int, int]
# A segment whose source is such rows, which arrive side by side.
Gather = tuple[Optional[Handle], int, Handle, int, int, Any, Rows]

# Segments are gathered into requests of these sizes. A longer one is a request of its own.
_SMALLEST, _LARGEST = 32 * MIB, GIB
_UNBOUNDED = 1 << 62

_latest = threading.local()


class Explanation(NamedTuple):
    """How a copy went, and why. The piece size is None if it was not cut into pieces."""

    stages: tuple[str, ...]
    reason: str
    threads: int
    piece_size: int | None


class End(NamedTuple):
    """An offset in a buffer or a file, an address on a device, or with no base a host address."""

    base: Handle | None
    offset: int
    owner: Any = None


def end_at(device: Device | None, address: int, owner: Any) -> End:
    """In another library's memory, which the owner keeps alive."""
    return End(device._handle if device and device.backend != "host" else None, address, owner)


def segment(to: End, source: End, size: int) -> Segment:
    return to.base, to.offset, source.base, source.offset, size, (to.owner, source.owner)


def transfer(
    queue: Queue,
    segments: Iterable[Segment | Gather],
    flags: int = 0,
    *,
    starts_large: bool = False,
    frees_early: bool = True,
    prepare: Callable[[], None] | None = None,
    progress: Callable[[int], None] | None = None,
) -> None:
    """Calls prepare before each request, and progress with the bytes that are done so far.

    The segments are asked for a request ahead. However this ends, nothing is then in flight.
    Requests stay small enough to free their sources early, unless frees_early is off.
    """
    sizes = _LARGEST if starts_large else _SMALLEST, _LARGEST if frees_early else _UNBOUNDED
    _latest.queue = queue
    _core.transfer(queue.handle, segments, flags, sizes, prepare, progress)


def transfer_block(
    queue: Queue, ends: Segment, extents: tuple[int, ...], strides: list[tuple[int, ...]]
) -> None:
    """Takes the width, rows and planes, and the row and plane strides of each end."""
    _latest.queue = queue
    _core.copy_block(queue.handle, ends, extents, *strides)


def explain() -> Explanation:
    """Says how the calling thread's latest copy, read or write went, and why."""
    if not hasattr(_latest, "queue"):
        raise RuntimeError("this thread has made no copy yet; call explain() after one")
    stages, reason, threads, piece_size = _core.queue_explain(_latest.queue.handle)
    return Explanation(tuple(stages.split(", ")), reason, threads, piece_size or None)
