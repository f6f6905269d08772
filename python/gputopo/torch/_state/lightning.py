# SPDX-License-Identifier: MIT
"""Has Lightning save its checkpoints in the background, and resume from them."""

from __future__ import annotations

import functools
import io
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import torch

from ..._arguments import PathLike
from .load import load_state
from .save import start_save
from .saving import Saving, await_saves, raise_unseen_failure

# Lightning is published under two names, and each has a class of its own.
_PLUGINS = ("lightning.fabric.plugins", "lightning_fabric.plugins")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


class LightningCheckpointIO:
    """For Trainer(plugins=...) and Fabric(plugins=...). Each checkpoint is a folder."""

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
        if storage_options is not None or "://" in os.fsdecode(path):
            raise ValueError("the checkpoint must go to a mounted file system, without options")
        path = Path(os.fsdecode(path))
        if path.is_file() or path.is_symlink():
            # A file of Lightning's own gives way only to a checkpoint that is whole.
            new = path.with_name(f".{path.name}.new")
            swap = functools.partial(_replace, path, new)
            self._latest = start_save(checkpoint, new, no_dist=True, after_commit=swap)
        else:
            self._latest = start_save(checkpoint, path, no_dist=True)

    def load_checkpoint(
        self, path: PathLike, map_location: Any = "cpu", weights_only: bool | None = None
    ) -> Any:
        await_saves()
        if not os.path.isdir(path):
            options = {"map_location": map_location, "weights_only": weights_only}
            return torch.load(os.fsdecode(path), **options)
        return load_state({}, path, weights_only=bool(weights_only), no_dist=True)

    def remove_checkpoint(self, path: PathLike) -> None:
        """Lightning removes the old checkpoint as soon as it has started to save the new one."""
        latest, old = self._latest, Path(os.fsdecode(path)).absolute()

        def remove() -> None:
            if latest is None or latest.has_succeeded:
                _remove(old)

        Saving(old, remove)

    def teardown(self) -> None:
        await_saves()
        raise_unseen_failure()

    @classmethod
    def load_from_checkpoint(cls, module: Any, path: PathLike, **options: Any) -> Any:
        """As module.load_from_checkpoint(path), which takes no folder."""
        checkpoint = load_state({}, path, no_dist=True)
        checkpoint.pop("optimizer_states", None)
        torch.save(checkpoint, file := io.BytesIO())
        file.seek(0)
        return module.load_from_checkpoint(file, **options)


def _replace(path: Path, new: Path) -> None:
    path.unlink()
    new.rename(path)
