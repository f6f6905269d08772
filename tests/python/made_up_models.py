# SPDX-License-Identifier: MIT
"""Tiny models with random weights, and a comparison of two loads."""

from __future__ import annotations

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

# A GPU maps memory in pages of 2 MiB, so its models and budgets must be larger.
WIDE = 4 if torch.cuda.is_available() else 1
UNIT = WIDE**2 << 20
SIZES = {
    "hidden_size": 128 * WIDE,
    "intermediate_size": 256 * WIDE,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "vocab_size": 512 * WIDE,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def save_model(folder, kind="llama", dtype=torch.float32, shard=1000 * UNIT, **settings):
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(kind, **{**SIZES, **settings})
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(0, 0.05)
    model.save_pretrained(folder, max_shard_size=shard)
    return model


def tensors_of(model):
    every = {"remove_duplicate": False}
    return dict([*model.named_parameters(**every), *model.named_buffers(**every)])


def _ties(tensors):
    first = {}
    return [first.setdefault(id(tensor), name) for name, tensor in tensors.items()]


def _bytes(tensor):
    return tensor.detach().clone().flatten().view(torch.uint8)


def assert_same_model(actual, expected, uninitialised=()):
    ours, theirs = tensors_of(actual), tensors_of(expected)
    assert type(actual) is type(expected) and actual.training == expected.training
    assert list(ours) == list(theirs) and _ties(ours) == _ties(theirs)
    for name, tensor in theirs.items():
        for attribute in "dtype", "shape", "device", "requires_grad":
            assert getattr(ours[name], attribute) == getattr(tensor, attribute), (name, attribute)
        assert type(ours[name]).__name__ != "Lazy", name
        assert torch.empty_like(ours[name]).stride() == torch.empty_like(tensor).stride(), name
        assert name in uninitialised or torch.equal(_bytes(ours[name]), _bytes(tensor)), name
    assert actual.config == expected.config
    assert getattr(actual, "generation_config", None) == getattr(
        expected, "generation_config", None
    )


def is_offloaded(model):
    return any(type(parameter) is not torch.nn.Parameter for parameter in model.parameters())
