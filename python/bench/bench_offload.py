# SPDX-License-Identifier: MIT
"""Models that are larger than their budget on the device."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from harness import OURS, Bench, Work

import gputopo
import gputopo.torch


def language_model(bench: Bench) -> Any:
    import transformers

    config = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=max(round(28 * bench.scale), 2),
        num_attention_heads=16,
        vocab_size=max(int(32000 * bench.scale), 1000),
        use_cache=False,
    )
    with bench.device:
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def by_accelerate(model: Any, budget: int, pins: bool) -> Any:
    from accelerate import dispatch_model, infer_auto_device_map

    for parameter in model.parameters() if pins else ():
        parameter.data = parameter.data.pin_memory()
    memory = {torch.cuda.current_device(): budget, "cpu": 1 << 40}
    places = infer_auto_device_map(model, memory, no_split_module_classes=["LlamaDecoderLayer"])
    return dispatch_model(model, places)


def by_diffusers(model: Any, device: torch.device, level: str) -> Any:
    from diffusers.hooks import apply_group_offloading

    options = {"non_blocking": True, "use_stream": True, "record_stream": True}
    # It finds the blocks only among a module's own children.
    model.lm_head.to(device)
    apply_group_offloading(
        model.model, device, offload_type=f"{level}_level", num_blocks_per_group=1, **options
    )
    return model


@torch.no_grad()
def offload(bench: Bench) -> None:
    whole = language_model(bench)
    nbytes = sum(each.nbytes for each in whole.parameters())
    ways: dict[str, Callable[[Any], Any]] = {
        OURS: partial(gputopo.torch.offload, budget=nbytes // 2, device=bench.device),
        "accelerate": partial(by_accelerate, budget=nbytes // 2, pins=False),
        "accelerate, with weights pinned by hand": partial(
            by_accelerate, budget=nbytes // 2, pins=True
        ),
        "diffusers, by blocks": partial(by_diffusers, device=bench.device, level="block"),
        "diffusers, by leaves": partial(by_diffusers, device=bench.device, level="leaf"),
    }
    models = {"all on the device": whole}

    def forward(name: str, ids: torch.Tensor) -> Any:
        if name not in models:
            models[name] = ways[name](gputopo.torch.to(copy.deepcopy(whole), "cpu"))
        return models[name](ids).logits

    for tokens in (1, max(int(2048 * bench.scale), 2)):
        ids = torch.randint(1000, (1, tokens), device=bench.device)
        works: dict[str, Work] = {name: partial(forward, name, ids) for name in (*ways, *models)}
        title = f"a forward pass of {tokens} tokens, with room for half of the model"
        bench.race(title, nbytes, works, whole(ids).logits.equal, warm_ups=3)


CASES = (offload,)
