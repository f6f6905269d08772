# SPDX-License-Identifier: MIT
"""The Trainers of transformers and of Lightning save through us, and resume as from their own."""

from __future__ import annotations

import collections
import functools
import os
import pickle
import resource
import shutil
import time

import pytest

torch = pytest.importorskip("torch")

from gputopo.torch import LightningCheckpointIO, checkpoint_in_background, load_state  # noqa: E402
from gputopo.torch._state import library  # noqa: E402

TOKENS = torch.arange(16 * 8).view(16, 8) % 29


def same(actual, expected):
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), check_device=False)


def trainer_of(folder, seed=0, has_adapters=False, **options):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0 if has_adapters else seed)
    sizes = {"n_layer": 1, "n_embd": 8, "n_head": 2, "vocab_size": 32, "n_positions": 8}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    if has_adapters:
        peft = pytest.importorskip("peft")
        model = peft.get_peft_model(model, peft.LoraConfig(r=2, fan_in_fan_out=True))
    data = [{"input_ids": row, "labels": row} for row in TOKENS]
    options = {"max_steps": 6, "save_steps": 2, "learning_rate": 0.05, **options}
    arguments = transformers.TrainingArguments(
        str(folder), per_device_train_batch_size=2, dataloader_pin_memory=False, **options
    )
    return transformers.Trainer(model, arguments, train_dataset=data, eval_dataset=data)


@pytest.mark.parametrize("has_adapters", [False, True])
def test_transformers_resumes_from_the_newest_whole_checkpoint(tmp_path, has_adapters):
    plain, folder = trainer_of(tmp_path / "plain", 0, has_adapters), tmp_path / "ours"
    plain.train()
    (folder / "checkpoint-9").mkdir(parents=True)
    (folder / "checkpoint-9" / "saved-by-gputopo").touch()
    checkpoint_in_background(trainer_of(folder, 0, has_adapters, save_total_limit=2)).train()
    assert sorted(each.name for each in folder.glob("c*")) == ["checkpoint-4", "checkpoint-6"]
    with pytest.raises(pickle.UnpicklingError, match="checkpoint_in_background"):
        trainer_of(folder, 1, has_adapters).train(resume_from_checkpoint=True)
    # This is what a job leaves if it is killed during its last save.
    shutil.rmtree(last := folder / "checkpoint-6")
    last.mkdir()
    for name in ("saved-by-gputopo", "trainer_state.json"):
        shutil.copy(folder / "checkpoint-4" / name, last)
    for resume in (True, str(last), str(tmp_path / "plain" / "checkpoint-2")):
        trainer = checkpoint_in_background(trainer_of(folder, 1, has_adapters, save_strategy="no"))
        trainer.train(resume_from_checkpoint=resume)
        same(trainer.model, plain.model)


def test_transformers_callbacks_and_subclasses_get_their_files(tmp_path, slow_disk):
    trainer, seen = trainer_of(tmp_path, max_steps=3), []

    class Uploader(pytest.importorskip("transformers").TrainerCallback):
        def on_save(self, *arguments, **options):
            seen.append((tmp_path / "checkpoint-2" / ".metadata").exists())

    class Custom(type(trainer)):
        def _save(self, folder, state_dict=None):
            super()._save(folder, state_dict)
            torch.save(1, f"{folder}/head")

    trainer.__class__ = Custom
    trainer.add_callback(Uploader)
    checkpoint_in_background(trainer).train()
    assert seen == [True, True]
    assert (tmp_path / "checkpoint-2" / "head").exists()


def test_transformers_respects_what_others_did_to_its_folders(tmp_path):
    checkpoint_in_background(trainer_of(tmp_path, max_steps=2, save_steps=1)).train()
    assert '"dtype": "float32"' in (tmp_path / "checkpoint-1" / "config.json").read_text()
    (tmp_path / "checkpoint-1" / ".metadata").unlink()
    (plain := trainer_of(tmp_path, 1, max_steps=4)).train()
    ours = checkpoint_in_background(trainer_of(tmp_path, 2, max_steps=4))
    ours.train(str(tmp_path / "checkpoint-2"))
    same(ours.model, plain.model)
    assert (tmp_path / "checkpoint-1" / "model.safetensors").exists()


def test_transformers_keeps_and_loads_the_best_model(tmp_path):
    options = {"load_best_model_at_end": True, "eval_strategy": "steps", "eval_steps": 2}
    options.update(metric_for_best_model="loss", greater_is_better=True, save_total_limit=1)
    (plain := trainer_of(tmp_path / "plain", **options)).train()
    (ours := checkpoint_in_background(trainer_of(tmp_path / "ours", **options))).train()
    same(ours.model, plain.model)
    assert [each.name for each in (tmp_path / "ours").glob("c*")] == ["checkpoint-2"]
    model = trainer_of(tmp_path / "other", 1).model
    same(load_state({"model": model}, ours.state.best_model_checkpoint)["model"], plain.model)
    same(type(model).from_pretrained(ours.state.best_model_checkpoint), plain.model)


