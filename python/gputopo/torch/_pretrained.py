# SPDX-License-Identifier: MIT
"""Runs another library's from_pretrained() over lazy tensors, and then places the weights.

Neither transformers nor diffusers has a hook for reading. So a few of their functions are wrapped
while a call runs, and the wrappers act only for the thread that makes the call.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from .._arguments import SizeLike
from .._device import DeviceLike, process
from ._kinds import FormatError
from ._lazy import Lazy, assignable_to_data
from ._offload import models_of
from ._placing import Placement, read_in_place
from ._shards import Shard, may_keep_open, open_shards
from ._tensors import CPU, torch_device

_log = logging.getLogger("gputopo")
# While these libraries build a model, they change PyTorch's default dtype and may send every
# thread's new parameters to the meta device. So whole loads take turns.
_turn = threading.RLock()
# With any of these, the library itself spreads a model over processes.
_DISTRIBUTED = "device_mesh", "distributed_config", "parallel_config", "tp_plan", "tp_size"


def _free_turn() -> None:
    global _turn
    _turn = threading.RLock()


os.register_at_fork(after_in_child=_free_turn)


class Load(contextlib.ExitStack):
    """One call. It is lazy while the library loads a model that can take lazy tensors."""

    def __init__(self, placement: Placement | None) -> None:
        super().__init__()
        self.placement, self.is_lazy = placement, False
        self._thread: int | None = threading.get_ident()
        self._shards: dict[str, Shard] = {}
        self.callback(self._end)

    def _end(self) -> None:
        # A module that was imported meanwhile may keep a wrapper, which then only passes calls on.
        self._thread, self._shards = None, {}

    def wrap(self, module: ModuleType, name: str, wrapper: Callable[..., Any]) -> None:
        """Until the load ends, this thread's calls go to wrapper(load, original, *arguments)."""
        original = getattr(module, name)

        @functools.wraps(original, updated=())
        def choose(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() == self._thread:
                return wrapper(self, original, *args, **kwargs)
            return original(*args, **kwargs)

        self.callback(setattr, module, name, original)
        setattr(module, name, choose)

    def tensors(self, path: Any) -> dict[str, Lazy]:
        """Returns a file's tensors. Each file is opened once, so all looks see the same save."""
        if (path := os.fspath(path)) not in self._shards:
            (shard,) = open_shards(path, process.context, strided=True)
            if not may_keep_open(len(self._shards)):
                shard.files.clear()
            self._shards[path] = shard
        shard = self._shards[path]
        return {entry.name: Lazy.of((shard, entry)) for entry in shard.entries}

    def tensors_or(self, path: Any, read_whole: Callable[[], Any]) -> Any:
        """A file may have what cannot be read in place, such as the objects of a quantizer."""
        try:
            return self.tensors(path)
        except FormatError as error:
            _log.warning("%s; the model's own library reads it instead", error)
        return read_whole()


def is_one_gpu(device_map: dict[str, Any]) -> bool:
    """Over several devices, accelerate keeps the tensors that it is given, so they must be real."""
    first, *others = {str(device) for device in device_map.values()}
    return not others and (first.isdigit() or first.startswith("cuda"))


def load_pretrained(
    install: Callable[[Load], None],
    owner: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    device: DeviceLike,
    budget: SizeLike | None,
    host_budget: SizeLike | None,
) -> Any:
    """Calls owner.from_pretrained() with the wrappers that install() sets."""
    if not callable(getattr(owner, "from_pretrained", None)):
        raise TypeError(f"the first argument must be a class with from_pretrained(), not {owner!r}")
    if host_budget is not None and budget is None:
        raise ValueError("a host_budget needs a budget, with which the model is offloaded")
    placers = [name for name in ("device_map", *_DISTRIBUTED) if kwargs.get(name) is not None]
    if placers and not (device is None and budget is None):
        raise ValueError(f"{placers[0]} places the model; give either that, or device and budget")
    placement = None
    if not placers:
        placement = Placement(
            torch_device(device), budget, host_budget, kwargs.get("offload_folder")
        )
    # On any other default device, transformers would set aside room for the whole model.
    on_cpu = CPU if placement and torch.get_default_device() != CPU else contextlib.nullcontext()
    # In inference mode, PyTorch would not take a lazy tensor's operations apart into views.
    with _turn, on_cpu, torch.inference_mode(False):
        with Load(placement) as load:
            # For the CPU the libraries map the files, and no reading can be faster than that.
            is_mapped = placement and placement.device is CPU and budget is None
            if not is_mapped and set(placers) <= {"device_map"}:
                load.enter_context(assignable_to_data())
                install(load)
            result = owner.from_pretrained(*args, **kwargs)
        # With output_loading_info, the model comes in a pair.
        models = models_of(result[0] if isinstance(result, tuple) else result)
        if placement:
            placement.place(models)
        else:
            read_in_place(models)
    return result
