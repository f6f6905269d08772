# SPDX-License-Identifier: MIT
"""Starts a save on the calling thread, and ends it on another."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ..._arguments import PathLike, SizeLike, size
from .folders import choose_step, find_latest, local_path
from .guard import Guard
from .library import Writing
from .parts import Claim, Duty, Part, Parts, choose, divide, make_claims
from .pickles import Placed, make_metadata
from .ranks import BACKGROUND, Ranks, ranks_of
from .saving import Saving, await_saves, is_being_saved, raise_unseen_failure

# It picks the parts that rank 0 writes to a file in another format, and gives them their frames.
Layout = Callable[[list[Part]], list[Part]]


def check_keep(keep: int | None) -> None:
    if keep is not None and (type(keep) is not int or keep < 1):
        raise ValueError(f"keep must be a number of checkpoints from 1 on, or None, not {keep!r}")


def _divide(reports: list[tuple[str, list[Claim]]]) -> list[tuple[int, list[Duty]]]:
    paths = sorted({path for path, _ in reports})
    if len(paths) > 1:
        raise ValueError(
            f"all ranks must give the same path, not {paths[0]!r} and {paths[1]!r}; "
            "for a checkpoint of one rank, set no_dist=True"
        )
    step = choose_step(Path(paths[0]))
    return [(step, duties) for duties in divide([claims for _, claims in reports])]


def _start(
    state: Any,
    path: Path,
    ranks: Ranks,
    device_budget: int | None,
    host_budget: int | None,
    layout: Layout | None,
) -> tuple[Writing, list[Guard]]:
    found: Any = None
    writing: Any = None
    laid_out: list[Part] = []

    def take_apart() -> tuple[str, list[Claim]]:
        nonlocal found
        # Lightning saves twice in a row. More snapshots than that would only fill memory.
        await_saves(left=0 if is_being_saved(path) else 1)
        found = Parts(state, ranks.size)
        raise_unseen_failure()
        if layout:
            laid_out.extend(layout(found.parts))
            names = {part.name for part in laid_out}
            found.parts = [part for part in found.parts if part.name not in names]
        return str(path), make_claims(found.parts) if ranks.size > 1 else []

    def start() -> None:
        nonlocal writing
        parts = choose(found.parts, duties, ranks.rank) if ranks.size > 1 else found.parts
        # Before its first step, nothing is known of how much memory training needs.
        budget = 0 if device_budget is None and found.has_fresh_optimizer else device_budget
        files = {ranks.size: laid_out} if laid_out and ranks.rank == 0 else {}
        files[ranks.rank] = parts
        writing = Writing(path, step, files, ranks.size + bool(laid_out), budget, host_budget)

    step, duties = ranks.agree(take_apart, _divide)
    try:
        ranks.agree(start)
    except BaseException:
        if writing:
            writing.discard()
        raise
    return writing, [Guard(each, writing.wait_until_copied) for each in found.optimizers]


def start_save(
    state: Any,
    path: Path,
    *,
    keep: int | None = None,
    device_budget: int | None = None,
    host_budget: int | None = None,
    process_group: Any = None,
    no_dist: bool = False,
    layout: Layout | None = None,
    first: Callable[[], None] = lambda: None,
    then: Callable[[Path | None], None] = lambda file: None,
) -> Saving:
    """Rank 0 calls first() before the commit, and after it then() with the layout's file."""
    ranks = ranks_of(process_group, no_dist)
    with torch.no_grad():
        writing, guards = _start(state, path, ranks, device_budget, host_budget, layout)

    def commit(reports: list[list[Placed]]) -> list[None]:
        first()
        writing.commit(make_metadata([box for boxes in reports for box in boxes]), keep)
        then(writing.files.get(ranks.size))
        return [None] * ranks.size

    def finish() -> None:
        try:
            ranks.agree(writing.wait, commit, BACKGROUND)
        except BaseException:
            # Another rank cannot know whether rank 0 has died before or after the commit.
            if ranks.rank == 0:
                writing.discard()
            raise
        finally:
            writing.close()
            for guard in guards:
                guard.remove()

    return Saving(path, finish)


def save_state(
    state: Any,
    path: PathLike,
    *,
    keep: int | None = None,
    device_budget: SizeLike | None = None,
    host_budget: SizeLike | None = None,
    process_group: Any = None,
    no_dist: bool = False,
) -> Saving:
    """Saves the state as it is now to a folder, in the background. The program may go on at once.

    All ranks of the group call it, unless no_dist is set. With keep, only so many stay of the
    checkpoints beside it whose names differ only in the last number. The budgets replace the
    limits on the snapshot's memory. If an earlier save has failed and nobody has been told, this
    raises that failure and saves nothing.
    """
    check_keep(keep)
    return start_save(
        state,
        local_path(path),
        keep=keep,
        device_budget=None if device_budget is None else size(device_budget, "device_budget"),
        host_budget=None if host_budget is None else size(host_budget, "host_budget"),
        process_group=process_group,
        no_dist=no_dist,
    )


def latest_state(folder: PathLike, *, verify: bool = False) -> Path | None:
    """The newest whole checkpoint in a folder, or None if it has none or does not exist.

    A whole one was finished, and has all its files. With verify, every byte is checked too.
    """
    await_saves()
    return find_latest(local_path(folder), verify)