@pytest.fixture
def slow_disk(monkeypatch):
    wait = library.Writing.wait
    monkeypatch.setattr(library.Writing, "wait", lambda self: time.sleep(0.1) or wait(self))


@pytest.mark.parametrize("last", [None, "link"])
def test_lightning_finds_the_files_that_it_expects(tmp_path, slow_disk, last):
    lightning, seen = pytest.importorskip("lightning"), []
    from lightning.pytorch.demos.boring_classes import BoringModel

    class Strategy(lightning.pytorch.strategies.SingleDeviceStrategy):
        def barrier(self, *arguments, **options):
            seen.append({each.name for each in tmp_path.glob("x*")})

    class Model(BoringModel):
        def on_train_end(self):
            assert (tmp_path / "last.ckpt").exists() == bool(last)

    # Two callbacks want the same name.
    saver = functools.partial(lightning.pytorch.callbacks.ModelCheckpoint, tmp_path, "x")
    lightning.Trainer(
        max_steps=1,
        limit_val_batches=0,
        logger=False,
        enable_progress_bar=False,
        strategy=Strategy(),
        accelerator="cpu",
        plugins=LightningCheckpointIO(),
        callbacks=[saver(every_n_train_steps=1), saver(save_last=last)],
    ).fit(Model())
    # The other ranks leave fit() through this barrier.
    assert seen[-1] == {"x.ckpt", "x-v1.ckpt"}


def test_lightning_resumes(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Model(lightning.LightningModule):
        def __init__(self, width):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(8, width)

        def training_step(self, batch):
            return self.layer(batch.float()).sin().sum()

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters(), 0.1)
            return [optimizer], [torch.optim.lr_scheduler.MultiStepLR(optimizer, [3])]

    def fit(epochs, seed, resume=None, is_ours=True):
        torch.manual_seed(seed)
        trainer = lightning.Trainer(
            max_epochs=epochs,
            devices=1,
            logger=False,
            enable_progress_bar=False,
            plugins=LightningCheckpointIO() if is_ours else None,
            callbacks=lightning.pytorch.callbacks.ModelCheckpoint(
                tmp_path, "{epoch}", save_last=True, enable_version_counter=False
            ),
        )
        trainer.fit(model := Model(3), torch.utils.data.DataLoader(TOKENS, 8), ckpt_path=resume)
        trainer.save_checkpoint(tmp_path / "final")
        same(Model.load_from_checkpoint(tmp_path / "final"), model)
        (tmp_path / "final").rename(tmp_path / ".final")
        return model

    expected = fit(4, 0, is_ours=False)
    shutil.rmtree(tmp_path)
    fit(1, 0, is_ours=False)
    fit(2, 1, "last")
    same(fit(4, 2, "last"), expected)
    assert sorted(each.name for each in tmp_path.glob("[!.]*")) == ["epoch=3.ckpt", "last.ckpt"]
    same(Model.load_from_checkpoint(tmp_path / "last.ckpt"), expected)


def test_a_file_for_lightning_is_pytorchs_and_is_checked(device, tmp_path):
    plugin, path = LightningCheckpointIO(), tmp_path / "a.ckpt"
    weight = torch.nn.Parameter(torch.ones(1 << 18, device=device))
    value = {"w": weight, "t": TOKENS.to(device).T, "pair": (TOKENS[1], 2), "none": TOKENS[:0]}
    plugin.save_checkpoint(value, tmp_path / "deleted")
    plugin.teardown()
    (tmp_path / "deleted").unlink()
    plugin.save_checkpoint(value, path)
    for loaded in (plugin.load_checkpoint(path), torch.load(path), torch.load(path, mmap=True)):
        torch.testing.assert_close(loaded, value, check_device=False)
    assert os.listdir(tmp_path / ".gputopo") == ["a.ckpt"]
    with path.open("r+b") as file:
        file.seek(1 << 19)
        file.write(b"x")
    with pytest.raises(OSError, match="checksum"):
        plugin.load_checkpoint(path)
    odd = collections.UserDict({"a.b": 1, "a": {"b": torch.nn.Linear(1, 1)}})
    plugin.save_checkpoint({"odd": odd}, path)
    loaded = plugin.load_checkpoint(path, weights_only=False)["odd"]
    assert (type(loaded), type(loaded["a"]["b"])) == (collections.UserDict, torch.nn.Linear)
    torch.save({"edited": 1}, path)
    assert plugin.load_checkpoint(path) == {"edited": 1}


def test_lightning_removes_no_checkpoint_for_one_that_has_failed(tmp_path):
    plugin, limits = LightningCheckpointIO(), resource.getrlimit(resource.RLIMIT_FSIZE)
    plugin.save_checkpoint({"epoch": 1}, tmp_path / "old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        plugin.save_checkpoint({"t": torch.ones(1 << 20)}, tmp_path / "new")
        plugin.remove_checkpoint(os.fspath(tmp_path / "old"))
        with pytest.raises(OSError, match="File too large"):
            plugin.teardown()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert plugin.load_checkpoint(tmp_path / "old", weights_only=True) == {"epoch": 1}
