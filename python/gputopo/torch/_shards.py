# SPDX-License-Identifier: MIT
"""Finds the files of a checkpoint, and opens them."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import resource
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple, Union

from .._arguments import PathLike
from .._core import Handle
from ._files import Files, fail_replaced, identity, open_to_read
from ._format import (
    HEADER_MOST,
    Entry,
    collector_paused,
    looks_like_safetensors,
    parse_object,
    read_header,
)
from ._kinds import START_BYTES, SUFFIXES, FormatError, refuse_other_format
from ._names import ShardName, choose_in, indexes_of
from ._pickle import Pickle, is_pickle

Checkpoint = Union[PathLike, Iterable[PathLike]]

_TRIES, _TRIES_IF_MISSING = 100, 3
# A file takes two descriptors in each context, so a checkpoint keeps an eighth of them at most.
_DESCRIPTORS_FOR_EACH_KEPT = 16
_PICKLE_SUFFIXES = (".bin", ".ckpt", ".pt", ".pth")
_USUAL_PICKLES = {"pytorch_model.bin", "diffusion_pytorch_model.bin"}
_TRAINER_FILE = re.compile(r"(training_args|optimizer|scheduler|scaler|rng_state(_\d+)?)\.\w+")


class Shard(NamedTuple):
    files: Files
    entries: list[Entry]


# Where a tensor is in a checkpoint.
Stored = tuple[Shard, Entry]


@contextlib.contextmanager
def naming(path: PathLike, kind: str) -> Iterator[None]:
    """Adds the file's name to what is found wrong with it."""
    try:
        yield
    except FormatError as error:
        raise FormatError(f"{str(path)!r} {error}") from None
    except ValueError as error:
        raise ValueError(f"{str(path)!r} is damaged, or is no {kind}: {error}") from None


def read_index(path: Path) -> dict[Path, set[str]]:
    """Each shard, and the tensors that it should have."""
    shards: dict[Path, set[str]] = {}
    with open_to_read(path) as file, naming(path, "index of shards"):
        if os.fstat(file.fileno()).st_size > HEADER_MOST:
            raise ValueError(f"it has more than {HEADER_MOST} bytes")
        text = file.read(HEADER_MOST) or b""
        refuse_other_format(text[:START_BYTES])
        places = parse_object(text).get("weight_map")
        if not isinstance(places, dict):
            raise ValueError("it has no weight_map")
        for name, shard in places.items():
            parts = PurePath(shard).parts if isinstance(shard, str) and "\0" not in shard else ()
            if not parts or os.path.isabs(shard) or ".." in parts:
                raise ValueError(f"{shard!r:.200} is no file in its folder")
            shards.setdefault(path.parent / shard, set()).add(name)
    return dict(sorted(shards.items()))


def _list_paths(checkpoint: Checkpoint) -> list[Path]:
    if isinstance(checkpoint, (str, bytes, os.PathLike)):
        return [Path(os.fsdecode(checkpoint))]
    return [path for each in checkpoint for path in _list_paths(each)]


def _indexes_of(path: Path) -> list[Path]:
    """The hub names the index of "pytorch_model.fp16.bin" as it does a safetensors variant's."""
    stem, _, variant = path.stem.rpartition(".")
    is_variant = stem and path.suffix == ".bin"
    return indexes_of(path) + [path.parent / f"{stem}.bin.index.{variant}.json"] * bool(is_variant)


def _choose_in(folder: Path) -> list[Path]:
    """As in transformers, PyTorch's files are the second choice. Any other is found to be named."""
    try:
        return choose_in(folder)
    except FileNotFoundError:
        names = {
            re.sub(r"\.bin\.index(\.[^.]+)?\.json$", r"\1.bin", name)
            for name in os.listdir(folder)
            if not name.startswith(".") and not _TRAINER_FILE.fullmatch(name)
        }
    for suffixes in (_PICKLE_SUFFIXES, SUFFIXES):
        found = {name for name in names if name.lower().endswith(suffixes)}
        whole = {name for name in found if not ShardName.parse(name)}
        if len(chosen := whole & _USUAL_PICKLES or whole) == 1:
            return [folder / chosen.pop()]
        if found:
            raise ValueError(
                f"{str(folder)!r} has no single checkpoint, but files such as {min(found)!r}; "
                "name one, or give a list"
            )
    raise FileNotFoundError(
        errno.ENOENT, "the folder has no safetensors file, and none of PyTorch's", str(folder)
    )


