# SPDX-License-Identifier: MIT
"""What is special about modules, optimizers and generators of random numbers."""

from __future__ import annotations

import functools
import random
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from .boxes import is_dtensor, is_instance
from .nest import is_stateful, leaves_of

# The calls that get and set a random state, of Python, of NumPy and PyTorch, and of torch.cuda.
_RANDOM_CALLS = (
    ("getstate", "setstate"),
    ("get_state", "set_state"),
    ("get_rng_state", "set_rng_state"),
)
_GENERATORS = (random.Random, np.random.RandomState, torch.Generator, types.ModuleType)
_PLAIN_LOADERS = [
    kind._load_from_state_dict for kind in (nn.Module, nn.BatchNorm1d, nn.InstanceNorm1d)
]


def random_calls(value: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]] | None:
    """The getter and the setter of a generator's state, or of a module's such as random."""
    bits = value.bit_generator if isinstance(value, np.random.Generator) else value
    if isinstance(bits, np.random.BitGenerator):
        return lambda: bits.state, functools.partial(setattr, bits, "state")
    for getter, setter in _RANDOM_CALLS if isinstance(value, _GENERATORS) else ():
        if hasattr(value, setter):
            return getattr(value, getter), getattr(value, setter)
    return None


def is_filled_in_place(value: Any) -> bool:
    return any(
        isinstance(leaf, (torch.Tensor, np.ndarray)) or is_stateful(leaf) or random_calls(leaf)
        for leaf in leaves_of(value)
    )


def resizable_keys(module: nn.Module) -> set[str]:
    """The keys of state_dict() for which a module may take any shape, as an observer does."""
    keys = set()
    for name, each in module.named_modules(remove_duplicate=False):
        loader = type(each)._load_from_state_dict
        is_plain = loader in _PLAIN_LOADERS and not each._load_state_dict_pre_hooks
        names = ["_extra_state", *(() if is_plain else each._buffers)]
        keys |= {f"{name}.{key}" if name else key for key in names}
    return keys


def unwrapped_names(module: nn.Module) -> Callable[[str], str]:
    """Takes out of a key of state_dict() what DistributedDataParallel and compile() have added."""
    wrappers = (nn.parallel.DistributedDataParallel, nn.DataParallel)
    prefixes = [
        f"{name}." if name else ""
        for name, each in module.named_modules(remove_duplicate=False)
        if isinstance(each, wrappers)
    ]

    def unwrap(key: str) -> str:
        for prefix in reversed(prefixes):
            if key.startswith(f"{prefix}module."):
                key = prefix + key.removeprefix(f"{prefix}module.")
        return key.replace("_orig_mod.", "")

    return unwrap


def _is_fsdp1(module: nn.Module) -> bool:
    return is_instance(module, "torch.distributed.fsdp", "FullyShardedDataParallel")


