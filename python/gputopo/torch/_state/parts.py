# SPDX-License-Identifier: MIT
"""Turns a state into the parts that a rank has, and decides which rank writes each."""

from __future__ import annotations

import contextlib
import copy
import io
import types
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple, Optional

import torch

from ..._arguments import KIB
from .boxes import Shape, boxes_of, is_dtensor, is_sharded
from .guard import private_tensors
from .nest import Items, Keys, branches_of, is_stateful, items_of, keys_of, like, name_of
from .objects import Models, innermost, is_filled_in_place, random_calls, unwrapped_names
from .pickles import PICKLE, type_of

# The containers of the state, with a name in place of each value. PyTorch's own record of them
# lacks the types of the keys, and all that is empty. Those that have shells are listed beside it.
OUTLINE = "#outline"
OWN = "#rank"
# This ends the name of a container without its tensors, where the outline lacks its class.
_SHELL = "#shell"

_COMPARED_WHOLE = 16 * KIB
# A prime, so that the columns do not line up with a tensor's own.
_COLUMNS = 1021


def own_name(name: str, rank: int) -> str:
    """The name of a rank's own value, where that is not the same as the first rank's."""
    return f"{name}{OWN}{rank}"


class Part(NamedTuple):
    """A box of an array. PyTorch is told of it under each of the public names."""

    name: str
    type: str
    shape: Shape
    offsets: Shape
    tensor: torch.Tensor
    keys: Keys = ()
    public_names: tuple[str, ...] = ()
    is_shard: bool = False
    # Whether its placement proves that it is the same on all the ranks that have it.
    is_agreed: bool = False
    is_deferred: bool = False
    # The bytes before and after it in its file, where those are not what PyTorch needs.
    frame: tuple[bytes, bytes] | None = None


def bytes_part(name: str, data: io.BytesIO) -> Part:
    buffer = bytearray(data.getbuffer())
    tensor = torch.frombuffer(buffer, dtype=torch.uint8) if buffer else torch.empty(0).byte()
    return Part(name, PICKLE, (len(buffer),), (0,), tensor, frame=(b"", b""))


def tensor_parts(name: str, value: Any) -> list[Part] | None:
    """None stands for a value that must be pickled."""
    if (boxes := boxes_of(name, value)) is None:
        return None
    return [Part(name, type_of(value.dtype), tuple(value.shape), *box) for box in boxes]


def _pickled(name: str, value: Any) -> Part:
    calls = random_calls(value) if isinstance(value, types.ModuleType) else None
    try:
        torch.save(calls[0]() if calls else value, data := io.BytesIO())
    except Exception as error:
        raise TypeError(f"{name!r} is no tensor, and cannot be pickled: {error}") from error
    return bytes_part(name, data)


class Parts:
    """The parts of a state. The optimizers are those that have deferred parts."""

    def __init__(self, state: Any, ranks: int) -> None:
        self.parts: list[Part] = []
        self.optimizers: list[Any] = []
        self.has_fresh_optimizer = False
        self._ranks, self._models = ranks, Models(state)
        self._names = {OUTLINE}
        self._private: set[int] = set()
        self._failures: list[Exception] = []
        self._shells: list[tuple[Any, str]] = []
        self.parts.append(_pickled(OUTLINE, (self._add(state, ()), self._shells)))
        if self._failures:
            raise self._failures[0]

    def _add(self, value: Any, keys: Keys, alias: str = "") -> Any:
        """Returns the value's outline."""
        name = name_of(keys)
        if isinstance(value, torch.nn.Module):
            return self._add_module(value, keys)
        if isinstance(value, torch.optim.Optimizer):
            return self._add_optimizer(value, keys)
        if is_stateful(value):
            return self._add(value.state_dict(), keys)
        if (items := branches_of(value) if keys else items_of(value)) is not None:
            outline = like(value, [(k, self._add(v, keys_of(keys, value, k))) for k, v in items])
            if keys and type(outline) is not type(value):
                self._add_shell(value, items, outline, name + _SHELL)
            return outline
        try:
            self._add_leaf(value, name, keys, alias)
        except (TypeError, ValueError) as error:
            # A later state_dict() may be a collective call, in which the other ranks would wait.
            self._failures.append(error)
        return name

    def _add_shell(self, container: Any, items: Items, outline: Any, name: str) -> None:
        left_out = {id(item): None for _, item in items if is_filled_in_place(item)}
        # A container that cannot be pickled comes back as a plain one with the same items.
        with contextlib.suppress(Exception):
            if name not in self._names:
                self.parts.append(_pickled(name, copy.deepcopy(container, left_out)))
                self._names.add(name)
                self._shells.append((outline, name))

    def _add_leaf(self, value: Any, name: str, keys: Keys, alias: str) -> None:
        if name in self._names:
            raise ValueError(f"two values of the state would both be named {name!r}; rename one")
        self._names.add(name)
        keys, names = keys or (name,), (name, alias) if alias else (name,)
        if (parts := tensor_parts(name, value)) is None:
            self.parts.append(_pickled(name, value)._replace(keys=keys, public_names=names))
            return
        is_shard = is_sharded(value)
        is_agreed = is_shard and is_dtensor(value) and value.device_mesh.size() == self._ranks
        for part in parts:
            is_deferred = id(part.tensor) in self._private
            self.parts.append(Part(*part[:5], keys, names, is_shard, is_agreed, is_deferred))

    def _add_module(self, module: torch.nn.Module, keys: Keys) -> Any:
        state, unwrap, items = self._models.state_dict(module), unwrapped_names(module), []
        for key, value in state.items():
            bare = unwrap(key)
            alias = name_of((*keys, key)) if bare != key else ""
            items.append((bare, self._add(value, (*keys, bare), alias)))
        return like(state, items)

    def _add_optimizer(self, optimizer: Any, keys: Keys) -> Any:
        inner = innermost(optimizer)
        self._private = private_tensors(inner)
        self.optimizers += [inner] if self._private else []
        is_stateless = isinstance(inner, torch.optim.SGD) and not inner.defaults["momentum"]
        self.has_fresh_optimizer |= not (inner.state or is_stateless)
        outline = self._add(self._models.state_dict(optimizer), keys)
        self._private = set()
        return outline


