"""The pointers of ctypes, and its arrays whose class gives items of its own."""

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


def _adapt_pointer(pointer: object, dtype: torch.dtype | None) -> Adapted:
    """A pointer's buffer holds the address, and not what it points to."""
    return refuse_pointer(type(pointer).__name__)


def _locate(pointer: Any) -> tuple[int, None, bool]:
    """A pointer to text counts as read-only, since it usually leads into a bytes object."""
    address = ctypes.cast(pointer, ctypes.c_void_p).value or 0
    return address, None, isinstance(pointer, ctypes.c_char_p)


def _adapt_items(array: Any, dtype: torch.dtype | None) -> Adapted | None:
    """The buffer may be flat where the items are rows, or hold 16-bit floats as integers."""
    if len(array) == 0:
        return None
    given, stored = array[0], ctypes.Array.__getitem__(array, 0)
    holds_bits = isinstance(stored, int) and not hasattr(given, "__index__")
    if len(array) == ctypes.Array.__len__(array) and not holds_bits:
        return None
    return Adapted("sequence", [array[i] for i in range(len(array))])


POINTER = Library(_adapt_pointer, locate=_locate)
OWN_ITEMS = Library(_adapt_items)  # such as Warp's vectors and matrices