class _Indexes(contextlib.ExitStack):
    """The indexes that were read. Each stays open, so that no later one can get its inode."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[Path, tuple[int, int, int]] = {}
        self._existed: set[Path] = set()

    def _exists(self, path: Path) -> bool:
        if path.exists():
            self._existed.add(path)
        return path in self._existed

    def follow(self, path: Path) -> dict[Path, set[str] | None]:
        """A file comes before an index of its name, as in transformers."""
        if not self._exists(path):
            path = next(filter(self._exists, _indexes_of(path)), path)
        if path.suffix.lower() != ".json":
            return {path: None}
        file = self.enter_context(open_to_read(path))
        # The length of a header ends in zeros, which JSON cannot have.
        if (file.read(8) or b"")[4:] == bytes(4):
            return {path: None}
        self._seen[path] = identity(os.fstat(file.fileno()))
        return {**read_index(path)}

    def have_changed(self) -> bool:
        try:
            return any(identity(path.stat()) != then for path, then in self._seen.items())
        except OSError:
            return True

    def has_vanished(self, error: FileNotFoundError) -> bool:
        """Whether the missing file was there a moment ago, so that a save has removed it."""
        return error.filename is not None and Path(error.filename) in self._existed


def find_shards(checkpoint: Checkpoint, *contexts: Handle) -> list[Shard]:
    """The files of one save. It starts again if another replaces the index meanwhile."""
    paths, misses = _list_paths(checkpoint), 0
    for _ in range(_TRIES):
        with _Indexes() as indexes:
            try:
                found: dict[Path, set[str] | None] = {}
                for path in paths:
                    for each in _choose_in(path) if path.is_dir() else [path]:
                        found |= indexes.follow(each)
                shards = _open_all(found, contexts)
                if not indexes.have_changed():
                    return shards
            except (OSError, ValueError) as error:
                if indexes.have_changed():
                    continue
                if not isinstance(error, FileNotFoundError):
                    raise
                # A save may have changed from one file to shards, or back, between two looks.
                misses += not indexes.has_vanished(error)
                if misses == _TRIES_IF_MISSING:
                    raise
    raise fail_replaced(paths[0])


def _read_shard(path: Path, file: BinaryIO) -> Shard:
    """The contents say what a file is, whatever its name."""
    status = os.fstat(file.fileno())
    files = Files(path.absolute(), status)
    with naming(path, "safetensors file"):
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        start = os.pread(file.fileno(), START_BYTES, 0)
        is_safetensors = looks_like_safetensors(start)
        if is_safetensors or not is_pickle(start):
            if not is_safetensors:
                refuse_other_format(start)
            entries, files.metadata = read_header(file.fileno(), status.st_size)
            return Shard(files, entries)
    with naming(path, "file of torch.save()"), collector_paused():
        files.pickle = Pickle(file, status.st_size)
    return Shard(files, files.pickle.entries)


def may_keep_open(kept: int) -> bool:
    """Whether a checkpoint that keeps so many files open may keep another."""
    return kept * _DESCRIPTORS_FOR_EACH_KEPT < resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _open_all(found: dict[Path, set[str] | None], contexts: tuple[Handle, ...]) -> list[Shard]:
    """Each header is read from the open file, so a file that is replaced meanwhile stays whole."""
    shards: list[Shard] = []
    homes: dict[str, Path] = {}
    for path, names in found.items():
        with open_to_read(path) as file:
            files, entries = _read_shard(path, file)
            if may_keep_open(len(shards) * max(len(contexts), 1)):
                files.keep_open(file, contexts)
        files.listed = names
        if names is not None and not (files.pickle and files.pickle.obstacle):
            entries = [entry for entry in entries if entry.name in names]
            files.check_listed(entry.name for entry in entries)
        for entry in entries if len(found) > 1 else ():
            if homes.setdefault(entry.name, path) is not path:
                raise ValueError(
                    f"both {str(homes[entry.name])!r} and {str(path)!r} have {entry.name!r:.200}"
                )
        shards.append(Shard(files, entries))
    return shards


def open_one(checkpoint: Checkpoint) -> Shard | None:
    """Returns None for all but one sound safetensors file, so every error comes from one place."""
    try:
        descriptor = os.open(checkpoint, os.O_RDONLY | os.O_NONBLOCK)  # type: ignore[arg-type]
        files = Files(checkpoint, os.fstat(descriptor), descriptor)  # type: ignore[arg-type]
        entries, files.metadata = read_header(descriptor, files.status.st_size)
    except (OSError, TypeError, ValueError):
        return None
    return Shard(files, entries)


def open_shards(checkpoint: Checkpoint, *contexts: Handle, strided: bool = False) -> list[Shard]:
    """As find_shards(), for a caller that reads the entries, and with strided any strides too."""
    shards = find_shards(checkpoint, *contexts)
    for files, entries in shards:
        if not files.pickle:
            continue
        obstacle = files.pickle.obstacle
        if not strided and (view := next((each for each in entries if each.strides), None)):
            obstacle = f"the tensor {view.name!r:.200}, which is not contiguous"
        if obstacle:
            raise FormatError(
                f"{files.path!r} has {obstacle}, so it cannot be read in parts; "
                "load_file() reads all of it"
            )
    return shards
