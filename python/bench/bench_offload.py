# SPDX-License-Identifier: MIT
"""Models that are larger than their budget on the device.

If GPUTOPO_OTHER names a folder that has another release's package, that release is a peer too.
"""

from __future__ import annotations

import copy
import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from harness import OURS, Bench, Work, are_equal
from llama import llama_model

import gputopo
import gputopo.torch

RESIDENT = "all on the device"
# The order is learnt in the first pass, and the second settles what stays on the device.
WARM_UPS = 3

# It takes a model on the device and a budget, and gives a model that runs within that.
Way = Callable[[Any, int], Any]


@functools.cache
def releases(device: torch.device) -> dict[str, Way]:
    ways: dict[str, Way] = {OURS: partial(gputopo.torch.offload, device=device)}
    if folder := os.environ.get("GPUTOPO_OTHER"):
        spec = importlib.util.spec_from_file_location("other", Path(folder, "gputopo/__init__.py"))
        assert spec
        assert spec.loader
        other = sys.modules["other"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(other)
        function = importlib.import_module("other.torch").offload
        ways[f"gputopo {other.__version__}"] = partial(function, device=device)
    return ways


def by_accelerate(model: Any, budget: int, pins: bool) -> Any:
    from accelerate import dispatch_model, infer_auto_device_map

    memory = {torch.cuda.current_device(): budget, "cpu": 1 << 40}
    for parameter in gputopo.torch.to(model, "cpu").parameters():
        parameter.data = parameter.data.pin_memory() if pins else parameter.data
    places = infer_auto_device_map(model, memory, no_split_module_classes=["LlamaDecoderLayer"])
    return dispatch_model(model, places)


def by_diffusers(model: Any, _: int, level: str) -> Any:
    from diffusers.hooks import apply_group_offloading

    options = {"non_blocking": True, "use_stream": True, "record_stream": True}
    # It finds the blocks only among a module's own children, so the head stays on the device.
    device, body = model.device, gputopo.torch.to(model.model, "cpu")
    apply_group_offloading(
        body, device, offload_type=f"{level}_level", num_blocks_per_group=1, **options
    )
    return model


class Entrants:
    """Makes each way's copy of the model at its first turn, so that a failure is that way's."""

    def __init__(self, whole: Any, share: float, ways: dict[str, Way]) -> None:
        self.nbytes = sum(each.nbytes for each in whole.parameters())
        self._whole, self._ways, self._budget = whole, ways, int(self.nbytes * share)
        self._models = {} if RESIDENT in ways else {RESIDENT: whole}

    def _turn(self, name: str, work: Callable[[Any], Any]) -> Any:
        if name not in self._models:
            self._models[name] = self._ways[name](copy.deepcopy(self._whole), self._budget)
        return work(self._models[name])

    def works(self, work: Callable[[Any], Any]) -> dict[str, Work]:
        return {name: partial(self._turn, name, work) for name in (*self._ways, RESIDENT)}


def tokens(bench: Bench, count: int) -> torch.Tensor:
    """Above 2048 they are several sequences of that length."""
    shape = max(count // 2048, 1), max(int(min(count, 2048) * bench.scale), min(count, 2))
    return torch.randint(1000, shape, device=bench.device)


def logits(model: Any, ids: torch.Tensor) -> Any:
    return model(ids, use_cache=False).logits


@torch.no_grad()
def race_forward(bench: Bench, share: float, counts: tuple[int, ...], ways: dict[str, Way]) -> None:
    whole = llama_model(bench)
    entrants = Entrants(whole, share, ways)
    for count in counts:
        ids = tokens(bench, count)
        title = f"a forward pass of {ids.numel()} tokens, with room for {share} of the model"
        works = entrants.works(partial(logits, ids=ids))
        bench.race(title, entrants.nbytes, works, logits(whole, ids).equal, warm_ups=WARM_UPS)


def token(bench: Bench) -> None:
    for share in (0.75, 0.5, 0.25):
        race_forward(bench, share, (1,), releases(bench.device))


def offload(bench: Bench) -> None:
    peers: dict[str, Way] = {
        "accelerate": partial(by_accelerate, pins=False),
        "accelerate, with weights pinned by hand": partial(by_accelerate, pins=True),
        "diffusers, by blocks": partial(by_diffusers, level="block"),
        "diffusers, by leaves": partial(by_diffusers, level="leaf"),
    }
    race_forward(bench, 0.5, (2048,), {**releases(bench.device), **peers})


def gradients(model: Any, ids: torch.Tensor) -> dict[str, torch.Tensor]:
    model.zero_grad()
    model(ids, labels=ids, use_cache=False).loss.backward()
    return {name: each.grad for name, each in model.named_parameters() if each.requires_grad}


def with_adapters(way: Way, model: Any, budget: int) -> Any:
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(r=16, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    model = way(model, budget)
    torch.manual_seed(0)
    return get_peft_model(model, config).train()


def lora(bench: Bench) -> None:
    whole, plain = llama_model(bench), {**releases(bench.device), RESIDENT: lambda model, _: model}
    ways: dict[str, Way] = {name: partial(with_adapters, way) for name, way in plain.items()}
    for count, share in ((2048, 0.5), (8192, 0.25)):
        ids, entrants = tokens(bench, count), Entrants(whole, share, ways)
        title = f"a LoRA step of {ids.numel()} tokens, with room for {share} of the model"
        works = entrants.works(partial(gradients, ids=ids))
        check = partial(are_close, works[RESIDENT]())
        bench.race(title, entrants.nbytes, works, check, warm_ups=WARM_UPS)


def are_close(expected: dict[str, torch.Tensor], actual: dict[str, torch.Tensor]) -> bool:
    """On a GPU the backward pass of attention adds in no fixed order, so no two steps are equal."""
    if not next(iter(expected.values())).is_cuda:
        return are_equal(expected, actual)
    return all((actual[name] - each).norm() < each.norm() / 10 for name, each in expected.items())


CASES = (token, offload, lora)
