# SPDX-License-Identifier: MIT
"""Has the Trainer of transformers save its checkpoints in the background, and resume from them."""

from __future__ import annotations

import contextlib
import functools
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import torch

from .files import as_safetensors, link, reads_at_once, sync
from .folders import step_if_whole
from .load import load_state
from .pickles import METADATA
from .ranks import ranks_of
from .save import start_save
from .saving import await_saves, raise_unseen_failure

Trainer = TypeVar("Trainer")

# This file is made first, so a folder that has it and no finished save is known to be torn.
_MARK = "saved-by-gputopo"


@contextlib.contextmanager
def _replaced(owner: Any, **values: Any) -> Iterator[None]:
    old = {name: getattr(owner, name) for name in values}
    vars(owner).update(values)
    try:
        yield
    finally:
        vars(owner).update(old)


def _is_ours(folder: Any) -> bool:
    if folder is None or not Path(folder, _MARK).exists():
        return False
    # A Trainer without us may have saved to the folder since, and has then left our files there.
    with contextlib.suppress(FileNotFoundError), Path(folder, "optimizer.pt").open("rb") as file:
        return checkpoint_in_background.__name__.encode() in file.read(4096)
    return True


def _is_torn(folder: Path) -> bool:
    """A copy that lacks only the hidden file, as after cp folder/*, still has all its data."""
    is_committed = (folder / METADATA).exists() or any(folder.glob("step-*/record"))
    return _is_ours(folder) and not is_committed


def _is_whole(folder: Path) -> bool:
    if _is_ours(folder):
        return step_if_whole(folder) is not None
    return (folder / "trainer_state.json").exists()


def _numbered(run: Any) -> list[Path]:
    folders = {
        each.name.removeprefix("checkpoint-"): each for each in Path(run).glob("checkpoint-*")
    }
    return [folders[step] for step in sorted(filter(str.isdecimal, folders), key=int)]


