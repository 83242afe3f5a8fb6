"""A registered object's own tensor, which its function gives for `as_ref=True`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .. import _C, _compat
from . import tables

# The results of these share memory with the tensor, although autograd does not call them views.
_DETACHING = ("detach", "data")


def reference(value: object) -> torch.Tensor:
    """The object's own tensor, to write to."""
    return _C.share_writable(value)[0]


def lasting(value: object, convert: Callable[[Any], torch.Tensor], name: str) -> torch.Tensor:
    """For a method that changes the tensor object: refuses a conversion that makes a new one."""
    tensor = convert(value)
    if convert(value) is not tensor:
        raise TypeError(
            f"{name} would have no effect on this {type(value).__name__}, since its conversion "
            "makes a new tensor each time; use it on the tensors that the object holds"
        )
    return tensor


def declares_as_ref(value: object) -> bool:
    table = tables.CONVERSIONS
    serials = tables.serials_for(type(value), False, table.revision)
    entries = [table.entries.get(serial) for serial in serials]
    return any(entry is not None and "as_ref" in entry.keywords for entry in entries)


def own_or(value: object, read: torch.Tensor) -> torch.Tensor:
    """The object's own tensor, if it has one that can stand for the converted tensor `read`."""
    if not declares_as_ref(value):
        return read
    try:
        own = reference(value)
    except Exception:  # the function refuses writes to this object, which can still be read
        return read
    if own is read or (own.shape, own.dtype, own.device) != (read.shape, read.dtype, read.device):
        return read
    if own.requires_grad == read.requires_grad or not torch.is_grad_enabled():
        return own
    return own.detach() if own.requires_grad else read


def own_or_converted(value: object) -> torch.Tensor:
    return own_or(value, _C.as_tensor(value, strict=True))


def _tensors_in(result: Any) -> list[torch.Tensor]:
    if isinstance(result, (list, tuple)):
        return [tensor for item in result for tensor in _tensors_in(item)]
    return [result] if isinstance(result, torch.Tensor) else []


def _viewed(result: Any, tensors: list[torch.Tensor], name: str) -> list[bool]:
    """For each of the tensors, whether the result may share its memory."""
    results = _tensors_in(result)
    if torch.compiler.is_dynamo_compiling():  # Dynamo cannot compare storages
        views = name in _DETACHING or any(_compat.is_view(t) for t in results)
        return [views or any(t is tensor for t in results) for tensor in tensors]
    memories = set(map(_compat.memory_id, results))
    return [_compat.memory_id(tensor) in memories for tensor in tensors]


def keep_views_writable(
    name: str,
    call: Callable[[list[torch.Tensor]], Any],
    values: list[object],
    tensors: list[torch.Tensor],
) -> Any:
    """Calls torch's function `name` on the `tensors` that `values` were converted to.

    A write through a view of a temporary would be lost. Only the result tells which functions make
    views, so one that did is called again, on the objects' own tensors.
    """
    result = call(tensors)
    if not isinstance(result, (torch.Tensor, list, tuple)):
        return result
    viewed = _viewed(result, tensors, name)
    if not any(viewed):
        return result
    triples = zip(values, tensors, viewed, strict=True)
    found = [own_or(value, tensor) if is_viewed else tensor for value, tensor, is_viewed in triples]
    return result if all(a is b for a, b in zip(found, tensors, strict=True)) else call(found)
