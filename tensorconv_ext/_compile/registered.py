"""Registered objects in a traced graph."""

from __future__ import annotations

from typing import Any

import torch

from .._registry import attributes, function_inputs, tables, writes
from . import _compat
from .checks import require

torch.compiler.assume_constant_result(tables.serials_for)
torch.compiler.assume_constant_result(writes.possible_writes)
torch.compiler.assume_constant_result(writes.by_method)
# These look at Python's frames, which the compiler replaces.
_compat.never_trace(attributes.__name__)
_compat.never_compile_from(attributes.is_being_defined.__code__)
_compat.never_compile_from(function_inputs.convert_in_forward.__code__)


def declared_shape(value: Any) -> torch.Size | None:
    if type(value) in tables.NEVER_REGISTERED or isinstance(value, torch.Tensor):
        return None
    for serial in tables.serials_for(type(value), True, tables.SHAPES.revision):
        shape = tables.SHAPES.entries[serial].function(value)
        if shape is not NotImplemented:
            require(isinstance(shape, (list, tuple)))
            require(all(isinstance(length, int) and length >= 0 for length in shape))
            return torch.Size(shape)
    return None


def convert(value: Any, hints: dict[str, Any]) -> Any:
    """`hints` has those of tables.KEYWORDS that the caller gave."""
    offered = {"as_ref": False, **hints}
    for serial in tables.serials_for(type(value), False, tables.CONVERSIONS.revision):
        entry = tables.CONVERSIONS.entries[serial]
        keywords = {name: offered.get(name) for name in entry.keywords}
        if _compat.ask(_compat.is_in_forward):
            with torch.enable_grad():
                result = entry.function(value, **keywords)
            if isinstance(result, torch.Tensor) and result.requires_grad:
                _compat.ask(_compat.leave_frame)  # a plain run tells whether a gradient is lost
        else:
            result = entry.function(value, **keywords)
        if result is not NotImplemented:
            require(isinstance(result, torch.Tensor))
            require("as_ref" in entry.keywords or not offered["as_ref"])
            declared = declared_shape(value)
            require(declared is None or declared == result.shape)
            return result
    require(False)
