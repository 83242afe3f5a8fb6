"""The arrays and pointers of cffi."""

from __future__ import annotations

import gc
import types
from typing import Any

import cffi
import numpy as np
import torch

from .ctypes import refuse_pointer
from .records import Adapted, Library

PROTOCOL = "cffi"
_FFI = cffi.FFI()
# The kinds, in NumPy's letters, of the C types that are no integers. Plain char holds bytes.
_KINDS = {"_Bool": "b", "char": "u", "float": "f", "double": "f"}


def _address(data: Any) -> int:
    return int(_FFI.cast("uintptr_t", data))


def _is_read_only(data: Any) -> bool:
    """cffi has no read-only flag, so this asks the object that from_buffer() was given."""
    for held in gc.get_referents(data):
        if isinstance(held, _FFI.CData):
            return _is_read_only(held)
        try:
            return memoryview(held).readonly
        except TypeError:
            continue  # the destructor of ffi.gc()
    return False


def _is_released(data: Any) -> bool:
    """A result of from_buffer(), gc() or an allocator refers to nothing after ffi.release()."""
    return gc.is_tracked(data) and not gc.get_referents(data)


def _length(data: Any) -> int:
    """ffi.gc() does not pass on the length of an array whose type has none."""
    for held in gc.get_referents(data):
        if isinstance(held, _FFI.CData) and _FFI.typeof(held) is _FFI.typeof(data):
            return _length(held)
    return len(data)


def _size(data: Any) -> int | None:
    """None for a pointer, and for an array whose length cffi does not know."""
    try:
        return _length(data) * int(_FFI.sizeof(_FFI.typeof(data).item))
    except TypeError:
        return None


def _locate(data: Any) -> tuple[int, int | None, bool]:
    ctype = _FFI.typeof(data)
    if ctype.kind not in ("pointer", "array"):
        raise TypeError(f"address is a cffi '{ctype.cname}', but it must be a pointer or an array")
    return _address(data), _size(data), _is_read_only(data)


def _dtype(item: Any) -> np.dtype[Any]:
    if item.cname == "long double":
        raise TypeError("this cffi array holds 'long double', which torch lacks; use doubles")
    if item.kind not in ("primitive", "enum"):
        raise TypeError(
            f"this cffi array holds '{item.cname}', which is no number; read a field with "
            "from_pointer(address, shape, dtype, strides=...)"
        )
    if "complex" in item.cname.lower():
        kind = "c"
    else:
        kind = _KINDS.get(item.cname) or ("i" if int(_FFI.cast(item, -1)) < 0 else "u")
    return np.dtype(f"{kind}{_FFI.sizeof(item)}")


def adapt(data: Any, dtype: torch.dtype | None) -> Adapted | None:
    ctype = _FFI.typeof(data)
    if ctype.kind not in ("pointer", "array"):
        return None
    if _is_released(data):
        why = f"this cffi '{ctype.cname}' has been released; convert it before that"
        return Adapted(PROTOCOL, refusal=ValueError(why))
    if _size(data) is None:
        return refuse_pointer(f"cffi '{ctype.cname}'")
    shape, item = [_length(data)], ctype.item
    while item.kind == "array":
        shape, item = [*shape, item.length], item.item
    try:
        fields = {"version": 3, "shape": tuple(shape), "typestr": _dtype(item).str}
    except TypeError as error:
        return Adapted(PROTOCOL, refusal=error)
    # A slice, a row or a field does not keep its memory alive, so it is copied as a bare dict is.
    if type(data) is _FFI.CData:
        return Adapted(PROTOCOL, fields | {"data": (_address(data), False)})
    memory = memoryview(_FFI.buffer(data, _size(data)))
    fields["data"] = memory.toreadonly() if _is_read_only(data) else memory
    return Adapted(PROTOCOL, types.SimpleNamespace(__array_interface__=fields))


LIBRARY = Library(adapt, locate=_locate)
