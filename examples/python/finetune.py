#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Generates with a language model, and fine-tunes it with LoRA, in less memory than its weights.

finetune.py HuggingFaceTB/SmolLM2-135M-Instruct 128MiB README.md
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import Any

import accelerate
import peft
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import gputopo.transformers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a name on the hub, or a folder")
parser.add_argument("budget", help="device memory for the weights, such as 2GiB")
parser.add_argument("text", type=Path, help="a file to learn from")
parser.add_argument("--steps", type=int, default=8, help="of training")
parser.add_argument("--length", type=int, default=2048, help="tokens in each step")
parser.add_argument("--new-tokens", type=int, default=32, help="to generate")
parser.add_argument("--bytes", action="store_true", help="as tokens, if there is no tokenizer")
parser.add_argument("--save", type=Path, help="a folder for the adapter")
parser.add_argument("--accelerate", action="store_true", help="offloads in place of gputopo")
options = parser.parse_args()
device = "cuda" if torch.cuda.is_available() else "cpu"


def with_lora(model: Any) -> Any:
    print(f"{model.get_memory_footprint() / 2**30:.2f} GiB of weights, in {options.budget}")
    model.gradient_checkpointing_enable({"use_reentrant": False})
    torch.manual_seed(0)
    return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", r=16))


def by_gputopo() -> Any:
    model = gputopo.transformers.from_pretrained(
        AutoModelForCausalLM, options.model, device=device, budget=options.budget
    )
    return with_lora(model)


def by_accelerate() -> Any:
    """device_map="auto" would offload the adapters too, which then cannot be trained."""
    model = with_lora(AutoModelForCausalLM.from_pretrained(options.model))
    room = accelerate.utils.convert_file_size_to_int(options.budget)
    room -= max(weight.nbytes for weight in model.parameters())
    for module in model.modules():
        frozen = sum(w.nbytes for w in module.parameters(recurse=False) if not w.requires_grad)
        if (room := room - frozen) < 0 and frozen > 2**20:
            accelerate.cpu_offload(module, torch.device(device))
        elif not list(module.children()):
            module.to(device)
    return model


def generate(model: Any, count: int) -> list[int]:
    prompt = tokens[None, :16]
    lengths = {"min_new_tokens": count, "max_new_tokens": count}
    ids = model.generate(input_ids=prompt, attention_mask=torch.ones_like(prompt), **lengths)
    return list(ids[0].tolist())


def show_generation(model: Any) -> None:
    generate(model, 3)  # The first passes show in which order the weights are needed.
    start = time.perf_counter()
    ids = generate(model, options.new_tokens)
    rate = options.new_tokens / (time.perf_counter() - start)
    print(f"generating: {rate:.1f} tokens/s", repr(tokenizer.decode(ids)) if tokenizer else "")


def train(model: Any) -> None:
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=5e-4)
    batches = tokens.unfold(0, length := min(options.length, len(tokens)), length)
    for step in range(options.steps):
        start, batch = time.perf_counter(), batches[step % len(batches)][None]
        loss = model(batch, labels=batch, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step}: loss {loss.item():.3f}", end=", ")
        print(f"{length / (time.perf_counter() - start):.0f} tokens/s", flush=True)


tokenizer = None if options.bytes else AutoTokenizer.from_pretrained(options.model)
text = options.text.read_text("utf-8")
tokens = torch.tensor(tokenizer.encode(text) if tokenizer else list(text.encode()), device=device)

model = by_accelerate() if options.accelerate else by_gputopo()
show_generation(model.eval())
train(model.train())
show_generation(model.eval())
if options.save:
    model.save_pretrained(options.save)
