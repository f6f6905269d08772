# SPDX-License-Identifier: MIT
"""Loads a pipeline or a model of diffusers onto a device, or under a budget of its memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import diffusers
from diffusers.models import modeling_utils

from ._arguments import PathLike, SizeLike
from ._device import DeviceLike
from .torch._lazy import Lazy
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


def _load_shard(load: Load, original: Callable[..., Any], shard: Any, **kwargs: Any) -> Any:
    """The shard is a path, or the tensors of a model that has one file."""
    device_map = kwargs["device_map"]
    if kwargs["hf_quantizer"] is None and (device_map is None or is_one_gpu(device_map)):
        shard = shard if isinstance(shard, dict) else load.tensors_or(shard, lambda: shard)
    elif isinstance(shard, dict):
        shard = {name: t.materialize() if isinstance(t, Lazy) else t for name, t in shard.items()}
    return original(shard, **kwargs)


def _install(load: Load) -> None:
    load.wrap(modeling_utils, "load_state_dict", _load_state_dict)
    load.wrap(modeling_utils, "_load_shard_file", _load_shard)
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
