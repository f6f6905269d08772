# SPDX-License-Identifier: MIT
"""Matches a checkpoint's tensors with a model's, and refuses a checkpoint of another model."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

import torch
from torch import nn

from .._arguments import MIB
from ._format import Entry
from ._items import Item
from ._load import read_shards
from ._shards import Shard, Stored

_COMPARED_AT_ONCE = 32 * MIB
# Older releases of transformers saved these constants, which models now compute.
_CONSTANTS = re.compile(
    r"(^|\.)(position_ids|rotary_emb\.inv_freq|(attn|attention)\.(bias|masked_bias|causal_mask))$"
)
_HEAD = re.compile(r"(\w+_)?heads?|classifier|pooler|fc")
_NORM = re.compile(r"norm|^ln", re.I)
_ADVICE = "build the model that it was saved from, or if that is harmless, name it in ignore="


def _is_transformers(model: nn.Module) -> bool:
    return hasattr(model, "base_model_prefix")


def _is_declared(model: nn.Module, attribute: str, name: str) -> bool:
    """Whether the name matches a pattern that transformers keeps in that attribute."""
    return any(re.search(pattern, name) for pattern in getattr(model, attribute, None) or ())


def _spellings(model: nn.Module, name: str) -> list[str]:
    """A name in a file of transformers may have, or lack, the prefix of the base model."""
    prefix = getattr(model, "base_model_prefix", "")
    return [name, name.removeprefix(prefix + "."), f"{prefix}.{name}"] if prefix else [name]


def _read(stored: Stored, start: int) -> torch.Tensor:
    shard, entry = stored
    nbytes = min(entry.nbytes - start, _COMPARED_AT_ONCE)
    part = Entry(entry.offset + start, nbytes, entry.name, torch.uint8, (nbytes,))
    return read_shards([shard._replace(entries=[part])], torch.device("cpu"), False)[entry.name]


def _are_equal(a: Stored, b: Stored) -> bool:
    if a[1] == b[1]:
        return True
    if (a[1].dtype, a[1].shape) != (b[1].dtype, b[1].shape):
        return False
    starts = range(0, a[1].nbytes, _COMPARED_AT_ONCE)
    return all(torch.equal(_read(a, start), _read(b, start)) for start in starts)


def _untie(model: nn.Module, item: Item, found: dict[str, Stored]) -> list[Item]:
    """Returns an item for each different value that the checkpoint has under the item's names."""
    parts: list[Item] = []
    part_of: dict[str, Item] = {}
    for name, stored in found.items():
        same = next((p for p in parts if p.stored and _are_equal(p.stored, stored)), None)
        if not same:
            parts.append(dataclasses.replace(item, names=[], places=[], stored=stored))
        part_of[name] = same or parts[-1]
    if len(parts) < 2:
        return [dataclasses.replace(item, stored=parts[0].stored if parts else None)]
    places = dict(zip(item.names, item.places))
    part_at = {places[name]: part for name, part in part_of.items()}
    sources = getattr(model, "all_tied_weights_keys", None) or {}
    for name, place in places.items():
        part = part_at.get(place) or part_of.get(sources.get(name, ""))
        if not part or part is not part_of.get(name, part):
            raise ValueError(
                f"{', '.join(item.names)} are one tensor in the model, but the checkpoint has "
                f"{len(parts)} different ones for them, which leaves {name} in doubt; build the "
                "model without that tie"
            )
        part.names.append(name)
        part.places.append(place)
    return parts


def _is_saved(item: Item) -> bool:
    """Whether state_dict() has it."""
    return any(name not in module._non_persistent_buffers_set for module, name in item.places)


