"""Whether an attribute that is set on a TensorLike is the object's own or its tensor's."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from .. import _C
from . import tables
from .references import lasting, reference

# A tensor's attributes that are no methods. Not `name`, which users' classes often have as a field.
PROPERTIES = frozenset(
    name
    for name in dir(torch.Tensor)
    if name[0] != "_" and name != "name" and inspect.isdatadescriptor(getattr(torch.Tensor, name))
)
_VALUES = ("real", "imag")
_SETTABLE = (*_VALUES, "data", "grad", "grad_dtype", "names", "requires_grad")
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__setstate__")


def is_being_defined(value: object, name: str) -> bool:
    """Whether the object's own code is giving it a field of that name.

    Constructors do, as in `self.data = data`. In other methods `self.grad = None` is meant for
    the tensor, whereas `self.device = device` cannot be.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        code = frame.f_code
        # After a graph break, Dynamo resumes in a function whose name contains the original's.
        constructs = any(constructor in code.co_name for constructor in _CONSTRUCTORS)
        if constructs or (name not in _SETTABLE and code.co_name != "__setattr__"):
            names = code.co_varnames[: min(1, code.co_argcount)]
            if frame.f_globals is not globals() and any(
                frame.f_locals.get(first) is value for first in ("self", *names)
            ):
                return True
    return False


def lacks_a_field(value: object) -> bool:
    """Whether the object cannot be converted yet, so that no assignment is meant for a tensor."""
    if not tables.is_registered(value):
        return True
    try:
        _C.as_tensor(value, strict=True)
    except (AttributeError, RecursionError):  # a missing `self.data` asks for a conversion
        return True
    return False


def set_on_tensor(value: object, name: str, new: Any) -> None:
    kind = type(value).__name__
    if name not in _SETTABLE:
        raise AttributeError(
            f"{name!r} of this {kind} is its tensor's, which cannot be set; for a field of that "
            f"name, assign it in __init__ or declare it in the class"
        )
    setattr(reference(value) if name in _VALUES else lasting(value, reference, name), name, new)
