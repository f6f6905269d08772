# SPDX-License-Identifier: MIT
"""Fills a state from a checkpoint."""

from __future__ import annotations

import errno
import zlib
from typing import Any

import torch

from ..._arguments import PathLike
from .._into import _list_some
from .folders import local_path, read_metadata
from .library import OwnSource
from .pickles import METADATA
from .plan import Plan
from .ranks import ranks_of
from .saving import await_saves
from .source import Source


def open_source(path: PathLike, rank: int | None) -> Source:
    await_saves()
    folder = local_path(path)
    if found := read_metadata(folder):
        return OwnSource(folder, *found)
    # The second name is that of a save with use_collectives=False.
    for name in (METADATA, f"__{rank}{METADATA}"):
        if (folder / name).is_file():
            from .stock import StockSource

            return StockSource(folder, folder / name)
    raise FileNotFoundError(errno.ENOENT, "no save has been finished in this folder", str(folder))


def load_state(
    state: Any,
    path: PathLike,
    *,
    strict: bool = True,
    weights_only: bool | None = False,
    process_group: Any = None,
    no_dist: bool = False,
) -> Any:
    """Fills the state in place from save_state()'s or PyTorch's checkpoint, and returns it.

    All ranks of the group call it, unless no_dist is set, and each reads only its own part. An
    empty dict or list, or None, takes whatever was saved in its place. Without strict, names may
    be missing in the checkpoint or in a module. weights_only is as for torch.load().
    """
    ranks = ranks_of(process_group, no_dist)
    source: Any = None
    plan: Any = None

    def open_it() -> int:
        nonlocal source
        source = open_source(path, ranks.rank)
        return zlib.crc32(source.metadata)

    def compare(identities: list[int]) -> list[None]:
        if len(set(identities)) > 1:
            raise ValueError(f"the ranks have found different checkpoints in {str(source.path)!r}")
        return [None] * ranks.size

    def match() -> tuple[set[str], list[str]]:
        nonlocal plan
        plan = Plan(state, source, ranks.rank, strict, weights_only)
        if strict and plan.missing:
            raise ValueError(f"{str(source.path)!r} {_list_some('lacks', plan.missing)}")
        return plan.used, plan.unexpected

    def check_names(reports: list[tuple[set[str], list[str]]]) -> list[None]:
        # The layers of a pipeline may have moved to another rank.
        unexpected = {name for _, names in reports for name in names}
        unexpected.difference_update(*(used for used, _ in reports))
        if strict and unexpected:
            found = _list_some("has", sorted(unexpected))
            raise ValueError(f"{str(source.path)!r} {found}, which the model lacks")
        return [None] * ranks.size

    def take_steps() -> None:
        for read in plan.reads.values():
            if not read.tensor.is_inference():
                torch.autograd.graph.increment_version(read.tensor)
        for step in plan.steps:
            step()

    with torch.no_grad():
        ranks.agree(open_it, compare)
        ranks.agree(match, check_names)
        ranks.agree(lambda: source.read(plan.reads.values()))
        ranks.agree(take_steps)
    return plan.result
