# SPDX-License-Identifier: MIT
"""Saves tensors in the working folder, as one file and as shards, with the calls of 0.2.0."""

import torch

from gputopo.torch import save_file


def make_model():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 4))
    for index, each in enumerate(model.parameters()):
        each.data = (torch.arange(each.numel()) / 8 - index).reshape(each.shape)
    return model


def make_tensors():
    numbers = torch.arange(12).reshape(3, 4)
    kinds = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 float8_e4m3fn"
    tensors = {kind: numbers.to(getattr(torch, kind)) for kind in kinds.split()}
    others = {"scalar": torch.tensor(0.5), "empty": torch.zeros(0, 3), "größe": numbers.T}
    return {**tensors, **others, "tied": tensors["float32"]}


if __name__ == "__main__":
    save_file(make_tensors(), "tensors.safetensors", {"format": "pt", "step": "7"})
    save_file(make_model().state_dict(), "model.safetensors", max_shard_size=300)
