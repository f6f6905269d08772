# SPDX-License-Identifier: MIT
"""Loads a pipeline or a model of diffusers onto a device, or under a budget of its memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import diffusers
from diffusers.models import modeling_utils

from ._arguments import PathLike, SizeLike
from ._device import DeviceLike
from .torch._lazy import uncached
from .torch._pretrained import Load, is_one_gpu, load_pretrained

__all__ = ["from_pretrained"]

if not hasattr(modeling_utils, "_load_shard_file"):
    raise ImportError(
        f"gputopo needs diffusers 0.35 or later, and this is {diffusers.__version__}; "
        "run pip install -U diffusers"
    )


def _load_state_dict(load: Load, original: Callable[..., Any], path: Any, **kwargs: Any) -> Any:
    """diffusers calls this for a model that has one file."""
    return load.tensors_or(path, lambda: original(path, **kwargs))


def _load_shards(load: Load, original: Callable[..., Any], shards: Any, **kwargs: Any) -> Any:
    """Takes a path, a list of paths, or in place of a path the tensors of a model's one file."""
    device_map = kwargs["device_map"]
    is_lazy = kwargs["hf_quantizer"] is None and (device_map is None or is_one_gpu(device_map))

    def prepare(shard: Any) -> Any:
        if not isinstance(shard, dict):
            return load.tensors_or(shard, lambda: shard) if is_lazy else shard
        return shard if is_lazy else {name: uncached(each) for name, each in shard.items()}

    shards = list(map(prepare, shards)) if isinstance(shards, list) else prepare(shards)
    return original(shards, **kwargs)


def _install(load: Load) -> None:
    load.wrap(modeling_utils, "load_state_dict", _load_state_dict)
    load.wrap(modeling_utils, "_load_shard_file", _load_shards)
    load.wrap(modeling_utils, "_load_shard_files_with_threadpool", _load_shards)
    # A pipeline's text encoders are transformers' models.
    if diffusers.utils.is_transformers_available():
        from .torch._transformers import install

        install(load)


def from_pretrained(
    pipeline_class: Any,
    name: PathLike,
    *,
    device: DeviceLike = None,
    budget: SizeLike | None = None,
    host_budget: SizeLike | None = None,
    **kwargs: Any,
) -> Any:
    """Gives what pipeline_class.from_pretrained(name, **kwargs).to(device) gives.

    With a budget, which may be "auto", the pipeline's models are offloaded and share it. At most
    host_budget of their weights is kept in host memory. The class may also be one model's.
    """
    return load_pretrained(_install, pipeline_class, (name,), kwargs, device, budget, host_budget)
