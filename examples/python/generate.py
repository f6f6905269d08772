#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Runs a language model in less device memory than it has weights.

generate.py distilbert/distilgpt2 200MiB "The link between a CPU and a GPU"
"""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer

import gputopo.transformers

if len(sys.argv) != 4:
    sys.exit("usage: generate.py MODEL BUDGET PROMPT")
name, budget, prompt = sys.argv[1:]

model = gputopo.transformers.from_pretrained(AutoModelForCausalLM, name, budget=budget)
tokenizer = AutoTokenizer.from_pretrained(name)
inputs = tokenizer(prompt, return_tensors="pt").to(model.device)
print(tokenizer.decode(model.generate(**inputs, max_new_tokens=20)[0]))