def _check_missing(model: nn.Module, item: Item, ignore: list[str]) -> None:
    name = item.names[0]
    if isinstance(item.tensor, nn.Parameter):
        advice = "; gputopo.transformers.from_pretrained() renames and ties as transformers does"
        raise ValueError(
            f"the checkpoint lacks {name}; it needs the names of the model's state_dict(), and "
            f"tied weights must be tied already{advice * _is_transformers(model)}"
        )
    # Inference does not read this counter, and load_state_dict() takes old files without it.
    is_harmless = item.places[0][1] == "num_batches_tracked" or any(
        _is_declared(model, "_keys_to_ignore_on_load_missing", each) or _is_ignored(each, ignore)
        for each in item.names
    )
    if _is_saved(item) and not is_harmless:
        raise ValueError(f"the checkpoint lacks the model's buffer {name}; {_ADVICE}")


def _check_form(item: Item) -> None:
    form, own = item.form(), item.tensor
    if form.shape != own.shape or form.is_floating_point() < own.is_floating_point():
        raise ValueError(
            f"{item.names[0]} is {tuple(own.shape)} of {own.dtype} in the model, and "
            f"{tuple(form.shape)} of {form.dtype} in the checkpoint"
        )


def _is_ignored(name: str, ignore: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in ignore)


def _descend(model: nn.Module, name: str) -> tuple[nn.Module, list[str]]:
    """Returns the innermost module that the name leads to, and the name up to one word past it."""
    module, words = model, name.split(".")
    for depth, word in enumerate(words):
        child = module._modules.get(word)
        if child is None:
            return module, words[: depth + 1]
        module = child
    return module, words


def _is_unused(model: nn.Module, name: str) -> bool:
    """Whether a tensor that the model lacks is a constant, or is of a part such as another head.

    Any other, such as a scale, a bias or a further layer, would change what the model computes.
    """
    spellings = _spellings(model, name)
    module, path = max((_descend(model, each) for each in spellings), key=lambda at: len(at[1]))
    if any(_is_declared(model, "_keys_to_ignore_on_load_unexpected", each) for each in spellings):
        return True
    if "weight" in module._parameters:
        return False
    if _CONSTANTS.search(name):
        return True
    if not _is_transformers(model):
        # Only its name tells a head from a layer that was left out.
        is_left_out = "." in name and (module is model or isinstance(module, nn.Identity))
        return is_left_out and bool(_HEAD.fullmatch(path[0]))
    return _is_other_part(model, module, path)


def _is_other_part(model: nn.Module, owner: nn.Module, path: list[str]) -> bool:
    """Whether it belongs to a whole part that a model of transformers may lack, as a decoder is."""
    if any(word.isdigit() for word in path) or any(map(path[-1].startswith, owner._parameters)):
        return False
    is_at_top = owner is model or owner is getattr(model, "base_model", None)
    return bool(_HEAD.fullmatch(path[-1]) or (is_at_top and not _NORM.search(path[-1])))


def match(
    model: nn.Module, items: list[Item], shards: list[Shard], ignore: Iterable[str]
) -> list[Item]:
    """Returns the items with their places in the checkpoint. It does not change the model."""
    patterns = [ignore] if isinstance(ignore, str) else list(ignore)
    stored = {entry.name: (shard, entry) for shard in shards for entry in shard.entries}
    own_names = {name for item in items for name in item.names}
    extra, matched = set(stored), []
    for item in items:
        found: dict[str, Stored] = {}
        for name in item.names:
            spellings = [s for s in _spellings(model, name) if s == name or s not in own_names]
            if key := next((each for each in spellings if each in stored), None):
                found[name] = stored[key]
                extra.discard(key)
        # As in from_pretrained(), a buffer that the model has computed keeps its own value.
        if _is_transformers(model) and not _is_saved(item) and not item.tensor.is_meta:
            found = {}
        if not found:
            _check_missing(model, item, patterns)
        matched += _untie(model, item, found)
    for item in matched:
        _check_form(item)
    if harmful := sorted(
        n for n in extra if not (_is_ignored(n, patterns) or _is_unused(model, n))
    ):
        others = f" and {len(harmful) - 1} more" if len(harmful) > 1 else ""
        raise ValueError(
            f"the checkpoint has {harmful[0]!r:.200}{others}, which the model lacks, so it may be "
            f"quantized or of another model; {_ADVICE}"
        )
    return matched
