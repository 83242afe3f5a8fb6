"""Objects that hold tensors and move them with a method of their own, such as graph batches."""

from __future__ import annotations

import copy
import inspect
from typing import Any

import torch

from .. import _C


def _has_method(value: object, name: str) -> bool:
    return callable(getattr(type(value), name, None))


def can_move(value: object, device: Any, pin_memory: bool) -> bool:
    moves = device is not None and _has_method(value, "to")
    pins = pin_memory and _has_method(value, "pin_memory")
    return (moves or pins) and not _C.is_tensor_like(value)


def _shallow_copy(value: Any) -> Any:
    """An in-place to() may assign to attributes, and to the items of a list or dict among them."""
    clone = copy.copy(value)
    if clone is not value and not hasattr(type(value), "__copy__"):
        attributes = getattr(clone, "__dict__", {})
        for name, held in list(attributes.items()):
            if isinstance(held, list | dict):
                attributes[name] = copy.copy(held)
    return clone


def _moved_module(module: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Module.to() would move the caller's parameters. The copy's gradients flow back to those."""
    pairs = [(tensor, tensor.to(device)) for tensor in (*module.parameters(), *module.buffers())]
    if all(old is new for old, new in pairs):
        return module
    return copy.deepcopy(module, {id(old): new for old, new in pairs})


def _takes_device(method: Any) -> bool:
    try:
        parameters = inspect.signature(method).parameters.values()
    except ValueError:  # a compiled method need not tell
        return True
    return any("dev" in each.name or each.kind is each.VAR_POSITIONAL for each in parameters)


def _after(method: Any, *arguments: Any) -> Any:
    """A method that works in place may return nothing."""
    result = method(*arguments)
    return getattr(method, "__self__", None) if result is None else result


def moved(value: Any, device: Any, pin_memory: bool) -> Any:
    """Moves or pins a copy, since most objects' to() and pin_memory() work in place."""
    if device is not None:
        device = torch.device(device)
        if isinstance(value, torch.nn.Module):
            return _moved_module(value, device)
    if device is not None and _has_method(value, "to"):
        try:
            value = _after(_shallow_copy(value).to, device)
        except (TypeError, ValueError, AttributeError):
            # A unit or a date has a to() too, which takes no device. Such an object stays.
            if _takes_device(value.to):
                raise
    if pin_memory and _has_method(value, "pin_memory") and (device is None or device.type == "cpu"):
        value = _after(_shallow_copy(value).pin_memory)
    return value
