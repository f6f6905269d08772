# SPDX-License-Identifier: MIT
"""A temporary file for converted weights, from which an offloaded model reads them again."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import torch

from .._arguments import PathLike, size_text
from .._device import process
from ._files import Files
from ._format import Entry
from ._shards import Shard, Stored
from ._tensors import aligned, transfer


def _default_folder() -> str:
    """/tmp is often in memory, and /var/tmp is the place for large files."""
    if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        return "/var/tmp"
    return tempfile.gettempdir()


class Scratch:
    """The file has no name, so its space is free once the model or the process is gone."""

    def __init__(self, folder: PathLike | None) -> None:
        self._folder = Path(_default_folder() if folder is None else folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self._folder) as file:
            files = Files(self._folder, os.fstat(file.fileno()), os.dup(file.fileno()))
        self._shard, self._end = Shard(files, []), 0

    def write(self, tensor: torch.Tensor) -> Stored:
        """Takes a contiguous tensor on the CPU."""
        entry = Entry(self._end, tensor.nbytes, str(self._end), tensor.dtype, tuple(tensor.shape))
        file = self._shard.files[process.context]
        try:
            transfer([(file, entry.offset, None, tensor.data_ptr(), entry.nbytes, tensor)], [])
        except OSError as error:
            raise OSError(
                error.errno,
                f"the converted weights do not fit in the host budget, and writing them to "
                f"{str(self._folder)!r} failed after {size_text(self._end)} ({error.strerror}); "
                "give a larger host_budget, or another offload_folder",
            ) from error
        self._end += aligned(entry.nbytes)
        return self._shard, entry
