# SPDX-License-Identifier: MIT
"""Keeps hold of one file of a checkpoint, which a save may replace meanwhile."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from .. import _core
from .._arguments import PathLike
from .._core import Handle
from ._pickle import Pickle


def identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def fail_replaced(path: PathLike) -> OSError:
    return OSError(errno.ESTALE, "a save replaced it while it was read; try again", str(path))


class Files(dict[Handle, Handle]):
    """A shard's file, by context. One that was not kept open is opened anew by each look-up."""

    # The first is for a safetensors file, and the second for one of PyTorch's.
    metadata: Any = None
    pickle: Pickle | None = None
    # The names that an index lists for it.
    listed: set[str] | None = None

    def __init__(
        self, path: PathLike, status: os.stat_result, descriptor: int | None = None
    ) -> None:
        """It takes the descriptor. Without one, the path must be absolute."""
        self.path, self.status, self.descriptor = os.fspath(path), status, descriptor

    def check_listed(self, names: Iterable[str]) -> None:
        if missing := (self.listed or set()).difference(names):
            raise ValueError(f"{self.path!r} lacks {min(missing)!r:.200}, which its index lists")

    def keep_open(self, file: BinaryIO, contexts: tuple[Handle, ...]) -> None:
        """With no contexts, it is kept for any."""
        self.update((each, _core.file_wrap(each, file.fileno())) for each in contexts)
        if not contexts:
            self.descriptor = os.dup(file.fileno())

    def close(self, close: Callable[[int], None] = os.close) -> None:
        """The function is bound early, since the module's names may be gone at exit."""
        descriptor, self.descriptor = self.descriptor, None
        if descriptor is not None:
            close(descriptor)

    __del__ = close

    @contextlib.contextmanager
    def opened(self) -> Iterator[int]:
        """Gives a descriptor of the same file whose header was read."""
        if self.descriptor is not None:
            yield self.descriptor
            return
        with open_to_read(self.path) as file:
            if identity(os.fstat(file.fileno())) != identity(self.status):
                raise fail_replaced(self.path)
            yield file.fileno()

    def read(self, offset: int, nbytes: int) -> bytearray:
        """For so few bytes that the library would take longer to start."""
        data = bytearray(nbytes)
        if self.descriptor is None or os.preadv(self.descriptor, [data], offset) < nbytes:
            with self.opened() as descriptor:
                done = 0
                while count := os.preadv(descriptor, [memoryview(data)[done:]], offset + done):
                    done += count
            if done < nbytes:
                raise OSError(errno.ERANGE, "it was cut short while it was open", self.path)
        return data

    def __missing__(self, context: Handle) -> Handle:
        with self.opened() as descriptor:
            file = _core.file_wrap(context, descriptor)
        return file if self.descriptor is None else self.setdefault(context, file)


class Watch:
    """Finds out that a file which is read over and over was changed in place, as by cp."""

    def __init__(self, files: Files, file: Handle) -> None:
        self.file, self._path, self._status, self._read = file, files.path, files.status, 0

    def check(self) -> None:
        """Call it before bytes of the file are relied on. It looks only if more have been read."""
        read = _core.file_bytes_read(self.file)
        if read == self._read:
            return
        try:
            now = os.stat(self._path)
        except OSError:
            now = self._status
        # A file that was removed or replaced is still open, and is as it was.
        if os.path.samestat(now, self._status) and identity(now) != identity(self._status):
            raise OSError(
                errno.ESTALE,
                "it was changed in place while a model streamed from it; load the model again, "
                "and replace such a file by renaming another over it",
                self._path,
            )
        self._read = read


def open_to_read(path: PathLike) -> BinaryIO:
    # A FIFO would block the open.
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
