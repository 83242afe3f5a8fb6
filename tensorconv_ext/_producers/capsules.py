"""Capsules, through CPython's C interface."""

from __future__ import annotations

import ctypes

from .description import Fault

_Object, _Text = ctypes.py_object, ctypes.c_char_p
_get_name = ctypes.PYFUNCTYPE(_Text, _Object)(("PyCapsule_GetName", ctypes.pythonapi))
_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, _Object, _Text)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# A capsule does not copy its name, so pass only bytes that are never freed.
set_name = ctypes.PYFUNCTYPE(ctypes.c_int, _Object, _Text)(("PyCapsule_SetName", ctypes.pythonapi))


def name_of(capsule: object) -> str | None:
    if type(capsule).__name__ != "PyCapsule":
        raise Fault(f"it gives a {type(capsule).__name__}, but it must give a capsule")
    name = _get_name(_Object(capsule))
    return None if name is None else name.decode(errors="replace")


def pointer_of(capsule: object, *names: str) -> int:
    """With `names`, the capsule has to have one of them."""
    name = name_of(capsule)
    if names and name not in names:
        expected = " or ".join(map(repr, names))
        raise Fault(f"its capsule is named {name!r}, but it must be {expected}")
    return int(_get_pointer(_Object(capsule), _get_name(_Object(capsule))))
