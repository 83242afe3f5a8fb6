"""The pointers of ctypes. Their buffer holds the address, and not what it points to."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from .records import Adapted, Library


def refuse_pointer(name: str) -> Adapted:
    why = (
        f"this {name} is a pointer, which has no shape; pass it to "
        "from_pointer(address, shape, dtype), with owner= to share the memory"
    )
    return Adapted("pointer", refusal=TypeError(why))


def adapt(pointer: object, dtype: torch.dtype | None) -> Adapted:
    return refuse_pointer(type(pointer).__name__)


def _locate(pointer: Any) -> tuple[int, None, bool]:
    """A pointer to text counts as read-only, since it usually leads into a bytes object."""
    address = ctypes.cast(pointer, ctypes.c_void_p).value or 0
    return address, None, isinstance(pointer, ctypes.c_char_p)


LIBRARY = Library(adapt, locate=_locate)
