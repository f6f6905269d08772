# SPDX-License-Identifier: MIT
"""Has Lightning save its checkpoints in the background, and resume from them.

A .ckpt is a file of torch.save(), as all of Lightning expects. It is also a hard link into one of
our checkpoints, which lies in a hidden folder beside it and has its checksums.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import sys
import traceback
from pathlib import Path
from typing import Any

import torch

from ..._arguments import PathLike
from .files import as_torch_file, link
from .folders import local_path
from .load import load_state
from .save import start_save
from .saving import Saving, await_saves, is_being_saved, raise_unseen_failure

# Lightning is published under two names, and each has a class of its own.
_PLUGINS = ("lightning.fabric.plugins", "lightning_fabric.plugins")
_HIDDEN = ".gputopo"
# This file has the size of the .ckpt, which torch.save() would overwrite in place.
_SIZE = "size-of-file"


def _folder_of(path: Path) -> Path | None:
    """The checkpoint that the file is a part of, unless somebody has written the file anew."""
    path = path.resolve() if path.is_symlink() and _HIDDEN not in os.readlink(path) else path
    folder = path.parent / _HIDDEN / path.name
    with contextlib.suppress(OSError):
        status = path.stat()
        if (folder / _SIZE).read_text() == str(status.st_size) and any(
            os.path.samestat(status, each.stat()) for each in folder.glob("step-*/*")
        ):
            return folder
    return None


def _is_between_runs() -> bool:
    """A plugin is not given its Trainer, but is called by it."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    owners = (f.f_locals.get("self") for f in frames if f.f_code.co_name == "save_checkpoint")
    trainer = next((each for each in owners if hasattr(type(each), "checkpoint_callback")), None)
    return trainer is not None and trainer.state.status != "running"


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
        folder = file.parent / _HIDDEN / file.name

        def publish(data: Any) -> None:
            (folder / _SIZE).write_text(str(data.stat().st_size))
            link(data, file)
            for each in folder.parent.iterdir():
                # Somebody has deleted or replaced this one's file.
                if (each / _SIZE).exists() and not (
                    is_being_saved(each) or _folder_of(file.parent / each.name)
                ):
                    shutil.rmtree(each, ignore_errors=True)

        layout = functools.partial(as_torch_file, checkpoint)
        self._latest = start_save(checkpoint, folder, no_dist=True, layout=layout, then=publish)
        # No training is there to overlap, and the next line may well read the file.
        if _is_between_runs():
            self._latest.wait()

    def load_checkpoint(
        self, path: PathLike, map_location: Any = "cpu", weights_only: bool | None = None
    ) -> Any:
        await_saves()
        file = local_path(path)
        if folder := _folder_of(file):
            return load_state({}, folder, weights_only=weights_only, no_dist=True)
        return torch.load(file, map_location=map_location, weights_only=weights_only)

    def remove_checkpoint(self, path: PathLike) -> None:
        """Lightning removes the old checkpoint as soon as it has started to save the new one."""
        latest, file = self._latest, local_path(path).absolute()
        folder = file.parent / _HIDDEN / file.name

        def remove() -> None:
            if latest is None or latest._failure is None:
                file.unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)

        Saving(folder, remove, has_snapshot=False)

    def teardown(self) -> None:
        await_saves()
        raise_unseen_failure()
