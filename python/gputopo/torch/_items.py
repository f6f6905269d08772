# SPDX-License-Identifier: MIT
"""A model's parameters and buffers, and where their values are."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import nn
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils.weak import TensorWeakRef

from ._identity import become, successor
from ._shards import Stored
from ._tensors import is_plain
from ._weight import QuickWeight, Weight

_FUSED = (nn.MultiheadAttention, nn.TransformerEncoderLayer)


@dataclass(eq=False)
class Item:
    """A parameter or buffer, with all the names and places that it has in the model.

    A subclass such as a quantized weight is made of other tensors, which are its parts.
    """

    tensor: torch.Tensor
    names: list[str] = field(default_factory=list)
    places: list[tuple[nn.Module, str]] = field(default_factory=list)
    must_stay: bool = False
    is_table: bool = False
    kind: type[Weight] = QuickWeight
    stored: Stored | None = None
    parts: dict[str, Item] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return self.stored[1].nbytes if self.stored else self.tensor.nbytes

    def form(self) -> torch.Tensor:
        """Its shape, and the dtype that its file has."""
        like = self.stored[1] if self.stored else self.tensor
        return torch.empty(like.shape, dtype=like.dtype, device="meta")

    def leaves(self) -> Iterator[Item]:
        if not self.parts or self.stored:
            yield self
        else:
            for part in self.parts.values():
                yield from part.leaves()

    def put(self, new: torch.Tensor) -> None:
        if isinstance(self.tensor, nn.Parameter):
            new = successor(self.tensor, new)
        self.install(new)

    def install(self, new: torch.Tensor) -> None:
        for module, name in self.places:
            setattr(module, name, new)
        self.tensor = new

    def assemble(self) -> None:
        """Makes it anew, if any of its parts has been replaced."""
        for part in self.parts.values():
            part.assemble()
        old, inner = self.tensor, {name: part.tensor for name, part in self.parts.items()}
        if any(getattr(old, name) is not tensor for name, tensor in inner.items()):
            rest = old.__tensor_flatten__()[1]  # type: ignore[attr-defined]
            self.put(type(old).__tensor_unflatten__(inner, rest, old.shape, old.stride()))  # type: ignore[attr-defined]


class Identities:
    """The parameters that the items have now. It keeps none of them alive."""

    def __init__(self, items: list[Item]) -> None:
        # Of items that were untied, one gets the parameter.
        owners = {id(i.tensor): i for i in reversed(items) if isinstance(i.tensor, nn.Parameter)}
        self._originals = [(item, TensorWeakRef(item.tensor)) for item in owners.values()]

    def restore(self) -> int:
        """Each that is still held takes over from what has replaced it. Returns how many did."""
        count = 0
        for item, reference in self._originals:
            if (original := reference()) is not None and original is not item.tensor:
                become(original, item.tensor)
                item.install(original)
                count += 1
        return count


def find_parts(item: Item) -> None:
    if is_traceable_wrapper_subclass(item.tensor) and not isinstance(item.tensor, Weight):
        for name in item.tensor.__tensor_flatten__()[0]:
            names = [f"{item.names[0]}.{name}"]
            part = Item(getattr(item.tensor, name), names, [], item.must_stay, item.is_table)
            item.parts[name] = part
            find_parts(part)


def list_items(*models: nn.Module) -> list[Item]:
    items: dict[int, Item] = {}
    modules = [each for model in models for each in model.named_modules(remove_duplicate=False)]
    fused = {id(p) for _, m in modules if isinstance(m, _FUSED) for p in m.parameters()}
    for prefix, module in modules:
        if hasattr(module, "_hf_hook") or isinstance(module, torch.jit.ScriptModule):
            raise ValueError("offload() takes no model that accelerate or TorchScript has changed")
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is None:
                continue
            item = items.setdefault(id(tensor), Item(tensor))
            item.names.append(f"{prefix}.{name}" if prefix else name)
            item.places.append((module, name))
            # A model may write its buffers, and cuDNN wants the address of an RNN's weights.
            item.must_stay |= name in module._buffers or isinstance(module, nn.RNNBase)
            item.is_table |= isinstance(module, (nn.Embedding, nn.EmbeddingBag))
            if id(tensor) in fused:
                item.kind = Weight
    for item in items.values():
        find_parts(item)
    return list(items.values())


def check_item(item: Item) -> None:
    name, tensor = item.names[0], item.tensor
    if isinstance(tensor, Weight) or (item.stored and type(tensor) in (torch.Tensor, nn.Parameter)):
        return
    if tensor.is_meta:
        raise ValueError(
            f"{name} has no data; give a checkpoint that has it, or if the model computes it, "
            "build the model under gputopo.torch.empty_weights()"
        )
    if not is_plain(tensor):
        raise ValueError(
            f"{name} is sparse, or of a subclass that does not show its parts as torchao's do, so "
            "offload() cannot move it"
        )
