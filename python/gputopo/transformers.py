# SPDX-License-Identifier: MIT
"""Loads a model of transformers onto a device, or under a budget of its memory."""

from __future__ import annotations

from typing import Any

from ._arguments import PathLike, SizeLike
from ._device import DeviceLike
from .torch._pretrained import load_pretrained
from .torch._transformers import install

__all__ = ["from_pretrained"]


def from_pretrained(
    model_class: Any,
    name: PathLike | None,
    *args: Any,
    device: DeviceLike = None,
    budget: SizeLike | None = None,
    host_budget: SizeLike | None = None,
    **kwargs: Any,
) -> Any:
    """Gives what model_class.from_pretrained(name, *args, **kwargs).to(device) gives.

    With a budget, which may be "auto", the model is offloaded as by gputopo.torch.offload(), and at
    most host_budget of its weights is kept in host memory.
    """
    return load_pretrained(install, model_class, (name, *args), kwargs, device, budget, host_budget)