def _summarize(tensor: torch.Tensor) -> torch.Tensor:
    """A few bytes on the tensor's device, which are the sums of its words in rows and in columns.

    Either kind alone would be the same for two masks that have their ones in different places.
    """
    data = tensor.detach().resolve_conj().resolve_neg().contiguous()
    data = data.as_strided((data.numel(),), (1,)).view(torch.uint8)
    if len(data) <= _COMPARED_WHOLE:
        return data
    word = torch.int32
    data = data.clone() if int(data.storage_offset()) % word.itemsize else data
    end = len(data) - len(data) % (_COLUMNS * word.itemsize)
    table = data[:end].view(word).view(-1, _COLUMNS)
    sums = [table.sum(dimension, dtype=word).view(torch.uint8) for dimension in (0, 1)]
    # A view of the rest would keep the whole copy of a tensor that is not contiguous.
    return torch.cat([*sums, data[end:]])


def _fingerprints(parts: list[Part]) -> list[int]:
    """Each device is waited for once."""
    prints = [0] * len(parts)
    pieces: dict[torch.device, list[tuple[int, torch.Tensor]]] = {}
    for number, part in enumerate(parts):
        if not part.is_agreed:
            piece = _summarize(part.tensor)
            pieces.setdefault(piece.device, []).append((number, piece))
    for each in pieces.values():
        data, start = torch.cat([piece for _, piece in each]).cpu().numpy().data, 0
        for number, piece in each:
            prints[number] = zlib.crc32(data[start : (start := start + len(piece))])
    return prints


# A part's name, its box if it is a shard, its type and shape, its fingerprint, and its bytes.
Claim = tuple[str, Optional[tuple[Shape, Shape]], tuple[str, Shape], int, int]
# The number of a part that a rank is to write, and whether it goes under the rank's own name.
Duty = tuple[int, bool]


def make_claims(parts: list[Part]) -> list[Claim]:
    return [
        (
            part.name,
            (part.offsets, tuple(part.tensor.shape)) if part.is_shard else None,
            (part.type, part.shape),
            fingerprint,
            part.tensor.nbytes,
        )
        for part, fingerprint in zip(parts, _fingerprints(parts))
    ]


def divide(claims: list[list[Claim]]) -> list[list[Duty]]:
    """What several ranks have is written once, by the one that has the least to write so far."""
    duties: list[list[Duty]] = [[] for _ in claims]
    loads = [0] * len(claims)
    firsts: dict[str, Claim] = {}
    holders: dict[Any, tuple[Claim, list[tuple[int, int]]]] = {}
    for rank, of_rank in enumerate(claims):
        for number, claim in enumerate(of_rank):
            name, box, array, _, nbytes = claim
            first = firsts.setdefault(name, claim)
            common, having = holders.setdefault((name, box), (claim, []))
            if (box or first[1]) and not (
                box and first[1] and array == first[2] and claim == common
            ):
                raise ValueError(
                    f"the ranks have different sharded tensors that are all named {name!r}; "
                    "give each stage of a pipeline a key of its own"
                )
            if claim == common:
                having.append((rank, number))
            else:
                duties[rank].append((number, True))
                loads[rank] += nbytes
    for claim, having in sorted(holders.values(), key=lambda each: (len(each[1]), -each[0][-1])):
        rank, number = min(having, key=lambda holder: loads[holder[0]])
        duties[rank].append((number, False))
        loads[rank] += claim[-1]
    return [sorted(each) for each in duties]


def choose(parts: list[Part], duties: Iterable[Duty], rank: int) -> list[Part]:
    return [
        parts[number]._replace(name=own_name(parts[number].name, rank), public_names=())
        if is_own
        else parts[number]
        for number, is_own in duties
    ]
