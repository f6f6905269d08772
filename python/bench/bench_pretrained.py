# SPDX-License-Identifier: MIT
"""Times from_pretrained() beside transformers' own, from the page cache."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from harness import OURS, Bench, Work, are_equal
from llama import llama_folder, read_into_cache


def race(bench: Bench, title: str, folder: Path, rounds: int = 0, **options: Any) -> None:
    from transformers import AutoModelForCausalLM, logging

    from gputopo.transformers import from_pretrained

    logging.disable_progress_bar()
    path = folder / "model.safetensors"
    read_into_cache(path)
    own = partial(AutoModelForCausalLM.from_pretrained, folder, **options)
    expected = own(device_map=bench.device).state_dict()

    def without_threads() -> Any:
        with patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"):
            return own(device_map=bench.device)

    def check(model: Any) -> bool:
        is_right = are_equal(expected, model.state_dict())
        # The next turn may get the same memory.
        for tensor in model.state_dict().values():
            tensor.zero_()
        return is_right

    works: dict[str, Work] = {
        OURS: partial(
            from_pretrained, AutoModelForCausalLM, folder, device=bench.device, **options
        ),
        "transformers, device_map": partial(own, device_map=bench.device),
        "transformers, device_map, one thread": without_threads,
        "transformers, then to()": lambda: own().to(bench.device),
    }
    title = f"from_pretrained: {title}"
    bench.race(title, path.stat().st_size, works, check, bench.settle, rounds=rounds)


def made_up(bench: Bench, kind: str, **settings: int) -> Path:
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(kind, **settings)
    with bench.device:
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(bench.folder / kind)
    return bench.folder / kind


def pretrained(bench: Bench) -> None:
    race(bench, "a Llama", llama_folder(bench))


def pretrained_converted(bench: Bench) -> None:
    """The files have a tensor for each expert, and the model stacks them."""
    width = 128 * max(round(16 * bench.scale), 1)
    sizes = {"hidden_size": width, "moe_intermediate_size": width * 3 // 8, "vocab_size": 1000}
    folder = made_up(bench, "qwen3_moe", num_hidden_layers=4, num_experts=64, **sizes)
    race(bench, "a mixture of experts", folder)
    race(bench, "the same as float16", folder, dtype=torch.float16)


def pretrained_small(bench: Bench) -> None:
    for width, layers in (64, 2), (64, 16), (768, 6):
        sizes = {"n_embd": width, "n_layer": layers, "vocab_size": width * 16}
        folder = made_up(bench, "gpt2", n_head=4, bos_token_id=0, eos_token_id=0, **sizes)
        race(bench, f"a GPT-2 of {layers} layers", folder, 3 * bench.rounds)


CASES = pretrained, pretrained_converted, pretrained_small
