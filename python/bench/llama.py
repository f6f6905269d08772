# SPDX-License-Identifier: MIT
"""The model of the benchmark: a Llama of 7 GiB, with random bf16 weights."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import torch
from harness import Bench

import gputopo.torch

_HEAD = 128


def llama_config(bench: Bench) -> dict[str, Any]:
    """At a smaller scale the model has fewer layers, and below an eighth they are narrower too."""
    heads = 32 if bench.scale >= 1 / 8 else 2
    return {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": "bfloat16",
        "hidden_size": heads * _HEAD,
        "intermediate_size": heads * _HEAD * 7 // 2,
        "num_hidden_layers": max(round(16 * bench.scale), 2),
        "num_attention_heads": heads,
        "num_key_value_heads": max(heads // 4, 1),
        "vocab_size": max(round(32 * bench.scale), 1) * 1000,
    }


def llama_weights(bench: Bench) -> dict[str, torch.Tensor]:
    """Makes the weights on the device. Every call gives the same values."""
    config = llama_config(bench)
    width, inner, words = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    keys = config["num_key_value_heads"] * _HEAD
    layer = {
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, width),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
    }
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens": (words, width)}
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}
    shapes |= {"model.norm": (width,), "lm_head": (words, width)}
    generator = torch.Generator(bench.device).manual_seed(0)
    return {
        f"{name}.weight": torch.empty(shape, dtype=torch.bfloat16, device=bench.device).normal_(
            float(name.endswith("norm")), 0.02, generator=generator
        )
        for name, shape in shapes.items()
    }


def llama_model(bench: Bench) -> Any:
    """Builds transformers' model over those weights, on the device and in eval mode."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config, weights = LlamaConfig(**llama_config(bench)), llama_weights(bench)
    with torch.device("meta"):
        model = LlamaForCausalLM(config)
    model.load_state_dict(weights, assign=True)
    model.model.rotary_emb = type(model.model.rotary_emb)(config).to(bench.device)
    return model.eval()


def llama_folder(bench: Bench) -> Path:
    """Has config.json and model.safetensors. The folder stays in TMPDIR, for later runs."""
    name = f"gputopo-bench-llama-{os.getuid()}-{bench.device.type}-{bench.scale:g}"
    folder = bench.folder.parent / name
    if not folder.exists():
        print(f"saving the model in {folder}, where it stays for later runs", flush=True)
        new = Path(tempfile.mkdtemp(dir=bench.folder))
        (new / "config.json").write_text(json.dumps(llama_config(bench)))
        gputopo.torch.save_file(llama_weights(bench), new / "model.safetensors", {"format": "pt"})
        # Another run may have saved it meanwhile.
        with contextlib.suppress(OSError):
            new.rename(folder)
    return folder


def read_into_cache(path: Path) -> None:
    """A durable save and a cold load both leave a file outside the page cache."""
    with path.open("rb", 0) as file:
        buffer = bytearray(16 << 20)
        while file.readinto(buffer):
            pass
