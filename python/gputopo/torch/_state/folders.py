# SPDX-License-Identifier: MIT
"""A checkpoint's folder, and the folders beside it.

The library keeps each save in a subfolder, under a step that is the time of the save. Replacing
PyTorch's metadata file is what finishes a save, for its reader and for ours: the file starts with
the step and a checksum, which an unpickler passes over.
"""

from __future__ import annotations

import contextlib
import errno
import os
import pickle
import re
import shutil
import time
import zlib
from pathlib import Path

import numpy as np

from ... import _core
from ..._arguments import PathLike, c_path
from ..._core import DURABLE
from ..._device import process
from ..._dlpack import address_of
from .._replace import Commit, replace
from .._tensors import transfer
from .pickles import METADATA

_MARK = re.compile(rb"Vgputopo (\d{1,18}) ([0-9a-f]{8})\n0")
# An earlier number may tell one run from another, as in "seed1-step20".
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")
# A lower step is no time in microseconds, and so is a C program's.
_STEP_LEAST = 10**15

_last_step = 0


def local_path(path: PathLike) -> Path:
    if not (text := os.fsdecode(path)) or "://" in text:
        raise ValueError(f"a checkpoint needs a path in a mounted file system, not {text!r}")
    return Path(text)


def _checksum(step: int, metadata: bytes) -> bytes:
    return b"%08x" % zlib.crc32(metadata, step & 0xFFFFFFFF)


def read_metadata(folder: Path) -> tuple[int, bytes] | None:
    """The step and PyTorch's pickle, or None if the folder has no finished save of ours."""
    global _last_step
    try:
        data = (folder / METADATA).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not (mark := _MARK.match(data)):
        return None
    step, metadata = int(mark[1]), data[mark.end() :]
    if mark[2] != _checksum(step, metadata):
        raise OSError(errno.EBADMSG, "its checksum is wrong", str(folder / METADATA))
    # The node that saved this may have had a clock that is ahead of ours.
    _last_step = max(_last_step, step)
    return step, metadata


def _steps_in(folder: Path) -> list[int]:
    texts = (each.name.removeprefix("step-") for each in folder.glob("step-*"))
    return [int(text) for text in texts if text.isdecimal()]


def choose_step(folder: Path) -> int:
    """It is higher than any that was read or is in the folder, whatever the clock says."""
    global _last_step
    _last_step = max(time.time_ns() // 1000, _last_step + 1, *(n + 1 for n in _steps_in(folder)))
    return _last_step


def _prune(folder: Path, step: int, keep: int) -> None:
    _core.checkpoint_prune(process.context, c_path(folder), step, keep)


def publish(folder: Path, step: int, metadata: bytes) -> None:
    """Turns a committed step into the folder's checkpoint, in place of any other."""
    mark = pickle.UNICODE + b"gputopo %d %b\n" % (step, _checksum(step, metadata)) + pickle.POP
    data = np.frombuffer(mark + metadata, np.uint8)

    def write(commit: Commit) -> None:
        transfer([(commit.add(METADATA), 0, None, address_of(data), len(data), data)], [], DURABLE)

    replace(folder / METADATA, DURABLE, write)
    _prune(folder, step, 1)
    for each in folder.glob("__*_*.distcp"):
        each.unlink()


def discard(folder: Path, step: int) -> None:
    """Removes what a failed save has written, unless the failure came after it was published."""
    with contextlib.suppress(OSError):
        if (read_metadata(folder) or (None,))[0] != step:
            shutil.rmtree(folder / f"step-{step}", ignore_errors=True)
            folder.rmdir()


def step_if_whole(folder: Path, reads: bool = False) -> int | None:
    try:
        found = read_metadata(folder)
    except OSError:
        return None
    context, path = process.context, c_path(folder)
    return found[0] if found and _core.checkpoint_is_whole(context, path, found[0], reads) else None


def _remove(folder: Path, step: int) -> None:
    _prune(folder, step, 0)
    # The program may have put files of its own there.
    with contextlib.suppress(OSError):
        folder.rmdir()


def _is_abandoned(folder: Path, step: int) -> bool:
    """Whether a job was killed, before that step, while it wrote or removed the checkpoint."""
    steps = _steps_in(folder)
    is_older = bool(steps) and min(steps) > _STEP_LEAST and max(steps) < step
    return is_older and not (folder / METADATA).exists()


def keep_newest(folder: Path, step: int, keep: int) -> None:
    """Removes older checkpoints whose names differ from the folder's only in the last number."""
    folder = Path(os.path.abspath(folder))
    pattern, older = _LAST_NUMBER.sub("0", folder.name), []
    for each in folder.parent.iterdir():
        if each == folder or each.is_symlink() or _LAST_NUMBER.sub("0", each.name) != pattern:
            continue
        if (own := step_if_whole(each)) is not None:
            older += [(own, each)] if own < step else []
        elif _is_abandoned(each, step):
            _remove(each, step)
    for own, each in sorted(older, reverse=True)[keep - 1 :]:
        (each / METADATA).unlink()
        _remove(each, own)


def _time_of(folder: Path) -> tuple[int, bool] | None:
    """When its checkpoint was saved, as a step, and whether that is one of ours."""
    try:
        with (folder / METADATA).open("rb") as file:
            if mark := _MARK.match(start := file.read(64)):
                return int(mark[1]), True
            is_pickle = start.startswith(pickle.PROTO)
            return (os.fstat(file.fileno()).st_mtime_ns // 1000, False) if is_pickle else None
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None


def find_latest(parent: Path, reads: bool) -> Path | None:
    folders = [parent, *parent.iterdir()] if parent.exists() else []
    found = [(*when, each) for each in folders if (when := _time_of(each))]
    for _, is_ours, each in sorted(found, reverse=True):
        if not is_ours or step_if_whole(each, reads) is not None:
            return each
    return None
