# SPDX-License-Identifier: MIT
"""Has transformers load lazy tensors."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary
from transformers import modeling_utils

from ._format import CODES
from ._lazy import Lazy
from ._placing import Placement
from ._pretrained import Load, is_one_gpu

Original = Callable[..., Any]

if not hasattr(modeling_utils, "get_hf_quantizer"):
    raise ImportError(
        f"gputopo needs transformers 4.56 or later, and this is {transformers.__version__}; "
        "run pip install -U transformers"
    )


class _Slice:
    """What transformers uses of safetensors' slices."""

    def __init__(self, tensor: Lazy) -> None:
        self._tensor = tensor

    def get_dtype(self) -> str:
        return CODES[self._tensor.dtype]

    def get_shape(self) -> list[int]:
        return list(self._tensor.shape)

    def __getitem__(self, index: Any) -> torch.Tensor:
        return self._tensor if index is ... else self._tensor[index]


class _File:
    """What transformers uses of safetensors' safe_open."""

    def __init__(self, tensors: dict[str, Lazy]) -> None:
        self._tensors = tensors

    def __enter__(self) -> _File:
        return self

    def __exit__(self, *_: Any) -> None:
        pass

    def metadata(self) -> None:
        return None

    def keys(self) -> list[str]:
        return sorted(self._tensors)

    def get_tensor(self, name: str) -> Lazy:
        return self._tensors[name]

    def get_slice(self, name: str) -> _Slice:
        return _Slice(self._tensors[name])


def _safe_open(load: Load, original: Original, path: Any, *args: Any, **kwargs: Any) -> Any:
    return _File(load.tensors(path)) if load.is_lazy else original(path, *args, **kwargs)


def _load_state_dict(load: Load, original: Original, path: Any, *args: Any, **kwargs: Any) -> Any:
    read_whole = partial(original, path, *args, **kwargs)
    if not load.is_lazy or str(path).endswith(".safetensors"):
        return read_whole()
    if kwargs.get("weights_only", True):
        modeling_utils.check_torch_load_is_safe()
    return load.tensors_or(path, read_whole)


def _get_hf_quantizer(load: Load, original: Original, *args: Any, **kwargs: Any) -> Any:
    """Each model's load starts here. A quantizer needs real tensors, on the device it runs on."""
    call, placement = inspect.signature(original).bind(*args, **kwargs), load.placement
    given, config = call.arguments, call.arguments["config"]
    is_quantized = given["quantization_config"] is not None or any(
        getattr(each, "quantization_config", None)
        for each in (config, config.get_text_config(decoder=True))
    )
    if is_quantized and placement and not placement.has_budget and given["device_map"] is None:
        given["device_map"] = {"": placement.device}
    result = original(*call.args, **call.kwargs)
    is_sharded = modeling_utils.is_deepspeed_zero3_enabled() or modeling_utils.is_fsdp_enabled()
    load.is_lazy = result[0] is None and not is_sharded
    return result


def _get_device_map(load: Load, original: Original, *args: Any, **kwargs: Any) -> Any:
    device_map = original(*args, **kwargs)
    load.is_lazy &= is_one_gpu(device_map)
    return device_map


def _make_pool(load: Load, original: Original, **kwargs: Any) -> Any:
    """Threads only slow down work that reads nothing. Without a pool, transformers uses none."""
    return None if load.is_lazy else original(**kwargs)


def _bound_host_memory(load: Load, placement: Placement) -> None:
    """A quantizer may make weights that are far larger than their files, one after the other."""
    thread, seen = threading.get_ident(), WeakIdKeyDictionary()

    def on_parameter(module: nn.Module, name: str, weight: nn.Parameter) -> Any:
        # A weight that comes again is being tied, and so must stay the same object.
        if threading.get_ident() != thread or weight in seen:
            return None
        seen[weight] = True
        is_loaded = hasattr(weight, "_is_hf_initialized")
        return placement.keep_within_host_budget(weight) if is_loaded else None

    load.enter_context(nn.modules.module.register_module_parameter_registration_hook(on_parameter))


def install(load: Load) -> None:
    load.wrap(modeling_utils, "get_hf_quantizer", _get_hf_quantizer)
    load.wrap(modeling_utils, "_get_device_map", _get_device_map)
    load.wrap(modeling_utils, "safe_open", _safe_open)
    load.wrap(modeling_utils, "load_state_dict", _load_state_dict)
    # transformers 4 has no such module.
    if converting := sys.modules.get("transformers.core_model_loading"):
        load.wrap(converting, "ThreadPoolExecutor", _make_pool)
    if load.placement and load.placement.has_budget:
        _bound_host_memory(load, load.placement)
