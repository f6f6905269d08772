# SPDX-License-Identifier: MIT
"""Has Lightning save its checkpoints in the background, and resume from them.

A .ckpt is a file of torch.save(), as all of Lightning expects. It is also a hard link into one of
our checkpoints, which lies in a hidden folder beside it and has its checksums.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import shutil
import sys
import traceback
from pathlib import Path
from typing import Any

import torch

from ..._arguments import PathLike
from .files import TorchFile, link, reads_at_once
from .folders import local_path, step_if_whole
from .save import start_save
from .saving import Saving, await_saves, is_being_saved, raise_unseen_failure

# Lightning is published under two names, and each has a class of its own.
_PLUGINS = ("lightning.fabric.plugins", "lightning_fabric.plugins")
_HIDDEN = ".gputopo"
# This file has the size of the .ckpt, which torch.save() would overwrite in place.
_SIZE = "size-of-file"


def _hidden_folder(file: Path) -> Path:
    return file.parent / _HIDDEN / file.name


def _folder_of(path: Path) -> Path | None:
    """The checkpoint that the file is a part of, unless somebody has written the file anew."""
    path = path.resolve() if path.is_symlink() and _HIDDEN not in os.readlink(path) else path
    folder = _hidden_folder(path)
    with contextlib.suppress(OSError):
        status = path.stat()
        if (folder / _SIZE).read_text() == str(status.st_size) and any(
            os.path.samestat(status, each.stat()) for each in folder.glob("step-*/*")
        ):
            return folder
    return None


def _caller(method: str, attribute: str) -> Any:
    """A plugin is not given its Trainer, Fabric or strategy, but is called by their methods."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    owners = (f.f_locals.get("self") for f in frames if f.f_code.co_name == method)
    return next((each for each in owners if hasattr(type(each), attribute)), None)


def _file_exists(callback: Any, path: PathLike, trainer: Any) -> Any:
    """ModelCheckpoint asks this to find a free name, and one that is being saved is not free."""
    if is_being_saved(_hidden_folder(Path(path))):
        await_saves()
    return type(callback).file_exists(callback, path, trainer)


def _needs_file_at_once(trainer: Any) -> bool:
    # Between runs no training is there to overlap, and the next line may well read the file.
    # A link to the last checkpoint would lead nowhere if the job were killed during the write.
    return (
        trainer.state.status != "running"
        or any(getattr(each, "save_last", None) == "link" for each in trainer.checkpoint_callbacks)
        or any(reads_at_once(each, "after_save_checkpoint") for each in trainer.loggers)
    )


class LightningCheckpointIO:
    """For Trainer(plugins=...) and Fabric(plugins=...)."""

    def __init__(self) -> None:
        self._latest: Saving | None = None
        for name in _PLUGINS:
            if name in sys.modules:
                sys.modules[name].CheckpointIO.register(LightningCheckpointIO)

    def __getstate__(self) -> dict[str, Any]:
        return {"_latest": None}

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: PathLike, storage_options: Any = None
    ) -> None:
        if storage_options is not None:
            raise ValueError("this plugin takes no storage_options")
        file = local_path(path).absolute()
        folder = _hidden_folder(file)

        def publish(data: Any) -> None:
            (folder / _SIZE).write_text(str(data.stat().st_size))
            link(data, file)
            for each in folder.parent.iterdir():
                # Somebody has deleted or replaced this one's file.
                if (each / _SIZE).exists() and not (
                    is_being_saved(each) or _folder_of(file.parent / each.name)
                ):
                    shutil.rmtree(each, ignore_errors=True)

        pickled = TorchFile(checkpoint)
        self._latest = start_save(
            pickled.storages, folder, no_dist=True, layout=pickled.lay_out, then=publish
        )
        if (trainer := _caller("save_checkpoint", "checkpoint_callback")) is None:
            return
        for each in trainer.checkpoint_callbacks:
            if hasattr(type(each), "file_exists"):
                each.file_exists = functools.partial(_file_exists, each)
        if _needs_file_at_once(trainer):
            self._latest.wait()

    def load_checkpoint(
        self, path: PathLike, map_location: Any = "cpu", weights_only: bool | None = None
    ) -> Any:
        await_saves()
        # Only the first rank knows of the save.
        if fabric := _caller("load", "barrier"):
            fabric.barrier()
        file = local_path(path)
        if (folder := _folder_of(file)) and step_if_whole(folder, reads=True) is None:
            raise OSError(errno.EBADMSG, "it does not match its checksums", str(file))
        return torch.load(file, map_location=map_location, weights_only=weights_only)

    def remove_checkpoint(self, path: PathLike) -> None:
        """Lightning removes the old checkpoint as soon as it has started to save the new one."""
        latest, file = self._latest, local_path(path).absolute()
        folder = _hidden_folder(file)

        def remove() -> None:
            if latest is None or latest._failure is None:
                file.unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)

        Saving(folder, remove, has_snapshot=False)

    def teardown(self) -> None:
        await_saves()
        # Any rank may go on to read the files. After an error the others may never come here.
        if sys.exc_info()[0] is None and (strategy := _caller("teardown", "barrier")):
            strategy.barrier()
        raise_unseen_failure()
