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

from .._libraries import lookup
from .description import Description, Fault, Unsafe

ROUNDS = 8
_MOST_OBJECTS = 500
_LARGEST_PROBE = 16 << 20
# The reference counts of such objects change for reasons of their own, so they are not watched.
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


def check_against_owner(array: object, found: Description) -> Iterator[str]:
    """The description must stay inside the object that has the memory, and keep its protection."""
    if (owned := _owner(array, found)) is None:
        return
    name, memory = type(owned[0]).__name__, owned[1]
    begin, end = (edge - memory.ctypes.data for edge in found.extent())
    if begin < 0 or end > memory.nbytes:
        raise Fault(
            f"its shape {found.shape} and strides {found.strides} in bytes reach outside the "
            f"{memory.nbytes} bytes of the {name} that holds the data"
        )
    if found.readonly is False and not memory.flags.writeable:
        yield f"its read-only flag is off, but the memory belongs to a read-only {name}"


def is_freed(found: Description, place: torch.device) -> bool:
    """Whether an allocator hands the memory out again. Each reuses the last freed block first."""
    begin, end = found.extent()
    size, probes = end - begin, list[tuple[object, int]]()
    if size > _LARGEST_PROBE:
        return False
    for _ in range(ROUNDS):
        block = torch.empty(size, dtype=torch.uint8, device=place)
        probes.append((block, block.data_ptr()))
        if place.type == "cpu":
            probes.append((array := np.empty(size, np.uint8), array.ctypes.data))
        else:
            probes += [allocate(size, place.index) for allocate in lookup.device_allocators()]
    return any(address < end and begin < address + size for _, address in probes)


def check_references(
    array: object, use: Callable[[], object], settle: Callable[[], None]
) -> Iterator[str]:
    """Exports and releases a few times, and finds a reference count that moves with each export."""
    watched = reachable(array)

    def counts() -> npt.NDArray[Any]:
        settle()
        return np.array([sys.getrefcount(value) for value in watched])

    before = counts()
    for _ in range(ROUNDS):
        use()
    if (moved := counts() - before).max() >= ROUNDS:
        gc.collect()
        moved = counts() - before
    if moved.min() <= -ROUNDS:
        name = type(watched[moved.argmin()]).__name__
        raise Unsafe(f"each export's deleter drops a reference to a {name} that it does not own")
    if moved.max() >= ROUNDS:
        name = type(watched[moved.argmax()]).__name__
        yield f"it leaks: each export's deleter leaves a reference to a {name}"


def check_keeps_alive(make: Callable[[], Any], read: Callable[[Any], Description]) -> Iterator[str]:
    """Finds memory that dies with the array while an export of the array lives."""
    array = make()
    found = read(array)
    owned = None if found.empty else _owner(array, found)
    if owned is None or not isinstance(owned[0], np.ndarray | mmap.mmap):
        return
    owner = weakref.ref(owned[0])
    del array, owned
    if owner() is None:
        # The export's deleter may touch the freed memory, so the export is never released.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(found))
        yield "the memory is freed with the array, although a consumer still holds the capsule"
