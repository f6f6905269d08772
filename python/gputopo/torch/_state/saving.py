# SPDX-License-Identifier: MIT
"""Saves that are on their way, and failures that nobody has seen yet."""

from __future__ import annotations

import atexit
import itertools
import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path

from ... import _core

# In the order of their starts. A save leaves the list once it has succeeded, or raised its failure.
_unsettled: list[Saving] = []
os.register_at_fork(after_in_child=_unsettled.clear)


class Saving:
    """A save that goes on in the background. The process does not end before it."""

    def __init__(self, path: Path, finish: Callable[[], None], has_snapshot: bool = True) -> None:
        self.path, self._has_snapshot = path, has_snapshot
        self._failure: BaseException | None = None
        self._ended = threading.Event()
        is_listed = threading.Event()
        # A thread would otherwise be a daemon if the calling one is.
        thread = threading.Thread(
            target=self._run, args=(is_listed, finish), name="gputopo-save", daemon=False
        )
        try:
            thread.start()
        except RuntimeError:
            # Python starts no thread once it has begun to exit, where a handler may still save.
            if thread.ident is not None:
                raise
            self._run(is_listed, finish)
        is_listed.wait()
        if not threading.main_thread().is_alive():
            self.wait()

    def _run(self, is_listed: threading.Event, finish: Callable[[], None]) -> None:
        # If the caller listed the save, Ctrl-C could leave one there that no thread ever ends.
        _unsettled.append(self)
        earlier = list(itertools.takewhile(lambda each: each is not self, _unsettled[:]))
        try:
            is_listed.set()
            while earlier:
                earlier.pop()._ended.wait()
            finish()
            _unsettled.remove(self)
        except BaseException as error:
            self._failure = error
            logging.getLogger("gputopo").error("the save to %s has failed: %s", self.path, error)
        finally:
            self._ended.set()

    def done(self) -> bool:
        """Whether wait() would return at once. It raises the failure, if there has been one."""
        if not self._ended.is_set():
            return False
        if self._failure:
            if self in _unsettled:
                _unsettled.remove(self)
            raise self._failure
        return True

    def wait(self) -> None:
        """Returns once the checkpoint is whole on the disk for all ranks, or raises why not."""
        self._ended.wait()
        self.done()


def await_saves(left: int = 0) -> None:
    """Waits until at most so many snapshots are being written. With 0, it waits for all."""
    waited = [saving for saving in _unsettled[:] if saving._has_snapshot or not left]
    for saving in waited[: max(len(waited) - left, 0)]:
        saving._ended.wait()


def is_being_saved(path: Path) -> bool:
    running = [saving.path for saving in _unsettled[:] if not saving._ended.is_set()]
    return os.path.realpath(path) in map(os.path.realpath, running)


def raise_unseen_failure() -> None:
    for saving in _unsettled[:]:
        saving.done()


@atexit.register
def _fail_if_unseen() -> None:
    """A job whose last checkpoint is missing must not look as if it had succeeded."""
    if any(saving._failure for saving in _unsettled):
        _core.fail_at_exit()