class Models:
    """The models in a nest. Only PyTorch's own calls can unflatten those of the first FSDP."""

    def __init__(self, state: Any) -> None:
        self._all = [leaf for leaf in leaves_of(state) if isinstance(leaf, nn.Module)]
        self._flat = [model for model in self._all if any(map(_is_fsdp1, model.modules()))]

    def tensors(self) -> list[torch.Tensor]:
        return [each for model in self._all for each in (*model.parameters(), *model.buffers())]

    def names_of(self, optimizer: Any) -> list[str]:
        """Names the optimizer's parameters as get_state_dict() does. An unknown one has no text."""
        names = {}
        for model in self._all:
            unwrap = unwrapped_names(model)
            for name, parameter in model.named_parameters():
                names[id(parameter)] = unwrap(name).replace("_checkpoint_wrapped_module.", "")
        groups = optimizer.param_groups
        return [names.get(id(each), "") for group in groups for each in group["params"]]

    def _flat_model_of(self, value: Any) -> nn.Module | None:
        if not isinstance(value, torch.optim.Optimizer):
            return next((model for model in self._flat if model is value), None)
        parameters = {id(each): each for group in value.param_groups for each in group["params"]}
        for model in self._flat:
            if any(id(each) in parameters for each in model.parameters()):
                return model
        if any(hasattr(each, "_fsdp_flattened") for each in parameters.values()):
            raise ValueError("the state has an optimizer of FSDP, and must have its model too")
        return None

    def is_flat(self, value: Any) -> bool:
        return self._flat_model_of(value) is not None

    def state_dict(self, value: Any, creates_state: bool = False) -> Any:
        """With creates_state, a fresh optimizer of such a model gets its state."""
        if (model := self._flat_model_of(value)) is None:
            return value.state_dict()
        from torch.distributed.checkpoint import state_dict as calls

        if model is value:
            return calls.get_model_state_dict(model)
        if not value.state and not creates_state:
            return value.state_dict()
        return calls.get_optimizer_state_dict(model, value)

    def load_state_dict(self, value: Any, state: Any, strict: bool = True) -> None:
        if (model := self._flat_model_of(value)) is None:
            is_lenient = isinstance(value, nn.Module) and not strict
            value.load_state_dict(state, **{"strict": False} if is_lenient else {})
            return
        from torch.distributed.checkpoint import state_dict as calls

        options = calls.StateDictOptions(strict=strict)
        if model is value:
            calls.set_model_state_dict(model, state, options=options)
        else:
            calls.set_optimizer_state_dict(model, value, state, options=options)


def innermost(optimizer: Any) -> Any:
    """The optimizer that accelerate or Lightning has wrapped."""
    while "state" not in vars(optimizer) and hasattr(optimizer, "optimizer"):
        optimizer = optimizer.optimizer
    return optimizer


def load_optimizer(optimizer: Any, state: Any) -> None:
    """Undoes the conversion of the state to each parameter's type, which loses its precision."""
    labels = [label for group in state["param_groups"] for label in group["params"]]
    given = [dict(state["state"].get(label, {})) for label in labels]
    optimizer.load_state_dict(state)
    parameters = (each for group in optimizer.param_groups for each in group["params"])
    for parameter, values in zip(parameters, given):
        loaded = innermost(optimizer).state.get(parameter, {})
        for key, value in values.items():
            now = loaded.get(key)
            is_alike = isinstance(value, torch.Tensor) and type(now) is type(value)
            if (
                is_alike
                and now.shape == value.shape
                and value.dtype != now.dtype == parameter.dtype
            ):
                loaded[key] = value.to(now.device)


def new_state(
    optimizer: Any, parameter: Any, key: str, dtype: torch.dtype, shape: tuple[int, ...]
) -> torch.Tensor:
    """A tensor for what an optimizer would keep for the parameter, had it taken a step."""
    if key == "step" or (not shape and (parameter.ndim or dtype != parameter.dtype)):
        return torch.empty(shape, dtype=dtype, device="cpu")
    # A factored state, as Adafactor's, has the extent 1 in some of the parameter's dimensions.
    is_factor = len(shape) == parameter.ndim and all(
        n in (1, whole) for n, whole in zip(shape, parameter.shape)
    )
    kind = type(innermost(optimizer))
    is_known = kind.__module__.startswith("torch.optim.") and kind is not torch.optim.LBFGS
    if is_known and (kind.__name__ != "Adafactor" or not is_factor):
        return torch.empty_like(parameter)
    if shape == parameter.shape:
        return torch.empty_like(parameter, dtype=dtype)
    if not is_dtensor(parameter) or not is_factor:
        return torch.empty(shape, dtype=dtype, device=parameter.device)
    from torch.distributed import tensor as dtensor

    placements = [
        dtensor.Replicate() if each.is_shard() and shape[each.dim] == 1 else each
        for each in parameter.placements
    ]
    return dtensor.empty(
        shape, dtype=dtype, device_mesh=parameter.device_mesh, placements=placements
    )
