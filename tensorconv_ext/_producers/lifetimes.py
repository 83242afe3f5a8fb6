"""What the objects that an array refers to tell of its memory, and of leaks."""

from __future__ import annotations

import ctypes
import gc
import mmap
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from .description import Description, Unsafe

ROUNDS = 8
_MOST_OBJECTS = 500
_LARGEST_PROBE = 16 << 20
# Their references come and go with everything else that the program does.
_COMMON = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, np.dtype)
_ATOMS = (str, int, float, type(None))


def reachable(array: object) -> list[object]:
    """The array and what it holds, nearest first."""
    found, seen = [array], {id(array)}
    for holder in found:
        held = gc.get_referents(holder)
        if isinstance(holder, np.ndarray):
            held.append(holder.base)
        for value in held:
            common = isinstance(value, _COMMON + _ATOMS) or (type(value) is tuple and not value)
            if not common and id(value) not in seen and len(found) < _MOST_OBJECTS:
                seen.add(id(value))
                found.append(value)
    return found


def _allocation(value: Any) -> npt.NDArray[Any] | None:
    """An ndarray over all of its memory, if the object owns some."""
    if isinstance(value, np.ndarray):
        return value if value.flags.owndata else None
    if isinstance(value, bytes | bytearray) or (isinstance(value, mmap.mmap) and not value.closed):
        return np.frombuffer(value, np.uint8)
    return None


def _owner(array: object, found: Description) -> tuple[Any, npt.NDArray[Any]] | None:
    for value in reachable(array):
        memory = _allocation(value)
        if memory is not None and 0 <= found.address - memory.ctypes.data < memory.nbytes:
            return value, memory
    return None


def check_bounds(array: object, found: Description) -> str | None:
    if (owned := _owner(array, found)) is None:
        return None
    owner, memory = owned
    begin, end = (edge - memory.ctypes.data for edge in found.extent())
    if begin >= 0 and end <= memory.nbytes:
        return None
    return (
        f"its shape {found.shape} and strides {found.strides} in bytes reach outside the "
        f"{memory.nbytes} bytes of the {type(owner).__name__} that holds the data"
    )


def is_freed(found: Description, place: torch.device) -> bool:
    """Whether an allocator hands the memory out again, which they do first with the last freed."""
    begin, end = found.extent()
    size, probes = end - begin, list[tuple[object, int]]()
    if size > _LARGEST_PROBE:
        return False
    for _ in range(ROUNDS):
        block = torch.empty(size, dtype=torch.uint8, device=place)
        probes.append((block, block.data_ptr()))
        if place.type == "cpu":
            probes.append((array := np.empty(size, np.uint8), array.ctypes.data))
        elif cupy := sys.modules.get("cupy"):
            with cupy.cuda.Device(place.index):
                probes.append((pointer := cupy.cuda.alloc(size), pointer.ptr))
    return any(address < end and begin < address + size for _, address in probes)


def check_write_protection(array: object, found: Description) -> Iterator[str]:
    owned = _owner(array, found)
    if owned is not None and found.readonly is False and not owned[1].flags.writeable:
        name = type(owned[0]).__name__
        yield f"its read-only flag is off, but the memory belongs to a read-only {name}"


def check_references(array: object, use: Callable[[], object], settle: Callable[[], None]) -> str:
    """Exports and releases a few times. Empty unless a reference count moves with each."""
    watched = reachable(array)

    def counts() -> list[int]:
        return [sys.getrefcount(value) for value in watched]

    def changes(before: list[int]) -> list[int]:
        return [now - earlier for now, earlier in zip(counts(), before, strict=True)]

    settle()
    before = counts()
    for _ in range(ROUNDS):
        use()
    settle()
    if max(changes(before)) >= ROUNDS:
        gc.collect()
        settle()
    moved = list(zip(watched, changes(before), strict=True))
    for value, change in moved:
        if change <= -ROUNDS:
            name = type(value).__name__
            raise Unsafe(
                f"each export's deleter drops a reference to a {name} that it does not own"
            )
    for value, change in moved:
        if change >= ROUNDS:
            return f"it leaks: each export's deleter leaves a reference to a {type(value).__name__}"
    return ""


def check_keeps_alive(make: Callable[[], object], read: Callable[[Any], Description]) -> str:
    """Empty unless the memory dies with the array while an export of it lives."""
    array = make()
    found = read(array)
    owned = None if found.empty else _owner(array, found)
    if owned is None or not isinstance(owned[0], np.ndarray | mmap.mmap):
        return ""
    owner = weakref.ref(owned[0])
    del array, owned
    if owner() is not None:
        return ""
    # Its deleter may touch what has died, so it is never run.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(found))
    return "the memory is freed with the array, although a consumer still holds the capsule"
