# SPDX-License-Identifier: MIT
"""How the ranks of a checkpoint agree, also on a thread and while the job's own group is busy."""

from __future__ import annotations

import pickle
import secrets
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

# The calling thread and a save's own thread may talk at the same time, so each has a tag.
FOREGROUND, BACKGROUND = 0, 1


def _from_rank(rank: int, error: Exception) -> Exception:
    """The same kind of error, with the rank in its text, in a form that can be pickled."""
    if isinstance(error, OSError) and error.errno:
        return OSError(error.errno, f"rank {rank}: {error.strerror}", error.filename)
    kind = next((k for k in (ValueError, TypeError) if isinstance(error, k)), RuntimeError)
    return kind(f"rank {rank}: {error}")


class Ranks:
    """Every rank talks only to rank 0, so each hears at once of any rank that has died.

    The connections are gloo's, but belong to no process group. So they wait for no GPU, and
    destroy_process_group() does not cut off a save that is still being written.
    """

    def __init__(self, group: Any = None) -> None:
        self.rank: int = 0 if group is None else group.rank()
        self.size: int = 1 if group is None else group.size()
        self._gloo: Any = None
        if self.size == 1:
            return
        names: list[Any] = [None] * self.size
        dist.all_gather_object(names, secrets.token_hex(8), group)
        store = torch._C._distributed_c10d.PrefixStore(
            f"gputopo/{names[0]}", dist.distributed_c10d._get_process_group_store(group)
        )
        options = getattr(group._get_backend(group._device_types[0]), "options", None)
        timeout = getattr(options, "_timeout", dist.constants.default_pg_timeout)
        self._gloo = dist.ProcessGroupGloo(store, self.rank, self.size, timeout)

    def _transfer(self, call: str, array: Any, rank: int, tag: int) -> None:
        if self._gloo is None:
            raise ConnectionError("an earlier save or load was interrupted while the ranks talked")
        try:
            getattr(self._gloo, call)([torch.from_numpy(array)], rank, tag).wait()
        except RuntimeError as error:
            raise ConnectionError(f"rank {rank} has ended, or does not answer: {error}") from None

    def _send(self, value: Any, rank: int, tag: int) -> None:
        data = np.frombuffer(bytearray(pickle.dumps(value)), np.uint8)
        self._transfer("send", np.array([len(data)], np.int64), rank, tag)
        self._transfer("send", data, rank, tag)

    def _receive(self, rank: int, tag: int) -> Any:
        try:
            self._transfer("recv", length := np.empty(1, np.int64), rank, tag)
            self._transfer("recv", data := np.empty(length[0], np.uint8), rank, tag)
        except ConnectionError as error:
            return error
        return pickle.loads(data.data)

    def _lead(self, mine: Any, decide: Callable[[list[Any]], list[Any]], tag: int) -> Any:
        reports = [mine, *(self._receive(rank, tag) for rank in range(1, self.size))]
        failure = next((each for each in reports if isinstance(each, Exception)), None)
        try:
            replies = [failure] * self.size if failure else decide(reports)
        except Exception as error:
            replies = [error, *[_from_rank(0, error)] * (self.size - 1)]
        for rank in range(1, self.size):
            try:
                self._send(replies[rank], rank, tag)
            except ConnectionError:
                # The decision stands, and the next round finds that the rank is gone.
                continue
        return replies[0]

    def agree(
        self,
        work: Callable[[], Any],
        decide: Callable[[list[Any]], list[Any]] = lambda reports: reports,
        tag: int = FOREGROUND,
    ) -> Any:
        """Every rank works, and rank 0 then turns all results into a reply for each rank.

        If either step fails anywhere, every rank raises that.
        """
        if self.size == 1:
            return decide([work()])[0]
        failure = None
        try:
            try:
                mine = work()
            except Exception as error:
                failure, mine = error, _from_rank(self.rank, error)
            if self.rank == 0:
                reply = self._lead(mine, decide, tag)
            else:
                self._send(mine, 0, tag)
                reply = self._receive(0, tag)
        except BaseException:
            # The ranks are out of step now. Closing the connections tells the others.
            self._gloo = None
            raise
        if failure or isinstance(reply, Exception):
            raise failure or reply
        return reply


_made: weakref.WeakKeyDictionary[Any, Ranks] = weakref.WeakKeyDictionary()
ALONE = Ranks()


def ranks_of(group: Any, no_dist: bool) -> Ranks:
    """All of the group's ranks must call this together."""
    if no_dist or not dist.is_available() or not dist.is_initialized():
        return ALONE
    group = dist.group.WORLD if group is None else group
    if group not in _made:
        _made[group] = Ranks(group)
    return _made[group]