class _Methods:
    """These stand in for the Trainer's methods. It still writes its small files itself."""

    NAMES = (
        "train",
        "_save_checkpoint",
        "_load_from_checkpoint",
        "_load_optimizer_and_scheduler",
        "_load_best_model",
    )

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._own = {name: getattr(trainer, name) for name in self.NAMES}

    def _saves_own_model(self) -> bool:
        """PEFT's files leave out the frozen weights, and a subclass may write any files at all."""
        trainer = self._trainer
        methods = type(trainer).save_model, type(trainer)._save
        is_custom = any(not each.__module__.startswith("transformers.") for each in methods)
        return (is_custom or hasattr(trainer.model, "peft_config")) and not trainer.is_fsdp_enabled

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **options: Any) -> Any:
        resume, run = resume_from_checkpoint, self._trainer.args.output_dir
        await_saves()
        if resume is True or (resume and _is_ours(resume) and not _is_whole(Path(resume))):
            run = run if resume is True else Path(resume).parent
            whole = next(filter(_is_whole, reversed(_numbered(run))), None)
            if whole is None:
                raise ValueError(f"no save has been finished in {str(run)!r}; start without one")
            if resume is not True:
                warnings.warn(f"{resume} was never finished; resuming from {whole}", stacklevel=2)
            resume = str(whole)
        result = self._own["train"](resume, *arguments, **options)
        await_saves()
        raise_unseen_failure()
        return result

    def _describe_model(self, folder: Path) -> None:
        trainer = self._trainer
        model = trainer.accelerator.unwrap_model(trainer.model, keep_torch_compile=False)
        config: Any = getattr(model, "config", None)
        if hasattr(config, "architectures"):
            config.architectures = [type(model).__name__.removeprefix("FSDP")]
            config.dtype = str(getattr(model, "dtype", "")).removeprefix("torch.") or None
        if getattr(model, "_auto_class", None):
            from transformers.dynamic_module_utils import custom_object_save

            custom_object_save(model, folder, config)
        processor = trainer.processing_class
        if processor is None:
            processor = getattr(trainer.data_collator, "tokenizer", None)
        generation: Any = getattr(model, "generation_config", None)
        for each in (config, generation, processor):
            if hasattr(each, "save_pretrained"):
                each.save_pretrained(folder)
        torch.save(trainer.args, folder / "training_args.bin")

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        from transformers.trainer_utils import rotate_checkpoints

        trainer, args = self._trainer, self._trainer.args
        run = trainer._get_output_dir(trial)
        folder = Path(run, f"checkpoint-{trainer.state.global_step}")
        state = {} if self._saves_own_model() else {"model": trainer.model}
        if not args.save_only_model:
            state.update(optimizer=trainer.optimizer, scheduler=trainer.lr_scheduler)

        def write_small_files() -> None:
            # The save before may still remove folders.
            await_saves()
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _MARK).touch()
            if self._saves_own_model():
                trainer.save_model(str(folder), _internal_call=True)
            elif args.should_save:
                self._describe_model(folder)
            # A Trainer without us would resume with a fresh optimizer if these files were missing.
            # Now it fails, with an error that names our function.
            if args.should_save and not args.save_only_model:
                for name in ("optimizer.pt", "scheduler.pt"):
                    torch.save(checkpoint_in_background, folder / name)
            nothing = dict.fromkeys(("save_model", "_save_optimizer_and_scheduler"), _do_nothing)
            with _replaced(trainer, **nothing), _replaced(args, save_total_limit=None):
                self._own["_save_checkpoint"](model, trial)

        ranks_of(None, False).agree(write_small_files)
        limit, best = args.save_total_limit, trainer.state.best_model_checkpoint

        def sync_small_files() -> None:
            for each in (*folder.rglob("*"), folder):
                # The Trainer may remove a marker of its own meanwhile.
                with contextlib.suppress(FileNotFoundError):
                    sync(each)

        def publish(weights: Path | None) -> None:
            if weights:
                link(weights, folder / "model.safetensors")
            # What a killed job has left must not count as a newer checkpoint.
            for each in filter(_is_torn, _numbered(run)):
                shutil.rmtree(each)
            rotate_checkpoints(run, limit, best, use_mtime=True)

        layout = None if trainer.is_fsdp_enabled else functools.partial(as_safetensors, "model")
        saving = start_save(state, folder, layout=layout, first=sync_small_files, then=publish)
        # At its end the Trainer goes on to remove all but the best checkpoint.
        is_read = any(reads_at_once(each, "on_save") for each in trainer.callback_handler.callbacks)
        if is_read or trainer.control.should_training_stop:
            saving.wait()

    def _load_from_checkpoint(self, folder: str, model: Any = None) -> None:
        if not _is_ours(folder) or self._saves_own_model():
            self._own["_load_from_checkpoint"](folder, model)
        else:
            load_state({"model": self._trainer.model if model is None else model}, folder)

    def _load_optimizer_and_scheduler(self, folder: str | None) -> None:
        trainer = self._trainer
        if folder is None or not _is_ours(folder):
            self._own["_load_optimizer_and_scheduler"](folder)
        elif Path(folder, "optimizer.pt").exists():
            state = {"model": trainer.model} if trainer.is_fsdp_enabled else {}
            state.update(optimizer=trainer.optimizer, scheduler=trainer.lr_scheduler)
            load_state(state, folder)

    def _load_best_model(self) -> None:
        await_saves()
        best = self._trainer.state.best_model_checkpoint
        if not _is_ours(best) or self._saves_own_model():
            self._own["_load_best_model"]()
        else:
            self._load_from_checkpoint(best)


def _do_nothing(*arguments: Any, **options: Any) -> None:
    pass


def checkpoint_in_background(trainer: Trainer) -> Trainer:
    """Has a Trainer of transformers use save_state() and load_state(), and returns it."""
    given: Any = trainer
    if given.is_deepspeed_enabled:
        raise ValueError("DeepSpeed keeps the state to itself; use its own checkpoints")
    if given.args.save_on_each_node:
        raise ValueError("all ranks must save to one folder; turn save_on_each_node off")
    if given.args.push_to_hub and given.args.hub_strategy != "end":
        raise ValueError(
            'the hub takes only the files of save_pretrained(); set hub_strategy="end"'
        )
    methods = _Methods(trainer)
    vars(trainer).update({name: getattr(methods, name) for name in _Methods.NAMES})
    return trainer
